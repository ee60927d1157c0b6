# Written by `collcheck repro`.
#
# HANG  forms/send/fan_in/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.returns: Every call returns or raises within its deadline.
# Seen:
#   ranks 0, 1, 2 did not return within 0.5 s
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch.distributed as dist

RANKS = 3
DEADLINE = 10  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        outgoing0 = torch.tensor([2.0, 3.0], dtype=torch.float32).to(device)
        outgoing1 = torch.tensor([3.0, 4.0], dtype=torch.float32).to(device)
    if rank == 1:
        incoming0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    if rank == 2:
        incoming1 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        if rank == 0:
            dist.send(outgoing0, dst=1)
            dist.send(outgoing1, dst=2)
        if rank == 1:
            dist.recv(incoming0, src=0)
        if rank == 2:
            dist.recv(incoming1, src=0)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))
