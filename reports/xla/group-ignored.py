# Written by `collcheck repro`.
#
# HANG  groups/contiguous/reduce/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.returns: Every call returns or raises within its deadline.
# Seen:
#   ranks 0, 1 did not return within 0.5 s
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import functools
import sys

import torch
import torch.distributed as dist

RANKS = 3
DEADLINE = 10  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        tensor = torch.tensor([1.0, 2.0], dtype=torch.float32).to(device)
    if rank == 1:
        tensor = torch.tensor([11.0, 12.0], dtype=torch.float32).to(device)
    if rank == 2:
        tensor = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    group = subgroup((0, 1))
    try:
        dist.reduce(tensor, dst=0, op=dist.ReduceOp.SUM, group=group)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("tensor", tensor, torch.tensor([12.0, 14.0], dtype=torch.float32))
    if rank == 2:
        expect("tensor", tensor, torch.tensor([99.0, 99.0], dtype=torch.float32))


@functools.cache
def subgroup(members):
    order = {} if list(members) == sorted(members) else {"sort_ranks": False}
    return dist.new_group(list(members), **order)


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


def flat(tensor):
    values = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    if values.dtype == torch.bool:
        values = values.view(torch.uint8)  # a copy would turn the invalid byte 2 into 1
    return values.reshape(-1).clone(memory_format=torch.contiguous_format)


def expect(name, tensor, wanted):
    """The same bits."""
    found = tensor.dtype, tensor.shape
    require(found == (wanted.dtype, wanted.shape), f"{name} is {found}")
    actual, wanted = flat(tensor), flat(wanted)
    for byte in (actual.view(torch.uint8) != wanted.view(torch.uint8)).nonzero()[:1]:
        at = int(byte) // actual.element_size()
        shown = [each[at : at + 4].tolist() for each in (actual, wanted)]
        require(False, f"from element {at}, {name} holds {shown[0]}, not {shown[1]}")


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))
