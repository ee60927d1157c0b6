# Written by `collcheck repro`.
#
# WRONG  handles/adjacent/broadcast/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Seen:
#   6 of 6 elements of `tensor` differ on rank 1; the first is [0]
#              [0]       [1]
#   expected   1.0       2.0
#   actual     0.0       -0.0
#              ^ wrong   ^ wrong
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch.distributed as dist

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        tensor = torch.tensor([1.0, 2.0, 4.0, 5.0, 7.0, 1.0],
            dtype=torch.float32).to(device)
    if rank == 1:
        tensor = torch.tensor([99.0, 99.0, 99.0, 99.0, 99.0, 99.0],
            dtype=torch.float32).to(device)
    tensor_left = tensor[0:2]
    tensor_middle = tensor[2:4]
    tensor_right = tensor[4:6]
    try:
        dist.broadcast(tensor_middle, src=0)
        dist.broadcast(tensor_left, src=0)
        dist.broadcast(tensor_right, src=0)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    expect("tensor", tensor, torch.tensor([1.0, 2.0, 4.0, 5.0, 7.0, 1.0],
        dtype=torch.float32))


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
