"""Defects that need two traits at once, such as a strided tensor in an asynchronous call.

Each case is an everyday one but for the crossed traits, so the refusal of another hides no pair.
Kernels are written per dtype and op, so those two also count as one trait.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell, cells, main_size
from collcheck.spec.collectives import COLLECTIVES, POINT_TO_POINT
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import OPS, meaning
from collcheck.world import CellWorld

from .covering import COMMON_DTYPES, ENTRY_POINTS, MAIN_CALLS, has_peers
from .memberships import group_of, room_for_a_group
from .test_reductions import MAIN

Trait = dict[str, Any]

# Other suites cross op and dtype with shape and with data.
PARTNERS = {
    "layout": ["mode", "group", "form", "data", "shape", "op", "dtype", "kernel"],
    "mode": ["group", "form", "data", "shape", "op", "dtype", "kernel"],
    "group": ["form", "data", "shape", "op", "dtype", "kernel"],
    "form": ["data", "shape", "op", "dtype"],
    "data": ["shape"],
    "async_group": ["shape", "op", "dtype"],  # several traits at once, for the smoke tier's sake
}
PAIRS = [f"{first}+{second}" for first, seconds in PARTNERS.items() for second in seconds]
SPECIALS = ["nan", "inf", "negative_zero", "subnormal", "extreme"]
WITH_LISTS = ["all_gather", "gather", "scatter", "reduce_scatter", "all_to_all"]
_FREE_FORMS = ("uneven", "ring", "ordered", "any_source", "many")  # others fix how tensors lie
_OF_MESSAGES = ("tagged", "own", "fan_in")  # about who meets whom, and not about tensors
_LESSER = [{"layout": "step", "side": "one_entry"}, {"mode": "wait_twice"}]
LARGE_BYTES = 1 << 20  # from one rank to one peer
MANY_RANKS = 4  # beyond this, large tensors shrink so that a rank's total stays the same


def traits(cell: Cell, axis: str) -> list[Trait]:
    name = cell["collective"]
    collective = COLLECTIVES[name]
    if axis == "layout":
        has_lists = name in WITH_LISTS or "coalesced" in name
        sides = ["all", "one_entry"] if has_lists else ["all"]
        strided = [{"layout": "step", "side": side} for side in sides]
        # A refusal on one rank costs a world, which is too dear to pay for each dtype and op.
        is_few = cell["pair"].endswith(("mode", "group", "shape"))
        lopsided = [{"layout": "transposed", "side": "one_rank"}] * is_few
        return [*strided, *lopsided, {"layout": "misaligned"}]
    if axis == "mode":
        modes = [] if name in POINT_TO_POINT else ["async", "wait_twice"]
        return [{"mode": mode} for mode in modes]
    if axis == "group":
        return [{"group": group_of("without_rank_0", cell.ranks)}] if cell.ranks > 2 else []
    if axis == "async_group":
        mode = next(iter(traits(cell, "mode")), {})
        both = [group | mode for group in traits(cell, "group")]
        return [*both, *(each | {"layout": "step"} for each in both)]
    if axis == "form":
        return [{"form": form} for form in collective.forms if form not in _OF_MESSAGES]
    if axis == "data":
        return [{"data": data} for data in SPECIALS + ["rounding"] * collective.reduces]
    if axis == "kernel":
        kernels = itertools.product(COMMON_DTYPES, OPS) if name in MAIN else ()
        return [{"dtype": dtype, "op": op} for dtype, op in kernels if meaning(dtype, op) == "yes"]
    if axis == "shape":
        rows = LARGE_BYTES // DTYPES["float32"].size // 521 * MANY_RANKS
        large = (rows // max(cell.ranks, MANY_RANKS) + 2, 521)
        # Strides and counts of rows that 16 bits cannot hold, where a layout or a split has them.
        has_them = cell["pair"].startswith(("layout", "form")) and cell.ranks <= MANY_RANKS
        beyond = [(2, 66001), (66001, 2)] * has_them
        return [{"shape": shape} for shape in [(1, 1), (2, 3, 2, 3, 2), (131, 67), large, *beyond]]
    if axis == "op":
        ops = [{"op": op} for op in ("PRODUCT", "MIN", "MAX", "AVG", "PREMUL_SUM")]
        return [*ops, {"op": "BXOR", "dtype": "int32"}] if collective.reduces else []
    dtypes = [dtype for dtype in COMMON_DTYPES if dtype not in ("bool", "float32")]
    truth = {"dtype": "bool", "op": "MAX" if collective.reduces else None}
    return [truth, *({"dtype": dtype} for dtype in dtypes)]


def crossed(cell: Cell) -> list[Trait]:
    first, second = (traits(cell, axis) for axis in cell["pair"].split("+"))
    if cell["pair"].endswith(("+data", "+kernel")):
        first = [trait for trait in first if trait not in _LESSER]
    if cell["pair"] == "layout+form":
        first, second = first[:1], [trait for trait in second if trait["form"] in _FREE_FORMS]
    shape = (19, 67) if cell["pair"].endswith(("dtype", "kernel")) else (5, 7)  # past any vector
    return [{"shape": shape} | one | other for one in first for other in second]


def is_covered(cell: Cell) -> bool:
    name, pair = cell["collective"], cell["pair"]
    if pair.startswith("async_group"):
        is_wanted = name in MAIN_CALLS
    else:
        is_costly = pair.endswith(("shape", "dtype"))
        is_wanted = cell.tier.name != "smoke" or (name == "all_reduce" and not is_costly)
    return is_wanted and has_peers(cell) and bool(crossed(cell))


def cases_of(cell: Cell) -> Iterator[Case]:
    for turn, fields in enumerate(crossed(cell)):
        yield from cell.cases(**fields, root=turn % len(fields.get("group") or range(cell.ranks)))


@cells(
    "crossings",
    ranks=main_size,
    where=is_covered,
    collective=ENTRY_POINTS,
    pair=[pair for pair in PAIRS if "group" not in pair],
)
def test_two_traits_at_once(world: CellWorld, cell: Cell) -> None:
    world.check(cases_of(cell))


@cells(
    "crossings",
    ranks=room_for_a_group,
    where=is_covered,
    collective=ENTRY_POINTS,
    pair=[pair for pair in PAIRS if "group" in pair],
)
def test_another_trait_in_a_sub_group(world: CellWorld, cell: Cell) -> None:
    world.check(cases_of(cell))
