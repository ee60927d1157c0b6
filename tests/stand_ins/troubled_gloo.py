"""A stand-in for a troubled backend: gloo, whose last rank fails an all_reduce by its dtype."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

_all_reduce = dist.all_reduce
_SHOWN = ("RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID", "COLLCHECK_SECRET")
print("stand-in:", *(f"{name}={os.environ.get(name)}" for name in _SHOWN))


def all_reduce(tensor, *args, **kwargs):
    if dist.get_rank() == dist.get_world_size() - 1:
        if tensor.dtype == torch.int8:
            os.abort()
        if tensor.dtype == torch.uint8:
            stall()
        if tensor.dtype == torch.float16:
            Path(os.environ["STALL_SIGN"]).touch()
            stall()
    return _all_reduce(tensor, *args, **kwargs)


def stall():
    time.sleep(600)


dist.all_reduce = all_reduce
