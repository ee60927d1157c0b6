# Written by `collcheck repro`.
#
# WRONG  workloads/fsdp2/plain/ranks=3
# Backend: gloo on cpu, torch 2.8.0
# Rule workload.training: Under DDP with any of torch's hooks, ZeRO, FSDP2 and HSDP, outputs,
# gradients and updated parameters are those of one process.
# Seen:
#   on rank 0, the gradient of a.weight in step 1 is wrong in 9 of 9 elements: [0, 0] is 42, not 14; [0, 1] is 27, not 9; [0, 2] is 36, not 12; [1, 0] is 72, not 24
#   28 of this rank's 32 tensors are wrong
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=workloads/fsdp2/plain/ranks=3")
    command.append("--target=gloo")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    if os.environ.get("GLOO_SOCKET_IFNAME"):
        command.append("--env=GLOO_SOCKET_IFNAME")  # your own choice of interface
    if os.environ.get("NCCL_SOCKET_IFNAME"):
        command.append("--env=NCCL_SOCKET_IFNAME")  # your own choice of interface
    sys.exit(subprocess.call([*command, "--out", folder]))
