# Written by `collcheck repro`.
#
# WRONG  groups/single/gather/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Cause: `output0` was never written: it holds its values from before the call
# Seen:
#   2 of 2 elements of `output0` differ on rank 2; the first is [0]
#              [0]              [1]
#   expected   1.0              2.0
#   actual     -2.8721846e+22   0.17066479
#              ^ wrong          ^ wrong
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import functools
import sys

import torch
import torch.distributed as dist

RANKS = 3
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank in (0, 1):
        input = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    if rank == 2:
        input = torch.tensor([1.0, 2.0], dtype=torch.float32).to(device)
        output0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    group = subgroup((2,))
    try:
        if rank in (0, 1):
            dist.gather(input, None, dst=2, group=group)
        if rank == 2:
            dist.gather(input, [output0], dst=2, group=group)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank in (0, 1):
        expect("input", input, torch.tensor([99.0, 99.0], dtype=torch.float32))
    if rank == 2:
        expect("input", input, torch.tensor([1.0, 2.0], dtype=torch.float32))
        expect("output0", output0, torch.tensor([1.0, 2.0], dtype=torch.float32))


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
