# Written by `collcheck repro`.
#
# CRASH  sizes/empty/functional_reduce_scatter_single/float32/SUM/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.survives: No call ends a rank's process.
# Seen:
#   ranks 0, 1 were killed by SIGABRT
#     Fatal Python error: Floating point exception
#     gmp: overflow in mpz type
#     Fatal Python error: Aborted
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
    expect("input0", input0, torch.empty((0,), dtype=torch.float32))
    expect("result0", result0, torch.empty((0,), dtype=torch.float32))


def either(module, name, older_name):
    return getattr(module, name, None) or getattr(module, older_name)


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
