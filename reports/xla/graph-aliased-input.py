# Written by `collcheck repro`.
#
# HANG  forms/all_gather_single/aliased/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.returns: Every call returns or raises within its deadline.
# Seen:
#   ranks 0, 1, 2 did not return within 0.5 s
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=forms/all_gather_single/aliased/float32/ranks=3")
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
