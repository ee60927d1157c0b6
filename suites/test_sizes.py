"""Paths that backends choose by size: tails, chunk edges, thresholds, and no size at all."""

import itertools
from collections.abc import Sequence

from collcheck.spec.cases import Shape
from collcheck.spec.cells import Cell, InTurn, cells, main_size
from collcheck.spec.collectives import COLLECTIVES, FUNCTIONAL, POINT_TO_POINT
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import BITWISE, OPS
from collcheck.world import CellWorld

from .covering import (
    COMMON_DTYPES,
    CORE,
    ENTRY_POINTS,
    MAIN_CALLS,
    SHORT_LENGTHS,
    TYPICAL,
    edges,
    has_peers,
    is_typical,
    longest,
    op_fits,
    varied_ops,
)

DEGENERATE: dict[str, list[Shape]] = {
    "scalar": [()],
    "single": [(1,), (1, 1, 1)],
    "empty": [(0,), (0, 3), (2, 0)],
}


def gets_every_length(cell: Cell) -> bool:
    name, is_plainest = cell["collective"], cell["op"] in (None, "SUM")
    if cell.tier.name == "smoke":
        return op_fits(cell) and name not in FUNCTIONAL and (is_plainest or name == "all_reduce")
    is_wrapper = name in FUNCTIONAL or "coalesced" in name
    is_wanted = (is_plainest or not is_wrapper) if cell.is_main_size else name == "all_reduce"
    return op_fits(cell) and (is_wanted or cell.tier.name == "full")


@cells("sizes/short", where=gets_every_length, collective=COLLECTIVES, op=[None, *OPS])
def test_every_short_length(world: CellWorld, cell: Cell) -> None:
    lengths = list(SHORT_LENGTHS)
    if cell.tier.name == "smoke" and cell["op"] != "SUM":
        lengths = cell.pick(lengths, 16)
    dtype = "int32" if cell["op"] in BITWISE else "float32"
    world.check(cell.cases(shape=[(length,) for length in lengths], dtype=dtype))


def gets_the_edges(cell: Cell) -> bool:
    name, is_plainest = cell["collective"], cell["dtype"] == "float32"
    if cell.tier.name == "full":
        return has_peers(cell)
    if cell.tier.name == "smoke":
        return has_peers(cell) and is_plainest and name not in FUNCTIONAL
    if cell.is_main_size:
        return has_peers(cell) and (is_plainest or name in CORE)
    return has_peers(cell) and is_plainest and name not in FUNCTIONAL


@cells("sizes/edges", where=gets_the_edges, collective=COLLECTIVES, dtype=TYPICAL)
def test_lengths_around_powers_of_two(world: CellWorld, cell: Cell) -> None:
    """All the edges of short tensors; of long ones, some from each octave and the longest."""
    most = longest(cell, cell["dtype"], cell.tier.largest_bytes)
    is_thorough = cell.tier.name == "full" or (cell.tier.effort > 1 and cell.is_main_size)
    lengths = []
    for exponent in range(6, most.bit_length()):
        octave = edges(max(1 << exponent, 65) + 1, min(2 << exponent, most))
        is_whole = is_thorough and (exponent < 11 or cell["dtype"] == "float32")
        lengths += octave if is_whole else cell.pick(octave, 1 + (exponent < 12), str(exponent))
    op = varied_ops(cell["collective"], cell["dtype"])
    world.check(cell.cases(shape=[(length,) for length in [*lengths, most + 1]], op=op))


