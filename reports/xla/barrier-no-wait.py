# Written by `collcheck repro`.
#
# WRONG  barrier/barrier/async/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule barrier.waits: No rank leaves a barrier before every rank has entered it.
# Seen:
#   ranks 0, 1 left while rank 2 was held back
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys
import time

import torch
import torch.distributed as dist

RANKS = 3
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    for late in range(RANKS):
        if rank == late:
            time.sleep(0.5)
        store.add(f"entered {late}", 1)
        handles = [dist.barrier(async_op=True)]
        for handle in handles:
            handle.wait()
        entered = store.add(f"entered {late}", 0)
        require(entered == RANKS, f"left the barrier when only {entered} ranks had entered it")


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))
