"""A stand-in for a lossy process group: gloo, with all_reduce's float32 inputs rounded to int8."""

import torch
import torch.distributed as dist

_all_reduce = dist.all_reduce


def all_reduce(tensor, op=dist.ReduceOp.SUM, group=None, async_op=False):
    is_plain = tensor.layout == torch.strided and tensor.is_contiguous() and tensor.numel()
    is_member = dist.get_rank(group) >= 0
    if is_member and is_plain and tensor.dtype == torch.float32 and op == dist.ReduceOp.SUM:
        values = tensor.data
        scale = values.abs().max() / 127
        values.copy_((values / (scale or 1)).round() * scale)
    return _all_reduce(tensor, op, group, async_op)


dist.all_reduce = all_reduce
