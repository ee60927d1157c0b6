# Written by `collcheck repro`.
#
# WRONG  leaks/groups/world/ranks=3
# Backend: mpi on cpu, torch 2.6.0+debian
# Rule resources.level_off: Memory, descriptors and threads stop growing when calls or groups are
# repeated.
# Seen:
#   still growing after 126 groups:
#     rank 0 gains 21,626.25 heap bytes for each group
#     rank 1 gains 21,768.25 heap bytes for each group
#     rank 2 gains 21,589.50 heap bytes for each group
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=leaks/groups/world/ranks=3")
    command.append("--target=mpi")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    sys.exit(subprocess.call([*command, "--out", folder]))
