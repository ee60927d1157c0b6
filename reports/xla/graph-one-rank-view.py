# Written by `collcheck repro`.
#
# HANG  layouts/broadcast/transposed/one_rank/float32/ranks=3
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
        tensor_view = ((4, 3, 2), (1, 4, 12), 64)
        tensor_base = placed(torch.tensor([[[68727250000.0, 1.7485716e+29],
            [2.7846154e+34, 206157730000.0], [-45.942947, -4.73556e+26]], [[-0.09930123,
            -1.0289758e+16], [4.081384e+18, 714759400000000.0], [0.00028149842,
            -1.9741357e-07]], [[16.634161, 8.864267e-27], [4.599774e-05,
            5137919000000000.0], [-1.00271516e+18, 293.48846]], [[-1.3024727e-06,
            -1.3472407e-29], [1.4489433e+24, 5.9444406e-27], [1.6883836e+38,
            1.330345e-12]]], dtype=torch.float32), tensor_view,
            tiled(torch.tensor([100.0, 90.0], dtype=torch.float32), 152)).to(device)
    if rank == 1:
        tensor_view = ((4, 3, 2), (6, 2, 1), 64)
        tensor_base = placed(torch.tensor([[[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]],
            [[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]], [[99.0, 99.0], [99.0, 99.0],
            [99.0, 99.0]], [[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]]],
            dtype=torch.float32), tensor_view, tiled(torch.tensor([101.0, 89.0],
            dtype=torch.float32), 152)).to(device)
    if rank == 2:
        tensor_view = ((4, 3, 2), (6, 2, 1), 64)
        tensor_base = placed(torch.tensor([[[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]],
            [[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]], [[99.0, 99.0], [99.0, 99.0],
            [99.0, 99.0]], [[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]]],
            dtype=torch.float32), tensor_view, tiled(torch.tensor([102.0, 88.0],
            dtype=torch.float32), 152)).to(device)
    tensor = tensor_base.as_strided(*tensor_view)
    tensor_around = outside(tensor_base, tensor_view)
    try:
        dist.broadcast(tensor, src=0)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        expect("tensor_base", outside(tensor_base, tensor_view), tensor_around)
        return
    expect("tensor", tensor, torch.tensor([[[68727250000.0, 1.7485716e+29],
        [2.7846154e+34, 206157730000.0], [-45.942947, -4.73556e+26]], [[-0.09930123,
        -1.0289758e+16], [4.081384e+18, 714759400000000.0], [0.00028149842,
        -1.9741357e-07]], [[16.634161, 8.864267e-27], [4.599774e-05,
        5137919000000000.0], [-1.00271516e+18, 293.48846]], [[-1.3024727e-06,
        -1.3472407e-29], [1.4489433e+24, 5.9444406e-27], [1.6883836e+38,
        1.330345e-12]]], dtype=torch.float32))
    expect("tensor_base", outside(tensor_base, tensor_view), tensor_around)


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


def outside(base, view):
    """A copy of the buffer with the view's own elements zeroed."""
    copy = base.cpu().clone()
    copy.as_strided(*view).zero_()
    return copy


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
