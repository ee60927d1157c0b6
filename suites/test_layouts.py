"""Tensors that are not plain and contiguous. The memory around them must not change."""

from contextlib import suppress

from collcheck.testing import (
    COLLECTIVES,
    DTYPES,
    LAYOUTS,
    OPS,
    WIDE_FLOATS,
    Cell,
    CellWorld,
    StopCell,
    cells,
    collectives,
    meaning,
)

from .helpers.calls import CORE, varied_ops

STRIDED = [name for name in LAYOUTS if name not in ("contiguous", "sparse_coo")]


def has_a_meaning(cell: Cell) -> bool:
    collective, layout = COLLECTIVES[cell["collective"]], LAYOUTS[cell["layout"]]
    if not layout.takes(DTYPES[cell["dtype"]]):
        return False
    if layout.requires_grad or layout.context:
        return bool(cell["side"] == "all")
    has_two_sides = not (collective.in_place or collective.functional)
    return has_two_sides or cell["side"] not in ("input", "output")


@cells(
    "layouts",
    where=has_a_meaning,
    collective=COLLECTIVES,
    layout=STRIDED,
    side=["all", "input", "output", "one_rank"],
    dtype=DTYPES,
)
def test_the_layout_is_honoured(world: CellWorld, cell: Cell) -> None:
    """The result is the same as for contiguous tensors with the same values."""
    shapes = LAYOUTS[cell["layout"]].shapes
    op = varied_ops(cell["collective"], cell["dtype"])
    world.check(cell.cases(shape=cell.sample(shapes, min(cell.budget.shapes, len(shapes))), op=op))


@cells(
    "layouts/rounding",
    collective=collectives(in_place=True),
    layout=["misaligned", "step", "transposed"],
    side=["one_rank"],
    dtype=WIDE_FLOATS,
)
def test_ranks_round_alike_whatever_their_layouts(world: CellWorld, cell: Cell) -> None:
    """All ranks get the same bits, even if one rank's layout takes another code path."""
    world.check(cell.cases(shape=(19, 67), op=["SUM", "PRODUCT"], data="rounding"))


@cells("layouts/unguarded", collective=CORE, layout=["expanded"])
def test_a_long_expansion_of_one_element(world: CellWorld, cell: Cell) -> None:
    """One element is expanded to millions. A backend that ignores strides overruns its storage."""
    # What wild writes do is a matter of chance, so there are several tries, each in a new world.
    for case in cell.cases(
        draw=range(cell.budget.tries), shape=[(1, 1 << 22), (1, 1 << 16)], guarded=False
    ):
        with suppress(StopCell):
            if all(each.breaches is None for each in list(world.judged([case], False))):
                continue  # a clean refusal corrupts nothing, and a new world can take seconds
        world.restart()
        if world.has_outcome("crash"):
            break


@cells(
    "layouts",
    where=lambda cell: meaning(cell["dtype"], cell["op"]) == "yes",
    collective=["all_reduce"],
    layout=["sparse_coo"],
    dtype=["float32", "float64", "int64"],
    op=OPS,
)
def test_sparse_all_reduce(world: CellWorld, cell: Cell) -> None:
    """Sparse tensors are reduced. The ranks have different indices, some of them shared."""
    world.check(cell.cases(shape=list(LAYOUTS["sparse_coo"].shapes), data="sparse"))
