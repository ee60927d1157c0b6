# Written by `collcheck repro`.
#
# CRASH  workloads/pipeline/plain/ranks=3
# Backend: gloo on cpu, torch 2.9.1
# Rule call.survives: No call ends a rank's process.
# Seen:
#   rank 0 was killed by SIGABRT
#     Fatal Python error: Aborted
#     its last output:
#     [Gloo] Rank 0 is connected to 2 peer ranks. Expected number of connected peer ranks is : 2
#     terminate called after throwing an instance of 'gloo::EnforceNotMet'
#     what():  [enforce fail at /home/conda/feedstock_root/build_artifacts/libtorch_1770413166343/work/third_party/gloo/gloo/transport/tcp/pair.cc:456] op.preamble.length <= op.nbytes. 8 vs 4. Received data size doesn't match expected size. Is there a distributed collective mismatch in your code?
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=workloads/pipeline/plain/ranks=3")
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
