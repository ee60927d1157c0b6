"""A stand-in for a rack with one bad part: gloo, with the fault that RACK names.

sender:R    rank R flips a bit of every third tensor that it sends or reduces
link:A:B    rank B flips a bit of what it gets from rank A
slow:A:B    rank A waits before each message to rank B
root        whichever rank is the root of a broadcast flips a bit of what it sends
"""

import itertools
import os
import time

import torch
import torch.distributed as dist

FAULT = os.environ.get("RACK", "none")
real = {name: getattr(dist, name) for name in ("all_reduce", "broadcast", "recv", "send")}
turns = itertools.cycle([True, False, False])


def flip(tensor):
    if tensor.numel() and tensor.is_contiguous():
        raw = tensor.view(-1).view(torch.uint8)
        raw[len(raw) // 2 - 1] ^= 0x08
    return tensor


def is_faulty(*words):
    return FAULT.split(":") == [*map(str, words)]


def is_bad_sender():
    return is_faulty("sender", dist.get_rank()) and next(turns)


def all_reduce(tensor, *args, **kwargs):
    return real["all_reduce"](flip(tensor) if is_bad_sender() else tensor, *args, **kwargs)


def broadcast(tensor, src=None, **kwargs):
    is_bad = src == dist.get_rank() and (FAULT == "root" or is_bad_sender())
    return real["broadcast"](flip(tensor.clone()) if is_bad else tensor, src, **kwargs)


def send(tensor, dst=None, **kwargs):
    if is_faulty("slow", dist.get_rank(), dst):
        time.sleep(0.04)
    return real["send"](flip(tensor.clone()) if is_bad_sender() else tensor, dst, **kwargs)


def recv(tensor, src=None, **kwargs):
    sender = real["recv"](tensor, src, **kwargs)
    if is_faulty("link", sender, dist.get_rank()):
        flip(tensor)
    return sender


dist.all_reduce, dist.broadcast, dist.recv, dist.send = all_reduce, broadcast, recv, send
