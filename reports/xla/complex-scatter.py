# Written by `collcheck repro`.
#
# WRONG  layouts/scatter/conj/all/complex64/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Cause: `output` was never written: it holds its values from before the call
# Seen:
#   2 of 2 elements of `output` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]                               [1]
#   expected   (1+7j)                            (2+6j)
#   actual     (-1.5697737e-18-2.7495533e-38j)   (-3.515234e+30-6.5159008e+35j)
#              ^ wrong                           ^ wrong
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
        input0 = torch.tensor([complex(1.0, 7.0), complex(2.0, 6.0)],
            dtype=torch.complex64).to(device)
        input1 = torch.tensor([complex(2.0, 6.0), complex(3.0, 5.0)],
            dtype=torch.complex64).to(device)
    output_view = ((2,), (1,), 0)
    output_base = placed(torch.tensor([complex(99.0, 0.0), complex(99.0, 0.0)],
        dtype=torch.complex64).conj(), output_view, tiled(torch.tensor([complex(0.0,
        0.0)], dtype=torch.complex64), 2)).to(device)
    output = output_base.as_strided(*output_view).conj()
    try:
        if rank == 0:
            dist.scatter(output, [input0, input1], src=0)
        if rank == 1:
            dist.scatter(output, None, src=0)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("input0", input0, torch.tensor([complex(1.0, 7.0), complex(2.0, 6.0)],
            dtype=torch.complex64))
        expect("input1", input1, torch.tensor([complex(2.0, 6.0), complex(3.0, 5.0)],
            dtype=torch.complex64))
        expect("output", output, torch.tensor([complex(1.0, 7.0), complex(2.0, 6.0)],
            dtype=torch.complex64))
    if rank == 1:
        expect("output", output, torch.tensor([complex(2.0, 6.0), complex(3.0, 5.0)],
            dtype=torch.complex64))


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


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
