# Written by `collcheck repro`.
#
# WRONG  layouts/all_reduce/neg/all/float32/ranks=3
# Backend: mpi on cpu, torch 2.6.0+debian
# Rule reduction.exact: A reduction whose result is exact in every order gives exactly that result.
# Seen:
#   2 of 2 elements of `tensor` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]         [1]
#   inputs     1.0, 11.0   2.0, 12.0
#   expected   11.0        24.0
#   actual     1.0         2.0
#              ^ wrong     ^ wrong
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch.distributed as dist

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    tensor_view = ((2,), (1,), 0)
    if rank == 0:
        tensor_base = placed(torch._neg_view(torch.tensor([1.0, 2.0],
            dtype=torch.float32)), tensor_view, tiled(torch.tensor([0.0],
            dtype=torch.float32), 2)).to(device)
    if rank == 1:
        tensor_base = placed(torch._neg_view(torch.tensor([11.0, 12.0],
            dtype=torch.float32)), tensor_view, tiled(torch.tensor([0.0],
            dtype=torch.float32), 2)).to(device)
    tensor = torch._neg_view(tensor_base.as_strided(*tensor_view))
    try:
        dist.all_reduce(tensor, op=dist.ReduceOp.PRODUCT)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    expect("tensor", tensor, torch.tensor([11.0, 24.0], dtype=torch.float32))


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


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

    sys.exit(host(__file__, "mpi", RANKS, 1, DEADLINE))
