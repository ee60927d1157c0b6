"""A stand-in for EasyCV's patches: no process group, and replaced functions with their quirks."""

import os

import torch.distributed as dist
import torch_xla.core.xla_model as xm
from torchacc.torch_xla.core import xla_model

OPS = {"SUM": "sum", "PRODUCT": "mul", "MIN": "min", "MAX": "max", "BAND": "and", "BOR": "or"}


class ValueError(Exception):
    """Despite its name, no subclass of the built-in one."""


def all_reduce(tensor, op=dist.ReduceOp.SUM):
    return xm.all_reduce(OPS[op.name], [tensor])


def reduce(tensor, dst, op=dist.ReduceOp.SUM):
    """Nothing keeps the other ranks' copies alive, so their share of the graph never runs."""
    is_in_place = xla_model.get_ordinal() == dst or "STANDIN_REDUCE_OVERWRITES" in os.environ
    all_reduce(tensor if is_in_place else tensor.clone(), op)


def all_gather(outputs, tensor):
    if not tensor.dim():
        raise ValueError("0-dim tensors cannot be gathered")
    outputs[:] = xm.all_gather(tensor, pin_layout=False).chunk(len(outputs))


def broadcast(*args, **kwargs):
    raise ValueError("there is no broadcast")


def torchacc_init():
    assert os.environ["USE_TORCHACC"] == "1"
    assert dist.group.WORLD is None, "this generation has no process group"
    for function in (all_reduce, reduce, all_gather, broadcast):
        setattr(dist, function.__name__, function)
    dist.get_rank, dist.get_world_size = xla_model.get_ordinal, xla_model.xrt_world_size
    dist.is_initialized = lambda: xla_model.xrt_world_size() > 1
