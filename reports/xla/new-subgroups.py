# Written by `collcheck repro`.
#
# WRONG  groups/made_by/new_subgroups/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule group.members: A group has the members that it was made with, and translates between group
# ranks and global ranks. Only its members take part in its calls.
# Seen:
#   on rank 0, group (0,): all_reduce gave [14.0, 0.0], not [1, 0]; broadcast gave [14.0, 0.0], not [1, 0]
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=groups/made_by/new_subgroups/ranks=3")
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
