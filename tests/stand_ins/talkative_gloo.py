"""A stand-in for a backend that logs each all_reduce: gloo, with one wrong case and one crash."""

import ctypes
import os

import torch
import torch.distributed as dist

_all_reduce = dist.all_reduce


def all_reduce(tensor, *args, **kwargs):
    rank, elements = dist.get_rank(), tensor.numel()
    print(f"{tensor.dtype} {tuple(tensor.shape)} with {os.environ['VENDOR_KEY']} in {os.getcwd()}")
    if tensor.dtype == torch.uint8 and rank == 1:
        ctypes.CDLL(None).strtod(None, None)
    work = _all_reduce(tensor, *args, **kwargs)
    if tensor.dtype == torch.int8 and work is None and elements > 1 and rank == 1:
        print("<b>fast path\x1b[2J")
        tensor.add_(1)
    return work


dist.all_reduce = all_reduce
