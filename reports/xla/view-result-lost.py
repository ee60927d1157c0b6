# Written by `collcheck repro`.
#
# WRONG  layouts/all_reduce/offset/all/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule tensor.metadata: A tensor keeps its shape, dtype, device, strides and storage; a returned one
# has the documented shape and its input's dtype and device.
# Seen:
#   on ranks 0, 1, 2: `tensor` holds other values than the tensor of which it is a view
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=layouts/all_reduce/offset/all/float32/ranks=3")
    command.append("--target=xla")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    sys.exit(subprocess.call([*command, "--out", folder]))
