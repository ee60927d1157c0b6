"""Infinities, NaN, negative zero, subnormals, the ends of each range, and every bit pattern."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from collcheck.testing import (
    COLLECTIVES,
    DTYPES,
    FLOATS,
    OPS,
    Case,
    Cell,
    CellWorld,
    Cycle,
    cells,
    collectives,
    meaning,
)

from .helpers.calls import ENTRY_POINTS


class Special(NamedTuple):
    description: str
    ops: Sequence[str] = ("SUM", "PRODUCT", "MIN", "MAX")


_WITH_SCALING = ("SUM", "PRODUCT", "MIN", "MAX", "AVG", "PREMUL_SUM")
SPECIALS = {
    "nan": Special("NaN.", _WITH_SCALING),
    "inf": Special("Positive and negative infinity.", _WITH_SCALING),
    "negative_zero": Special("The float -0.0."),
    "subnormal": Special("Floats below the smallest normal value."),
    "extreme": Special("The largest and smallest values of the dtype."),
}


def has_a_meaning(cell: Cell) -> bool:
    special, op, dtype = cell["data"], cell["op"], DTYPES[cell["dtype"]]
    exists = {"extreme": dtype.kind != "bool", "inf": dtype.has_infinity}
    return (
        exists.get(special, dtype.is_inexact)
        and op in (None, *SPECIALS[special].ops)
        and meaning(dtype.name, op) == "yes"
        and (op, dtype.kind) != ("AVG", "complex")
    )


@cells(
    "special",
    where=has_a_meaning,
    data=SPECIALS,
    collective=ENTRY_POINTS,
    dtype=DTYPES,
    op=[None, *OPS],
)
def test_special_values(world: CellWorld, cell: Cell) -> None:
    """Reductions follow IEEE 754, and moved values keep their bits.

    The special value is on each rank in turn, at positions scattered over the tensor.
    """
    shorter = cell.sample([(17,), (40,), (7, 9), (131,)], cell.budget.short_shapes)
    world.check(cell.cases(shape=[(1029,), *shorter]))


@cells(
    "special/nan_receiver",
    where=lambda cell: cell["collective"] != "reduce",  # its output is its input
    collective=collectives(functional=False, in_place=False),
    dtype=["float32", "bfloat16"],
)
def test_outputs_that_held_nan_and_infinities(world: CellWorld, cell: Cell) -> None:
    """The outputs hold NaN and infinities before the call. These must not affect the result."""
    world.check(cell.cases(shape=[(5,), (1029,)], fill="nan"))


@cells(
    "special/every_pattern",
    collective=collectives(functional=False, reduces=False),
    dtype=[n for n, dtype in DTYPES.items() if n in FLOATS or (dtype.size <= 2 and n != "bool")],
)
def test_every_bit_pattern_arrives(world: CellWorld, cell: Cell) -> None:
    """Every 8- and 16-bit pattern arrives unchanged. Wider floats get a sample of patterns.

    The sample includes signalling NaNs.
    """
    length = 1 << min(8 * DTYPES[cell["dtype"]].size, 16)
    world.check(cell.cases(shape=(length,), data="every_pattern"))


@cells(
    "special/many_values",
    min_ranks=2,
    collective=collectives(functional=False, reduces=True),
    dtype=["float16", "bfloat16"],
    op=["SUM"],
)
def test_a_million_different_sums(world: CellWorld, cell: Cell) -> None:
    """About a million different 16-bit sums. A backend's own arithmetic may get a few wrong."""
    world.check(cell.cases(shape=((3 << 20) // cell.ranks,), data="many_values"))


@cells("special/uniform", collective=ENTRY_POINTS)
def test_zero_and_identical_inputs(world: CellWorld, cell: Cell) -> None:
    """All zeros on one rank or on every rank, and the same tensor on every rank."""
    signs = np.tile([1, -1, -1, 1, 1, 1, -1], (cell.ranks, 10))
    one_silent = signs * (np.arange(cell.ranks) != cell.ranks // 2)[:, None]
    ops = ["SUM", "PRODUCT", "MIN", "MAX"] if COLLECTIVES[cell["collective"]].reduces else [None]
    plain: list[Case] = cell.cases(op=ops, dtype=Cycle(["float32", "int32"]))
    world.check(case.with_inputs(rows) for case in plain for rows in (one_silent, signs * 0, signs))
    # Whole pages of zeros, which a backend may be tempted not to send.
    world.check(plain[0].with_inputs(np.tile(rows, 40)) for rows in (one_silent, signs * 0))
