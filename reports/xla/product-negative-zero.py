# Written by `collcheck repro`.
#
# WRONG  special/negative_zero/reduce_scatter/float32/PRODUCT/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule reduction.special: Infinities, NaN, zeros and extremes follow IEEE 754. MIN and MAX may
# propagate or ignore a NaN, subnormals may flush to zero, and an infinity or NaN in one part of a
# complex number may make the other part NaN, or both.
# Seen:
#   1 of 2 elements of `output` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]                    [1]
#   inputs     -0.0, -7.9558584e+07   1.64658e-05, 1.3743895e+11
#   expected   0.0                    2.2630422e+06
#   actual     -0.0                   2.2630422e+06
#              ^ wrong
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
        input0 = torch.tensor([-0.0, 1.64658e-05], dtype=torch.float32).to(device)
        input1 = torch.tensor([68719480000.0, 0.0], dtype=torch.float32).to(device)
    if rank == 1:
        input0 = torch.tensor([-79558584.0, 137438950000.0],
            dtype=torch.float32).to(device)
        input1 = torch.tensor([-0.0, -0.0], dtype=torch.float32).to(device)
    output = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        dist.reduce_scatter(output, [input0, input1], op=dist.ReduceOp.PRODUCT)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("input0", input0, torch.tensor([-0.0, 1.64658e-05], dtype=torch.float32))
        expect("input1", input1, torch.tensor([68719480000.0, 0.0],
            dtype=torch.float32))
        expect("output", output, torch.tensor([0.0, 2263042.2], dtype=torch.float32))
    if rank == 1:
        expect("input0", input0, torch.tensor([-79558584.0, 137438950000.0],
            dtype=torch.float32))
        expect("input1", input1, torch.tensor([-0.0, -0.0], dtype=torch.float32))
        expect("output", output, torch.tensor([-0.0, -0.0], dtype=torch.float32))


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
