# Written by `collcheck repro`.
#
# WRONG  training/ddp/plain/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule ddp.construction: After wrapping, every replica has rank 0's parameters and buffers.
# Seen:
#   after wrapping, rank 1 lacks rank 0's count
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=training/ddp/plain/ranks=3")
    command.append("--target=xla")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    if os.environ.get("GLOO_SOCKET_IFNAME"):
        command.append("--env=GLOO_SOCKET_IFNAME")  # your own choice of interface
    if os.environ.get("NCCL_SOCKET_IFNAME"):
        command.append("--env=NCCL_SOCKET_IFNAME")  # your own choice of interface
    sys.exit(subprocess.call([*command, "--out", folder]))
