# Written by `collcheck repro`.
#
# WRONG  reductions/reduce/complex128/PRODUCT/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule reduction.exact: A reduction whose result is exact in every order gives exactly that result.
# Seen:
#   2 of 2 elements of `tensor` differ on rank 0; the first is [0]
#              [0]
#   rank 0     (9.750722926864223e+110+9.449863274807142e+110j)
#   rank 1     (-2.6727647100921956e-51+0j)
#   expected   (-2.606138813680958e+60-2.5257261076100798e+60j)
#   actual     (-2.606138813680958e+60+0j)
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
        tensor = torch.tensor([complex(9.750722926864223e+110, 9.449863274807142e+110),
            complex(0.0, 3.6893488147419103e+19)], dtype=torch.complex128).to(device)
    if rank == 1:
        tensor = torch.tensor([complex(-2.6727647100921956e-51, 0.0),
            complex(-3.696145908901084e-92, 4.443336187521166e-92)],
            dtype=torch.complex128).to(device)
    try:
        dist.reduce(tensor, dst=0, op=dist.ReduceOp.PRODUCT)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("tensor", tensor, torch.tensor([complex(-2.606138813680958e+60,
            -2.5257261076100798e+60), complex(-1.6393017096931053e-72,
            -1.3636371528117376e-72)], dtype=torch.complex128))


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
