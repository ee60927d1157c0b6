# Written by `collcheck repro`.
#
# WRONG  layouts/reduce/expanded/all/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule reduction.exact: A reduction whose result is exact in every order gives exactly that result.
# Seen:
#   6 of 6 elements of `tensor` differ on rank 1; the first is [0, 0]
#              [0, 0]
#   inputs     1.27418125e+17, -9.297943e+16, -1.2518541e+17
#   expected   -9.0746715e+16
#   actual     -7.958315e+16
#              ^ wrong
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=layouts/reduce/expanded/all/float32/ranks=3")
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
