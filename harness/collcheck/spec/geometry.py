"""Where a planned tensor's elements lie in its buffer."""

import math
from functools import lru_cache
from typing import NamedTuple

from collcheck.spec.cases import Shape
from collcheck.spec.layouts import LAYOUTS, row_major


class Geometry(NamedTuple):
    strides: Shape
    offset: int
    length: int  # of the whole buffer, in elements
    is_dense: bool  # the storage holds the values themselves, in order


@lru_cache(maxsize=4096)
def geometry_of(shape: Shape, layout_name: str, guard_length: int) -> Geometry:
    layout, count = LAYOUTS[layout_name], math.prod(shape)
    strides = layout.strides(shape)
    span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) if count else 0
    # Room for `count` elements keeps a backend that ignores the strides inside the buffer.
    room = max(span, count) + guard_length if guard_length else span
    offset = guard_length + layout.offset
    is_dense = strides == row_major(shape) and not layout.lazy_bit
    return Geometry(strides, offset, offset + room, is_dense)
