# Written by `collcheck repro`.
#
# HANG  timeouts/group/async/all_reduce/ranks=3
# Backend: mpi on cpu, torch 2.6.0+debian
# Rule timeout.ends_call: A call that lacks a peer raises, or its process aborts, once its timeout
# has passed.
# Seen:
#   rank 2 did not call, the timeout was 0.2 s, and ranks 0, 1 did not return within 0.966667 s
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=timeouts/group/async/all_reduce/ranks=3")
    command.append("--target=mpi")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    sys.exit(subprocess.call([*command, "--out", folder]))
