# Written by `collcheck repro`.
#
# ERROR  handles/async/broadcast/complex64/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule refusal.clean: A rank that refuses a call leaves its tensors unchanged.
# Seen:
#   the call raised on rank 1 and left `tensor` changed: RuntimeError: Bad StatusOr access:
#   INVALID_ARGUMENT: layout minor_to_major field contains 1 elements, but shape has 2 dimensions:
#   {0}; shape: f32[2,2]
#            `tensor`[0]
#   before   (-1.5697737e-18-2.7495533e-38j)
#   after    (-0-0j)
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
        tensor = torch.tensor([complex(1.0, 7.0), complex(2.0, 6.0)],
            dtype=torch.complex64).to(device)
    if rank == 1:
        tensor = torch.tensor([complex(99.0, 0.0), complex(99.0, 0.0)],
            dtype=torch.complex64).to(device)
    try:
        dist.broadcast(tensor, src=0)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        if rank == 0:
            expect("tensor", tensor, torch.tensor([complex(1.0, 7.0), complex(2.0,
                6.0)], dtype=torch.complex64))
        if rank == 1:
            expect("tensor", tensor, torch.tensor([complex(99.0, 0.0), complex(99.0,
                0.0)], dtype=torch.complex64))
        return
    expect("tensor", tensor, torch.tensor([complex(1.0, 7.0), complex(2.0, 6.0)],
        dtype=torch.complex64))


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
