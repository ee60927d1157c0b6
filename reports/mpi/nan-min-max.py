# Written by `collcheck repro`.
#
# WRONG  special/nan/all_reduce/float32/MIN/ranks=3
# Backend: mpi on cpu, torch 2.6.0+debian
# Rule reduction.special: Infinities, NaN, zeros and extremes follow IEEE 754. MIN and MAX may
# propagate or ignore a NaN, and subnormals may flush to zero.
# Seen:
#   1 of 5 elements of `tensor` differ on rank 0; the first is [3]. Wrong on ranks 1, 2 too
#              [2]              [3]             [4]
#   rank 0     nan              -6.788851e+20   5.1150424e-34
#   rank 1     nan              nan             5.115044e-34
#   rank 2     -2.7788184e-32   4.409455e-15    nan
#   expected   nan              nan             nan
#   actual     -2.7788184e-32   4.409455e-15    5.1150424e-34
#                               ^ wrong
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys
from math import inf, nan

import torch
import torch.distributed as dist

RANKS = 3
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        tensor = torch.tensor([174, 67, 114, 73, 210, 81, 133, 51, 0, 0, 192, 255, 178,
            53, 19, 226, 248, 249, 41, 8],
            dtype=torch.uint8).view(torch.float32).reshape((5,)).to(device)
    if rank == 1:
        tensor = torch.tensor([0.007894198, -6.844508e-11, nan, nan, 5.115044e-34],
            dtype=torch.float32).to(device)
    if rank == 2:
        tensor = torch.tensor([120, 17, 24, 17, 0, 0, 192, 255, 213, 72, 16, 139, 11,
            222, 158, 39, 0, 0, 192, 255],
            dtype=torch.uint8).view(torch.float32).reshape((5,)).to(device)
    try:
        dist.all_reduce(tensor, op=dist.ReduceOp.MIN)
        flush()
    except Exception as error:
        sys.exit(f"rank {rank}: the call raised {error!r}")
    expect_near("tensor", tensor, torch.tensor([1.1996068733553942e-28, nan, nan, nan,
        nan], dtype=torch.float64), torch.tensor([1.1996068733553942e-28,
        -6.844508293468721e-11, -2.77881839296039e-32, -6.788851334662922e+20,
        5.1150424447482555e-34], dtype=torch.float64))


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


def flat(tensor):
    values = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    if values.dtype == torch.bool:
        values = values.view(torch.uint8)  # a copy would turn the invalid byte 2 into 1
    return values.reshape(-1).clone(memory_format=torch.contiguous_format)


def expect_near(name, tensor, *legal, within=0.0, plus=0.0):
    """Each element is one of the legal ones, or near enough to the first `plus` a remainder."""
    actual = flat(tensor)
    actual = (torch.view_as_real(actual) if actual.is_complex() else actual).double().reshape(-1)
    right = (actual - legal[0] - plus).abs() <= within
    for choice in legal:
        right |= (actual == choice) | (actual.isnan() & choice.isnan())
    for at in (~right).nonzero()[:1, 0].tolist():
        choices = " or ".join(str(choice[at].item()) for choice in legal)
        require(False, f"element {at} of {name} is {actual[at].item()}, not {choices}")


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "mpi", RANKS, 1, DEADLINE))
