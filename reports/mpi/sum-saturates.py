# Written by `collcheck repro`.
#
# WRONG  behaviours/integer_overflow/uint8/ranks=3
# Backend: mpi on cpu, torch 2.6.0+debian
# Rule behaviour.legal: Where torch leaves a choice, the result is one of the listed legal ones.
# Seen:
#   integer_overflow is none of ('wraps', 'saturates'): 17 elements gave [255, 255, 255, 255] ... [255, 255, 255, 0]
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=behaviours/integer_overflow/uint8/ranks=3")
    command.append("--target=mpi")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    sys.exit(subprocess.call([*command, "--out", folder]))
