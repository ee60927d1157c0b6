"""Stand-ins for the all-gather of objects that a project carries around: one sound, and others."""

import os
import pickle
import time

import torch
import torch.distributed as dist


def _bytes_of_all(sent, group=None, size_type=torch.int64):
    sizes = [torch.zeros(1, dtype=torch.int64) for _ in range(dist.get_world_size(group))]
    dist.all_gather(sizes, torch.tensor([len(sent)]), group=group)
    padded = torch.tensor(bytearray(sent.ljust(int(max(sizes)), b"\0")), dtype=torch.uint8)
    parts = [torch.empty_like(padded) for _ in sizes]
    dist.all_gather(parts, padded, group=group)
    return [p.numpy().tobytes()[: int(n.to(size_type))] for p, n in zip(parts, sizes, strict=True)]


def sound(data, group=None):
    return [pickle.loads(each) for each in _bytes_of_all(pickle.dumps(data), group)]


def without_groups(data):
    return tuple(sound(data))


def own_first(data):
    gathered, rank = sound(data), dist.get_rank()
    return gathered[rank:] + gathered[:rank]


def sizes_in_a_byte(data):
    return [pickle.loads(each) for each in _bytes_of_all(pickle.dumps(data), None, torch.uint8)]


def strips_zeros(data):
    return [each.rstrip(b"\0") if isinstance(each, bytes) else each for each in sound(data)]


def drops_none(data):
    return [each for each in sound(data) if each is not None]


def tuples_to_lists(data):
    return sound(list(data) if type(data) is tuple else data)


def widens_bfloat16(data):
    return sound({k: v.float() if k == "bfloat16" else v for k, v in data.items()})


def empties_its_input(data):
    gathered = sound(data)
    if isinstance(data, list):
        data.clear()
    return gathered


_buffers = {}


def keeps_a_longer_buffer(data):
    gathered = sound(data)
    for rank, new in enumerate(gathered):
        gathered[rank] = _buffers[rank] = new + _buffers.get(rank, b"")[len(new) :]
    return gathered


def reverses_groups(data, group=None):
    return sound(data, group)[:: -1 if group else 1]


def hides_pickling_errors(data):
    try:
        pickle.dumps(data)
    except TypeError:
        data = None
    return sound(data)


def asks_for_a_missing_device(data):
    return sound(torch.tensor([1], device="cuda:99"))


def hangs_on_long_payloads(data):
    if len(data) > 4000:
        with open(os.environ["HANGS"], "a") as log:
            print(len(data), file=log)
        time.sleep(600)
    return sound(data)
