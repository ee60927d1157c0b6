"""A stand-in for a backend that changes between runs: gloo, with the faults that FAULTS lists."""

import getpass
import os
import socket
import time
from pathlib import Path

import torch.distributed as dist

FAULTS = os.environ.get("FAULTS", "").split()
real_all_reduce = dist.all_reduce


def all_reduce(tensor, op=dist.ReduceOp.SUM, **kwargs):
    dtype = str(tensor.dtype).removeprefix("torch.")
    if f"stalls:{dtype}" in FAULTS:
        Path("stalled").touch()
        time.sleep(600)
    if f"tells:{dtype}" in FAULTS:
        told = f"{getpass.getuser()} on {socket.gethostname()} (10.20.30.40) in {Path.cwd()}/lib"
        print(told)
        raise RuntimeError(told)
    if f"refuses:{dtype}" in FAULTS:
        raise TypeError("not this dtype")
    work = real_all_reduce(tensor, op, **kwargs)
    if f"wrong:{dtype}" in FAULTS and op == dist.ReduceOp.SUM:
        tensor.zero_()
    return work


dist.all_reduce = all_reduce
if os.environ["RANK"] == "1" and "elsewhere" in FAULTS:
    socket.gethostname = lambda: "node17.corp.example"
