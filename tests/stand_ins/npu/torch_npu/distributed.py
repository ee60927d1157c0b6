"""The functions of torch.distributed that torch_npu replaces."""

import os

import torch.distributed as dist
from streamed.group import coalesced_batch

from collcheck.selftest.call import Call

from . import chips
from .group import check_dtype


def gather(tensor, gather_list=None, dst=0, group=None, async_op=False):
    """By all_gather, and without group_dst. The shapes go first, so even an async call blocks."""
    if dist.get_rank(group) < 0:
        return None
    dist.distributed_c10d._validate_output_list_for_rank(dist.get_rank(), dst, gather_list)
    shapes = [each.shape for each in gather_list or []] or [None] * dist.get_world_size(group)
    dist.broadcast_object_list(shapes, dst, group)
    outputs = gather_list or [tensor.new_empty(shape) for shape in shapes]
    # Not through all_gather, which would turn complex tensors into real ones.
    work = (group or dist.group.WORLD).allgather([outputs], [tensor])
    if async_op:
        return work
    work.wait()
    return None


def gather_object(obj, object_gather_list=None, dst=0, group=None):
    if dist.get_rank(group) < 0:
        return
    gathered = [None] * dist.get_world_size(group)
    dist.all_gather_object(gathered, obj, group)
    if dist.get_rank() == dst:
        object_gather_list[:] = gathered


def batch_isend_irecv(ops):
    if chips.chip() in (chips.A2, chips.A3) and not os.environ.get("STAND_IN_OLD_BATCH"):
        return coalesced_batch(ops)
    group = ops[0].group or dist.group.WORLD
    calls = [_call_of(each, group) for each in ops]
    for call in calls:
        check_dtype(call)  # and no strides
    return [group.enqueue(calls)]


def _call_of(op, group):
    if op.op is dist.isend:
        return Call(group._place, "send", inputs=[op.tensor], root=op.group_peer)
    return Call(group._place, "recv", outputs=[op.tensor], root=op.group_peer)
