# Written by `collcheck repro`.
#
# ERROR  movement/broadcast/uint16/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.no_fault: No call ends in a programming error, a failed assertion, a timeout, a lost
# connection or a device fault, and no small call runs out of memory.
# Seen:
#   RuntimeError: false INTERNAL ASSERT FAILED at "bazel-out/k8-opt/bin/external/torch/_virtual_includes/headers/ATen/OpMathType.h":67, please report a bug to PyTorch. Unrecognized ScalarType: UInt16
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
        tensor = torch.tensor([1, 2], dtype=torch.uint16).to(device)
    if rank == 1:
        tensor = torch.tensor([99, 99], dtype=torch.uint16).to(device)
    try:
        dist.broadcast(tensor, src=0)
        flush()
    except Exception as error:
        sys.exit(f"rank {rank}: the call raised {error!r}")


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))
