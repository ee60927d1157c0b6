"""Defects that need three traits or more, such as one dtype at one size in a sub-group.

Every trait changes from case to case, each in an order of its own, so that a few dozen cases hold
most triples. Only traits that backends rarely refuse take part: a refusal would hide the others.
"""

from collections.abc import Iterator
from typing import Any

from collcheck.spec.cases import Case, Shape
from collcheck.spec.cells import Cell, cells, several_ranks
from collcheck.spec.collectives import COLLECTIVES, POINT_TO_POINT
from collcheck.spec.dtypes import DTYPES, FLOATS
from collcheck.spec.ops import BITWISE
from collcheck.world import CellWorld

from .covering import ENTRY_POINTS, longest
from .memberships import distinct_groups

_FLOATS = ["float32", *FLOATS[2:]]
_INTEGERS = ["int8", "uint8", "int32", "int64"]
_FLOAT_OPS = ["SUM", "SUM", "AVG", "PRODUCT", "MIN", "MAX"]
_INTEGER_OPS = ["SUM", "SUM", "SUM", "PRODUCT", "MIN", "MAX", "MIN", "MAX", *BITWISE]
_STRIDED = ["step", "columns", "transposed"]


def shapes(cell: Cell, dtypes: Iterator[str]) -> Iterator[tuple[str, Shape]]:
    """Every octave in turn: at its start, at a multiple of a usual chunk, and at odd lengths."""
    most = longest(cell, "int8", cell.tier.largest_bytes // 2)
    octaves = cell.in_turn(range(3, most.bit_length()), "octave")
    places = cell.in_turn([(8, 0), (12, 0), (9, 1), (11, 3), (14, 7)], "place")
    widths = cell.in_turn([2, 4, 8] if cell["pair"] == "layout+many" else [0, 0, 0, 4], "width")
    for dtype, octave, (eighths, tail), width in zip(dtypes, octaves, places, widths, strict=True):
        length = (eighths << octave) // 8 // DTYPES[dtype].size + tail
        columns = width + tail % 2
        yield dtype, (length // columns + 1, columns) if width else (length,)


def choices(cell: Cell) -> dict[str, list[Any]]:
    name, pair = cell["collective"], cell["pair"]
    groups = [members for members in distinct_groups(cell.ranks) if len(members) > 1]
    return {
        "group": groups if pair == "group+many" else [None],
        "layout": _STRIDED if pair == "layout+many" else ["contiguous"] * 3 + ["misaligned"],
        "mode": ["sync"] if name in POINT_TO_POINT else ["sync", "async"],
        "form": ["plain", "uneven"] if name == "all_to_all_single" else ["plain"],
        "root": list(range(cell.ranks)),
    }


def kinds_of_data(cell: Cell, dtype: str, op: str | None) -> list[str]:
    is_float = DTYPES[dtype].is_inexact
    if cell["pair"] != "data+many":
        return ["exact", "rounding"] if is_float and op not in (None, "MIN", "MAX") else ["exact"]
    if op in ("AVG", *BITWISE):
        return ["inf", "nan"] if is_float else ["exact"]
    # What MIN and MAX make of a NaN has cells of its own.
    nan = ["nan"] * (op not in ("MIN", "MAX"))
    return ["inf", "negative_zero", "subnormal", "extreme", *nan] if is_float else ["extreme"]


def medley(cell: Cell) -> Iterator[Case]:
    name, reduces = cell["collective"], COLLECTIVES[cell["collective"]].reduces
    turns = {trait: cell.in_turn(values, trait) for trait, values in choices(cell).items()}
    ops = {True: cell.in_turn(_FLOAT_OPS, "op"), False: cell.in_turn(_INTEGER_OPS, "op")}
    tensors = shapes(cell, cell.in_turn([*_FLOATS, *_INTEGERS], "dtype"))
    count = cell.tier.effort * (12 if reduces else 6) // (2 if cell["pair"] == "data+many" else 1)
    for draw in range(count):
        (dtype, shape), traits = next(tensors), {trait: next(turns[trait]) for trait in turns}
        op = next(ops[DTYPES[dtype].is_inexact]) if reduces else None
        traits["root"] %= len(traits["group"] or range(cell.ranks))
        (data,) = cell.pick(kinds_of_data(cell, dtype, op), salt=str(draw))
        yield Case(name, dtype, op, shape, data=data, draw=draw, **traits)


def is_covered(cell: Cell) -> bool:
    name, pair = cell["collective"], cell["pair"]
    if pair == "layout+many":
        return cell.is_main_size and name not in POINT_TO_POINT and cell.tier.name != "smoke"
    return pair != "group+many" or cell.ranks > 2


@cells(
    "crossings",
    ranks=several_ranks,
    where=is_covered,
    collective=ENTRY_POINTS,
    pair=["many", "group+many", "data+many", "layout+many"],
)
def test_many_traits_at_once(world: CellWorld, cell: Cell) -> None:
    world.check(medley(cell), may_refuse=True)
