# Written by `collcheck repro`.
#
# WRONG  workloads/autograd/nn/gather/strided/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule workload.autograd: A differentiable collective gives its result, and the gradient that torch
# defines for it.
# Seen:
#   on rank 0, the gradient of gather's input (its output's is stepped) is wrong in 17 of 18 elements: [0, 1] is 7, not -8; [0, 2] is -8, not -11; [1, 0] is 8, not -13; [1, 1] is -11, not 9
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=workloads/autograd/nn/gather/strided/ranks=3")
    command.append("--target=gloo")
    command.append("--ranks=1,2,3,4")
    command.append("--tier=standard")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    if os.environ.get("GLOO_SOCKET_IFNAME"):
        command.append("--env=GLOO_SOCKET_IFNAME")  # your own choice of interface
    if os.environ.get("NCCL_SOCKET_IFNAME"):
        command.append("--env=NCCL_SOCKET_IFNAME")  # your own choice of interface
    sys.exit(subprocess.call([*command, "--out", folder]))
