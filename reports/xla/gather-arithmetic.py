# Written by `collcheck repro`.
#
# WRONG  special/negative_zero/all_gather/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Seen:
#   1 of 2 elements of `output0` differ on rank 0; the first is [1]. Wrong on rank 1 too
#              [0]             [1]
#   expected   4.4946573e-31   -0.0
#   actual     4.4946573e-31   0.0
#                              ^ wrong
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
        input = torch.tensor([4.4946573e-31, -0.0], dtype=torch.float32).to(device)
    if rank == 1:
        input = torch.tensor([2.71844e-34, -8.822224e-20],
            dtype=torch.float32).to(device)
    output0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    output1 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        dist.all_gather([output0, output1], input)
        flush()
    except Exception as error:
        sys.exit(f"rank {rank}: the call raised {error!r}")
    if rank == 0:
        expect("input", input, torch.tensor([4.4946573e-31, -0.0], dtype=torch.float32))
    if rank == 1:
        expect("input", input, torch.tensor([2.71844e-34, -8.822224e-20],
            dtype=torch.float32))
    expect("output0", output0, torch.tensor([4.4946573e-31, -0.0], dtype=torch.float32))
    expect("output1", output1, torch.tensor([2.71844e-34, -8.822224e-20],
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
