# Written by `collcheck repro`.
#
# ERROR  groups/contiguous/all_to_all/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.no_fault: No call ends in a programming error, a failed assertion, a timeout, a lost
# connection or a device fault, and no small call runs out of memory.
# Seen:
#   on ranks 0, 1: ValueError: during context [hlo verifier]: RET_CHECK failure (external/xla/xla/service/hlo_verifier.cc:674) hlo->operand_count() == split_count
#
#   Failed after pipeline-start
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
    if rank == 0:
        input0 = torch.tensor([1, 2], dtype=torch.int32).to(device)
        input1 = torch.tensor([2, 3], dtype=torch.int32).to(device)
    if rank == 1:
        input0 = torch.tensor([11, 12], dtype=torch.int32).to(device)
        input1 = torch.tensor([12, 13], dtype=torch.int32).to(device)
    if rank == 2:
        input0 = torch.tensor([99, 99], dtype=torch.int32).to(device)
        input1 = torch.tensor([99, 99], dtype=torch.int32).to(device)
    output0 = torch.tensor([99, 99], dtype=torch.int32).to(device)
    output1 = torch.tensor([99, 99], dtype=torch.int32).to(device)
    group = subgroup((0, 1))
    try:
        dist.all_to_all([output0, output1], [input0, input1], group=group)
        flush()
    except Exception as error:
        sys.exit(f"rank {rank}: the call raised {error!r}")


@functools.cache
def subgroup(members):
    order = {} if list(members) == sorted(members) else {"sort_ranks": False}
    return dist.new_group(list(members), **order)


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))
