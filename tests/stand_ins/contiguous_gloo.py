"""A stand-in: gloo, which checks its arguments on each rank, as NCCL does.

A rank with a non-contiguous tensor raises, and its peers wait. With UNCHECKED, that function lets
such tensors through in lists. With ROOT_REFUSES, only the root of a broadcast refuses that dtype.
With BROKEN_BY, every later all_reduce does nothing once that dtype has been refused.
"""

import os

import torch
import torch.distributed as dist

is_broken = False


def is_dtype(tensor, variable):
    return str(tensor.dtype) == f"torch.{os.environ.get(variable)}"


def checked(name, function):
    def call(*args, **kwargs):
        global is_broken
        lists = [each for each in args if isinstance(each, list)]
        tensors = [each for each in args if torch.is_tensor(each)]
        if name != os.environ.get("UNCHECKED"):
            tensors += [tensor for each in lists for tensor in each]
        if not all(tensor.is_contiguous() for tensor in tensors):
            raise ValueError("Tensors must be contiguous")
        if name == "broadcast" and is_dtype(args[0], "ROOT_REFUSES"):
            if dist.get_rank() == kwargs["src"]:
                raise TypeError("this dtype is not supported")
        elif is_dtype(tensors[0], "BROKEN_BY"):
            is_broken = True
            raise TypeError("this dtype is not supported")
        if is_broken and name == "all_reduce":
            return None
        return function(*args, **kwargs)

    return call


for name in ("all_reduce", "reduce", "broadcast", "all_gather", "gather", "scatter"):
    setattr(dist, name, checked(name, getattr(dist, name)))
