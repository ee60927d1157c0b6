"""Infinities, NaN, negative zero, subnormals, the ends of each range, and every bit pattern."""

import numpy as np

from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell, InTurn, cells, main_size
from collcheck.spec.collectives import COLLECTIVES, MOVING
from collcheck.spec.dtypes import DTYPES, FLOATS
from collcheck.spec.ops import meaning
from collcheck.world import CellWorld

from .covering import CORE, ENTRY_POINTS, has_peers, op_fits

OPS_BY_SPECIAL = {
    "nan": ["SUM", "PRODUCT", "MIN", "MAX", "AVG", "PREMUL_SUM"],
    "inf": ["SUM", "PRODUCT", "MIN", "MAX", "AVG", "PREMUL_SUM"],
    "negative_zero": ["SUM", "PRODUCT", "MIN", "MAX"],
    "subnormal": ["SUM", "PRODUCT", "MIN", "MAX"],
    "extreme": ["SUM", "PRODUCT", "MIN", "MAX"],
}
_SAMPLED_OPS = (None, "SUM", "MIN")
_SAMPLED = ("reduce", "reduce_scatter", "reduce_scatter_single", "broadcast", "send")


def is_covered(cell: Cell) -> bool:
    special, name, op, dtype = cell["data"], cell["collective"], cell["op"], DTYPES[cell["dtype"]]
    exists = {"extreme": dtype.kind != "bool", "inf": dtype.has_infinity}.get(
        special, dtype.is_inexact
    )
    if not (exists and op_fits(cell) and op in (None, *OPS_BY_SPECIAL[special])):
        return False
    if meaning(dtype.name, op) != "yes" or (op, dtype.kind) == ("AVG", "complex"):
        return False
    if cell.tier.name == "full":
        return True
    if cell.tier.name == "smoke":
        is_plainest = dtype.name in ("float32", "int32", "int64") and "coalesced" not in name
        is_likeliest = special in ("nan", "inf") and dtype.name in FLOATS[2:] and op in _SAMPLED_OPS
        return is_plainest or name == "all_reduce" or (is_likeliest and name in _SAMPLED)
    return cell.is_main_size or (name in CORE and dtype.name == "float32")


@cells(
    "special",
    where=is_covered,
    data=OPS_BY_SPECIAL,
    collective=ENTRY_POINTS,
    dtype=DTYPES,
    op=[None, *OPS_BY_SPECIAL["nan"]],
)
def test_special_values(world: CellWorld, cell: Cell) -> None:
    """The special value is on each rank in turn, at positions scattered over the tensor."""
    has_tails = cell.is_main_size and cell["data"] == "extreme"
    shorter = cell.pick([(17,), (40,), (7, 9), (131,)], max(cell.effort // 3, has_tails))
    world.check(cell.cases(shape=[(1029,), *shorter]))


@cells(
    "special/nan_receiver",
    where=lambda cell: cell.is_main_size and has_peers(cell),
    collective=[
        name for name in ENTRY_POINTS if not name.startswith("all_reduce") and name != "reduce"
    ],
    dtype=["float32", "bfloat16"],
)
def test_outputs_that_held_nan_and_infinities(world: CellWorld, cell: Cell) -> None:
    """What an output held before the call has no part in the result."""
    world.check(cell.cases(shape=[(5,), (1029,)], fill="nan"))


@cells(
    "special/every_pattern",
    where=lambda cell: cell.is_main_size and has_peers(cell),
    collective=[name for name in MOVING if name in ENTRY_POINTS],
    dtype=[name for name, dtype in DTYPES.items() if dtype.size <= 2 and name != "bool"]
    + FLOATS[4:],
)
def test_every_bit_pattern_arrives(world: CellWorld, cell: Cell) -> None:
    """The wider floats get a sample of patterns, with signalling NaNs among them."""
    length = 1 << min(8 * DTYPES[cell["dtype"]].size, 16)
    world.check(cell.cases(shape=(length,), data="every_pattern"))


@cells(
    "special/uniform",
    ranks=main_size,
    where=lambda cell: (
        has_peers(cell) and (cell.tier.name != "smoke" or cell["collective"] in CORE)
    ),
    collective=ENTRY_POINTS,
)
def test_tensors_that_invite_a_short_cut(world: CellWorld, cell: Cell) -> None:
    """All zeros on one rank or on every rank, and the same tensor on every rank."""
    signs = np.tile([1, -1, -1, 1, 1, 1, -1], (cell.ranks, 10))
    one_silent = signs * (np.arange(cell.ranks) != cell.ranks // 2)[:, None]
    ops = ["SUM", "PRODUCT", "MIN", "MAX"] if COLLECTIVES[cell["collective"]].reduces else [None]
    plain: list[Case] = cell.cases(op=ops, dtype=InTurn(["float32", "int32"]))
    world.check(case.holding(rows) for case in plain for rows in (one_silent, signs * 0, signs))
    # Whole pages of zeros, which a backend may be tempted not to send.
    world.check(plain[0].holding(np.tile(rows, 40)) for rows in (one_silent, signs * 0))
