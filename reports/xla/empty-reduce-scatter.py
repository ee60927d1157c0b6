# Written by `collcheck repro`.
#
# CRASH  sizes/empty/functional_reduce_scatter_single/float32/SUM/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.survives: No call ends a rank's process.
# Seen:
#   ranks 0, 1 were killed by SIGABRT
#     Fatal Python error: Floating point exception
#     Fatal Python error: Aborted
#     its last output:
#     gmp: overflow in mpz type
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch._dynamo  # the first functional collective would import it, which takes seconds
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    input0 = torch.empty((0,), dtype=torch.float32).to(device)
    try:
        result0 = either(funcol, "reduce_scatter_single",
            "reduce_scatter_tensor")(input0, "sum", 0, dist.group.WORLD)
        result0 = result0.clone()  # any use waits for it
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return


def either(module, name, older_name):
    return getattr(module, name, None) or getattr(module, older_name)


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))
