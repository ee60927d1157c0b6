"""What a backend could compute from some inputs, in the usual orders and precisions."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from collcheck.oracle.reference import UFUNCS
from collcheck.spec.dtypes import Array, DType

Rounding = Callable[[Array], Array]
_MOST_RINGS = 8


def in_orders(rows: Array, combine: Callable[[Array, Array], Array]) -> Iterator[Array]:
    """Rings from each start, both ways round, and a tree. Up to three rows, that is all."""
    listed = list(rows)
    for start in range(min(len(listed), _MOST_RINGS) if len(listed) > 2 else 1):
        ring = listed[start:] + listed[:start]
        yield reduce(combine, ring)
        if len(listed) > 3:
            yield reduce(combine, ring[::-1])
    if len(listed) > 3:
        while len(listed) > 1:
            listed = [reduce(combine, listed[at : at + 2]) for at in range(0, len(listed), 2)]
        yield listed[0]


def reductions(
    rows: Array, dtype: DType, op: str, scale: float, rounded: Rounding = lambda values: values
) -> Iterator[Array]:
    """`scale` is AVG's divisor or PREMUL_SUM's factor. `rounded` follows each step."""
    ufunc = UFUNCS[op]

    def combine(a: Array, b: Array) -> Array:
        return rounded(ufunc(a, b))

    if not dtype.is_inexact:
        total = reduce(combine, rows)
        if op == "AVG" and dtype.kind == "integer":
            divisor = np.array(int(scale)).astype(dtype.numpy)
            floor = total // divisor
            yield from (floor, floor + ((total < 0) & (total % divisor != 0)).astype(dtype.numpy))
        else:
            yield total * np.array(int(scale) if op == "PREMUL_SUM" else 1).astype(dtype.numpy)
        return
    wide = np.complex128 if dtype.kind == "complex" else np.float64
    totals = [ufunc.reduce(rows.astype(wide)), *in_orders(rows, combine)]
    if op not in ("AVG", "PREMUL_SUM"):
        yield from (rounded(total.astype(dtype.numpy)) for total in totals)
        return
    factor = 1 / scale if op == "AVG" else scale
    scalings: list[Rounding] = [
        lambda values: values / scale if op == "AVG" else values * scale,
        lambda values: values * float(dtype.real.numpy.type(factor)),
        lambda values: values * float(np.float32(factor)),
    ]
    for scaled in scalings:
        yield from (rounded(scaled(total.astype(wide)).astype(dtype.numpy)) for total in totals)
        yield from in_orders(rounded(scaled(rows.astype(wide)).astype(dtype.numpy)), combine)
