# Written by `collcheck repro`.
#
# HANG  timeouts/later/sync/send/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule timeout.ends_call: If a peer is missing, the call raises or aborts its process after its
# timeout.
# Seen:
#   rank 2 did not call, the timeout was 0.2 s, and ranks 0, 1 did not return within 0.966667 s
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=timeouts/later/sync/send/ranks=3")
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
