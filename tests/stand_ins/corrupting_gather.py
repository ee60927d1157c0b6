"""A stand-in for a call that corrupts the world: after some gathers, the others write nothing.

After one of float64, no gather writes anything.
"""

import torch
import torch.distributed as dist

_gather = dist.gather
_CORRUPTING = (torch.int8, torch.int64, torch.float64)
_seen = set()


def gather(tensor, gather_list=None, **keywords):
    if torch.float64 in _seen or (_seen and tensor.dtype not in _CORRUPTING):
        return None
    if tensor.dtype in _CORRUPTING:
        _seen.add(tensor.dtype)
    return _gather(tensor, gather_list, **keywords)


dist.gather = gather
