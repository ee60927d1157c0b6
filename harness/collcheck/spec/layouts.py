"""How a tensor's elements can lie in its storage, and the flags that a tensor can carry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from collcheck.spec.cases import Shape
from collcheck.spec.dtypes import DType, Kind


def _dense(shape: Shape, fastest_first: Sequence[int]) -> Shape:
    strides, step = [0] * len(shape), 1
    for dim in fastest_first:
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def row_major(shape: Shape) -> Shape:
    return _dense(shape, range(len(shape) - 1, -1, -1))


def _every_other(shape: Shape) -> Shape:
    return tuple(2 * stride for stride in row_major(shape))


def _padded_rows(shape: Shape) -> Shape:
    """A slice of a larger tensor in every dimension, so that no two dimensions can be merged."""
    return row_major((*(length + 1 for length in shape[:-1]), shape[-1] + 3))


def _column_major(shape: Shape) -> Shape:
    return _dense(shape, range(len(shape)))


def _channels_last(shape: Shape) -> Shape:
    return _dense(shape, (1, 3, 2, 0))


def _expanded(shape: Shape) -> Shape:
    return (*row_major(shape[:-1]), 0)


@dataclass(frozen=True)
class Layout:
    description: str
    shapes: tuple[Shape, ...]  # shapes on which the layout shows
    strides: Callable[[Shape], Shape] = row_major
    offset: int = 0
    dims: Sequence[int] = range(64)  # the numbers of dimensions that it can have
    kinds: tuple[Kind, ...] = ("bool", "integer", "float", "complex")
    lazy_bit: Literal["conj", "neg"] | None = None
    requires_grad: bool = False
    context: Literal["no_grad", "inference_mode"] | None = None

    def takes(self, dtype: DType) -> bool:
        """torch cannot negate 8-bit floats."""
        return dtype.kind in self.kinds and not (self.lazy_bit and dtype.size == 1)


_ANY = ((5,), (4, 3), (1031,), (33, 2, 67))
_MATRICES = ((2, 2), (3, 5), (4, 3, 2), (67, 130))

LAYOUTS = {
    "contiguous": Layout("An ordinary contiguous tensor.", _ANY),
    "offset": Layout("Contiguous, with a storage offset of 16 elements.", _ANY, offset=16),
    "misaligned": Layout(
        "Contiguous, with a storage offset of one element, so it is not aligned for vectors.",
        _ANY,
        offset=1,
    ),
    "step": Layout(
        "Every second element, as in `x[..., ::2]`.",
        (*_ANY, (1, 6, 1)),
        _every_other,
        dims=range(1, 64),
    ),
    "columns": Layout(
        "A slice of a wider tensor, as in `x[:, 1:-2]`.",
        (*_MATRICES, (5, 1)),
        _padded_rows,
        offset=1,
        dims=range(2, 64),
    ),
    "transposed": Layout(
        "The strides are in reverse order, as in `x.T`.",
        _MATRICES,
        _column_major,
        dims=range(2, 64),
    ),
    "channels_last": Layout(
        "A 4-D tensor in `torch.channels_last` format.",
        ((2, 3, 4, 5), (1, 8, 3, 3), (3, 17, 9, 11)),
        _channels_last,
        dims=[4],
    ),
    "expanded": Layout(
        "The last dimension has stride 0, as after `expand()`.",
        ((1, 6), (3, 5), (2, 1031)),
        _expanded,
        dims=range(2, 64),
    ),
    "conj": Layout(
        "A complex view with the conjugate bit set, as in `x.conj()`.",
        _ANY,
        kinds=("complex",),
        lazy_bit="conj",
    ),
    "neg": Layout(
        "A view with the negative bit set, as in `x.conj().imag`.",
        _ANY,
        kinds=("float",),
        lazy_bit="neg",
    ),
    "requires_grad": Layout(
        "The tensor requires a gradient.", _ANY, kinds=("float",), requires_grad=True
    ),
    "no_grad": Layout(
        "The tensor requires a gradient, and the call is made under `torch.no_grad()`.",
        _ANY,
        kinds=("float",),
        requires_grad=True,
        context="no_grad",
    ),
    "inference_mode": Layout(
        "The call is made under `torch.inference_mode()`.", _ANY, context="inference_mode"
    ),
    "sparse_coo": Layout("A sparse tensor in COO format.", ((9,), (6, 3), (257, 4))),
}
