"""Backends choose their code path by the size of the tensor, so these cells try many sizes."""

from typing import NamedTuple

from collcheck.testing import (
    BITWISE,
    COLLECTIVES,
    DTYPES,
    OPS,
    Cell,
    CellWorld,
    Cycle,
    Shape,
    cells,
)

from .helpers.calls import ENTRY_POINTS, MAIN_CALLS, MAIN_COLLECTIVES, MAIN_REDUCTIONS, varied_ops
from .helpers.lengths import LADDER, ODD, POWERS, SHORT_LENGTHS, between, flat, lengths, longest


class SizeClass(NamedTuple):
    description: str
    shapes: list[Shape]


DEGENERATE = {
    "scalar": SizeClass("A 0-dim tensor.", [()]),
    "single": SizeClass("One element.", [(1,), (1, 1, 1)]),
    "empty": SizeClass("No element.", [(0,), (0, 3), (2, 0)]),
}


@cells("sizes/short", collective=COLLECTIVES, op=[None, *OPS])
def test_every_short_length(world: CellWorld, cell: Cell) -> None:
    """Lengths from 1 to 65, which give every remainder for each common vector width."""
    dtype = "int32" if cell["op"] in BITWISE else "float32"
    world.check(
        cell.cases(shape=flat(cell.sample(SHORT_LENGTHS, cell.budget.lengths)), dtype=dtype)
    )


@cells("sizes/edges", collective=COLLECTIVES, dtype=DTYPES)
def test_lengths_around_powers_of_two(world: CellWorld, cell: Cell) -> None:
    """Lengths at and around powers of two: all the short ones, and a sample of the long ones."""
    most = longest(cell, cell["dtype"], cell.budget.longest_bytes)
    chosen = []
    for exponent in range(6, most.bit_length()):
        octave = between(max(1 << exponent, 65) + 1, min(2 << exponent, most))
        count = None if 1 << exponent < cell.budget.all_below else 1 + (exponent < 12)
        chosen += cell.sample(octave, count, str(exponent))
    op = varied_ops(cell["collective"], cell["dtype"])
    world.check(cell.cases(shape=flat([*chosen, most + 1]), op=op))


@cells("sizes/ladder", collective=ENTRY_POINTS)
def test_no_band_of_sizes_is_left_out(world: CellWorld, cell: Cell) -> None:
    """Lengths that rise in steps of less than 20%, so that no range of sizes is skipped."""
    most = longest(cell, "float32", cell.budget.longest_bytes)
    shapes = flat(between(0, most, LADDER))
    world.check(cell.cases(shape=shapes, op=varied_ops(cell["collective"])))


@cells("sizes/powers", collective=MAIN_REDUCTIONS, dtype=DTYPES, op=["SUM"])
def test_sums_that_fill_whole_chunks(world: CellWorld, cell: Cell) -> None:
    """SUM at each power of two from 256 bytes to 1 MiB. `sizes/edges` varies the op instead."""
    world.check(cell.cases(shape=flat(lengths(range(8, 21), POWERS, cell["dtype"]))))


@cells("sizes/long", min_ranks=2, collective=MAIN_COLLECTIVES, dtype=DTYPES)
def test_long_tensors_in_every_world(world: CellWorld, cell: Cell) -> None:
    """Long tensors in every world size. Fast paths often need one world size and dtype."""
    most = longest(cell, cell["dtype"], cell.budget.longest_bytes)
    world.check(cell.cases(shape=[(most // 128 * 128,), (most // 3 | 1,)]))


@cells("sizes/octaves", collective=MAIN_CALLS, dtype=DTYPES, op=[None, *OPS])
def test_every_kernel_meets_every_octave(world: CellWorld, cell: Cell) -> None:
    """An odd length between each two powers of two, from 256 bytes to 1 MiB for each peer."""
    offsets, dtype = cell.shuffled_cycle(ODD), cell["dtype"]
    chosen = [n for octave in range(8, 20) for n in lengths([octave], [next(offsets)], dtype)]
    world.check(cell.cases(shape=flat(chosen)))


@cells(
    "sizes",
    where=lambda cell: (
        cell["size_class"] != "scalar" or COLLECTIVES[cell["collective"]].takes_scalars
    ),
    size_class=DEGENERATE,
    collective=COLLECTIVES,
    dtype=DTYPES,
    op=[None, *OPS],
)
def test_degenerate_shapes(world: CellWorld, cell: Cell) -> None:
    """The smallest shapes."""
    world.check(
        cell.cases(shape=DEGENERATE[cell["size_class"]].shapes, guarded=cell.budget.guarded)
    )


@cells("sizes/64MiB", collective=COLLECTIVES)
def test_past_the_usual_staging_buffers(world: CellWorld, cell: Cell) -> None:
    """Tensors of 8 to 64 MiB, where backends often split a call or change their algorithm."""
    most = longest(cell, "float32", 64 << 20)
    world.check(cell.cases(shape=flat([*cell.sample(between(most // 8, most // 2)), most + 3])))


@cells("sizes/256MiB", collective=COLLECTIVES)
def test_large_tensors(world: CellWorld, cell: Cell) -> None:
    """Tensors of a little over 32, 64, 128 and 256 MiB."""
    tails = {32: 1, 64: 7, 128: 1, 256: 7}
    shapes = flat(longest(cell, "float32", size << 20) + tail for size, tail in tails.items())
    world.check(cell.cases(shape=shapes, guarded=Cycle([True, False])))


@cells(
    "sizes/past_int32",
    collective=ENTRY_POINTS,
    span={
        "piece": "What one rank sends to one peer has that many elements.",
        "pair": "Two such parts have that many together, as in a tree algorithm.",
        "whole": "All the parts of a rank have that many together.",
    },
)
def test_counts_past_two_to_the_31(world: CellWorld, cell: Cell) -> None:
    """More than 2^31 elements, so that a 32-bit count overflows."""
    count = (1 << 31) + 4099 * cell.ranks
    lengths = {"piece": count, "pair": count // 2, "whole": longest(cell, "int8", count)}
    dtype = "int8" if cell["span"] == "piece" else "uint8"
    world.check(cell.cases(dtype=dtype, shape=(lengths[cell["span"]],)))
