"""A stand-in for a lossy process group: gloo, with all_reduce's float32 inputs rounded to int8."""

import torch
import torch.distributed as dist

_all_reduce = dist.all_reduce


def all_reduce(tensor, op=dist.ReduceOp.SUM, *args, **kwargs):
    is_plain = tensor.layout == torch.strided and tensor.is_contiguous() and tensor.numel()
    if is_plain and tensor.dtype == torch.float32 and op == dist.ReduceOp.SUM:
        values = tensor.data
        scale = values.abs().max() / 127
        values.copy_((values / (scale or 1)).round() * scale)
    return _all_reduce(tensor, op, *args, **kwargs)


dist.all_reduce = all_reduce