@cells(
    "sizes/ladder",
    ranks=main_size,
    tiers=["standard", "full"],
    where=has_peers,
    collective=ENTRY_POINTS,
)
def test_no_band_of_sizes_is_left_out(world: CellWorld, cell: Cell) -> None:
    """Each length is less than a fifth above the last, wherever the thresholds may lie."""
    most = longest(cell, "float32", cell.tier.largest_bytes // 4)
    rungs = (round(67 * 2 ** (step / 4)) for step in itertools.count())
    shapes = [(length,) for length in itertools.takewhile(lambda length: length < most, rungs)]
    world.check(cell.cases(shape=shapes, op=varied_ops(cell["collective"])))


@cells(
    "sizes/powers",
    ranks=main_size,
    tiers=["standard", "full"],
    where=lambda cell: COLLECTIVES[cell["collective"]].reduces,
    collective=MAIN_CALLS,
    dtype=["float32", "bfloat16"],
    op=["SUM"],
)
def test_sums_that_fill_whole_chunks(world: CellWorld, cell: Cell) -> None:
    """The edges take the ops in turn, and the commonest op must meet each power of two."""
    size = DTYPES[cell["dtype"]].size
    world.check(cell.cases(shape=[((1 << exponent) // size,) for exponent in range(8, 21)]))


@cells(
    "sizes/long",
    tiers=["standard", "full"],
    where=lambda cell: cell.ranks > 1 and not cell.is_main_size,
    collective=[name for name in MAIN_CALLS if name not in POINT_TO_POINT],
    dtype=["float32", "bfloat16", "float16", "int64"],
)
def test_long_tensors_in_every_world(world: CellWorld, cell: Cell) -> None:
    """Fast paths are often for one world size and a few dtypes, and want whole vectors."""
    most = longest(cell, cell["dtype"], cell.tier.largest_bytes // 2)
    world.check(cell.cases(shape=[(most // 128 * 128,), (most // 3 | 1,)]))


def gets_the_octaves(cell: Cell) -> bool:
    """Each dtype with SUM, and each other op on one dtype. The ladder has float32's SUM."""
    dtype, op = cell["dtype"], cell["op"]
    if op in (None, "SUM"):
        return op_fits(cell) and dtype not in ("float32", "bool")
    return op_fits(cell) and dtype == ("int32" if op in BITWISE else "float32")


@cells(
    "sizes/octaves",
    ranks=main_size,
    tiers=["standard", "full"],
    where=gets_the_octaves,
    collective=MAIN_CALLS,
    dtype=COMMON_DTYPES,
    op=[None, *OPS],
)
def test_every_kernel_meets_every_octave(world: CellWorld, cell: Cell) -> None:
    """An odd length between each two powers of two, from 256 bytes to 1 MiB a piece."""
    size = DTYPES[cell["dtype"]].size
    eighths = cell.in_turn(range(9, 16))
    lengths = [(next(eighths) << exponent) // 8 // size | 1 for exponent in range(8, 20)]
    world.check(cell.cases(shape=[(length,) for length in lengths]))


def has_the_shape(cell: Cell) -> bool:
    is_plainest = cell["dtype"] == "float32" and cell["op"] in (None, "SUM")
    takes_it = cell["shapes"] != "scalar" or COLLECTIVES[cell["collective"]].takes_scalars
    is_wanted = cell.is_main_size or (is_plainest and cell["collective"] not in FUNCTIONAL)
    return takes_it and is_wanted and is_typical(cell)


@cells(
    "sizes",
    where=has_the_shape,
    shapes=DEGENERATE,
    collective=COLLECTIVES,
    dtype=TYPICAL,
    op=[None, *OPS],
)
def test_degenerate_shapes(world: CellWorld, cell: Cell) -> None:
    """0-dim tensors, one element a rank, and no element."""
    guarded = [True] if cell.tier.name == "smoke" else [True, False]
    world.check(cell.cases(shape=DEGENERATE[cell["shapes"]], guarded=guarded))


def smallest_with_peers(sizes: Sequence[int]) -> Sequence[int]:
    return [min((size for size in sizes if size > 1), default=1)]


@cells("sizes/256MiB", ranks=main_size, tiers=["full"], where=has_peers, collective=COLLECTIVES)
def test_large_tensors(world: CellWorld, cell: Cell) -> None:
    lengths = [longest(cell, "float32", mebibytes << 20) for mebibytes in (32, 64, 128, 256)]
    shapes = [(length + 1 + index % 2 * 6,) for index, length in enumerate(lengths)]
    world.check(cell.cases(shape=shapes, guarded=InTurn([True, False])))


@cells(
    "sizes/past_int32",
    ranks=smallest_with_peers,
    tiers=["full"],
    where=has_peers,
    collective=[name for name in COLLECTIVES if "coalesced" not in name and name not in FUNCTIONAL],
    span=["piece", "whole"],
)
def test_counts_past_two_to_the_31(world: CellWorld, cell: Cell) -> None:
    """Either one piece has that many elements, or only all of a rank's pieces together."""
    count = (1 << 31) + 4099 * cell.ranks
    length = count if cell["span"] == "piece" else longest(cell, "int8", count)
    world.check(cell.cases(dtype="int8" if cell["span"] == "piece" else "uint8", shape=(length,)))
