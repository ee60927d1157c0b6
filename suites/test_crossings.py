"""Defects that need two traits at once, such as a strided tensor in an asynchronous call.

These cells try only the most common values. The `pairs` suite tries all of them.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from collcheck.testing import (
    BITWISE,
    COLLECTIVES,
    DTYPES,
    WIDE_FLOATS,
    Case,
    Cell,
    CellWorld,
    Shape,
    cells,
)

from .helpers.calls import ENTRY_POINTS, sync_and_async
from .helpers.crossings import PAIRS, TRAITS, Trait, crossings
from .helpers.lengths import CHUNKS_AND_TAILS, lengths, longest
from .helpers.subgroups import distinct_groups


def can_have(cell: Cell, trait: Trait) -> bool:
    collective = COLLECTIVES[cell["collective"]]
    is_about_reducing = "op" in trait or trait.get("data") == "rounding"
    return (
        collective.has_form(trait.get("form", "plain"))
        and (collective.reduces or not is_about_reducing)
        and (collective.takes_lists or trait.get("side") != "one_entry")
        and (collective.takes_async_op or "mode" not in trait or "group" in trait)
    )


def crossed(cell: Cell) -> Iterator[Case]:
    """Each case is an everyday one but for the two traits, so no refusal of a third hides them."""
    name, lists = cell["collective"], crossings(cell.ranks)[cell["pair"]]
    first, second = ([trait for trait in traits if can_have(cell, trait)] for traits in lists)
    for turn, (one, other) in enumerate(itertools.product(first, second)):
        fields = {"shape": (5, 7)} | one | other
        if not COLLECTIVES[name].takes_async_op:
            fields.pop("mode", None)
        if COLLECTIVES[name].reduces and fields.get("dtype") == "bool":
            fields.setdefault("op", "MAX")
        yield from cell.cases(**fields, root=turn % len(fields.get("group") or range(cell.ranks)))


@cells(
    "crossings",
    where=lambda cell: any(crossed(cell)),
    collective=ENTRY_POINTS,
    pair=PAIRS,
    parts=TRAITS,
)
def test_two_traits_at_once(world: CellWorld, cell: Cell) -> None:
    """The result is right when a call has two traits, which the id joins with `+`."""
    world.check(crossed(cell))


_FLOATS = ["float32", *WIDE_FLOATS]
_INTEGERS = ["int8", "uint8", "int32", "int64"]
_FLOAT_OPS = ["SUM", "SUM", "AVG", "PRODUCT", "MIN", "MAX"]
_INTEGER_OPS = ["SUM", "SUM", "SUM", "PRODUCT", "MIN", "MAX", "MIN", "MAX", *BITWISE]
_STRIDED = ["step", "columns", "transposed"]


def shapes(cell: Cell, dtypes: Iterator[str]) -> Iterator[tuple[str, Shape]]:
    """Every octave in turn: at its start, at a multiple of a usual chunk, and at odd lengths."""
    most = longest(cell, "int8", cell.budget.longest_bytes)
    octaves = cell.shuffled_cycle(range(3, most.bit_length()), "octave")
    offsets = cell.shuffled_cycle(CHUNKS_AND_TAILS, "place")
    widths = cell.shuffled_cycle(
        [2, 4, 8] if cell["pair"] == "layout+many" else [0, 0, 0, 4], "width"
    )
    for dtype, octave, offset, width in zip(dtypes, octaves, offsets, widths, strict=True):
        (length,), columns = lengths([octave], [offset], dtype), width + offset.tail % 2
        yield dtype, (length // columns + 1, columns) if width else (length,)


def choices(cell: Cell) -> dict[str, list[Any]]:
    name, pair = cell["collective"], cell["pair"]
    groups = [members for members in distinct_groups(cell.ranks) if len(members) > 1]
    return {
        "group": groups if pair == "group+many" else [None],
        "layout": _STRIDED if pair == "layout+many" else ["contiguous"] * 3 + ["misaligned"],
        "mode": sync_and_async(name),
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
    nan = ["nan"] if op not in ("MIN", "MAX") else []
    return ["inf", "negative_zero", "subnormal", "extreme", *nan] if is_float else ["extreme"]


def mixed_cases(cell: Cell) -> Iterator[Case]:
    name, reduces = cell["collective"], COLLECTIVES[cell["collective"]].reduces
    turns = {trait: cell.shuffled_cycle(values, trait) for trait, values in choices(cell).items()}
    ops = {
        True: cell.shuffled_cycle(_FLOAT_OPS, "op"),
        False: cell.shuffled_cycle(_INTEGER_OPS, "op"),
    }
    tensors = shapes(cell, cell.shuffled_cycle([*_FLOATS, *_INTEGERS], "dtype"))
    for draw in range(cell.budget.calls):
        (dtype, shape), traits = next(tensors), {trait: next(turns[trait]) for trait in turns}
        op = next(ops[DTYPES[dtype].is_inexact]) if reduces else None
        traits["root"] %= len(traits["group"] or range(cell.ranks))
        (data,) = cell.sample(kinds_of_data(cell, dtype, op), salt=str(draw))
        yield Case(name, dtype, op, shape, data=data, draw=draw, **traits)


@cells(
    "crossings",
    min_ranks=2,
    where=lambda cell: cell["pair"] != "group+many" or cell.ranks > 2,
    collective=ENTRY_POINTS,
    pair={
        "many": "In the whole world, with contiguous tensors and ordinary values.",
        "group+many": "In sub-groups.",
        "data+many": "With special values.",
        "layout+many": "With strided tensors.",
    },
)
def test_many_traits_at_once(world: CellWorld, cell: Cell) -> None:
    """The result is right when dtype, op, size, mode and root all change from call to call."""
    world.check(mixed_cases(cell), may_refuse=True)
