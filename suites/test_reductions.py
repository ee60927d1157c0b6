"""The collectives that reduce. Every rank passes an input, and the op combines them elementwise.

all_reduce              Every rank's tensor becomes the reduction, with the same bits on all.
all_reduce_coalesced    As all_reduce, for each tensor of a list.
reduce                  The root's tensor becomes the reduction. Other ranks' may hold anything.
reduce_scatter          Rank r's output is the reduction of entry r of every rank's list.
reduce_scatter_single   As reduce_scatter, where the entries are equal parts of one tensor.

A functional collective returns the same result in a new tensor. In every call, a tensor that is
only an input is unchanged, and no byte outside a tensor is written. A backend may refuse a call
outside the core, if it leaves the tensors as they were.
"""

from collcheck.testing import (
    DTYPES,
    OPS,
    REDUCING,
    WIDE_FLOATS,
    Cell,
    CellWorld,
    Cycle,
    cells,
    meaning,
)

from .helpers.calls import MAIN_REDUCTIONS, SMALL_SHAPES, reaches_the_backend
from .helpers.lengths import varied_shapes


@cells(
    "reductions",
    where=lambda cell: reaches_the_backend(cell["collective"], cell["dtype"], cell["op"]),
    collective=REDUCING,
    dtype=DTYPES,
    op=OPS,
)
def test_reduction_matches_the_reference(world: CellWorld, cell: Cell) -> None:
    """The result is exact if every order gives the same result, or else within the error bound.

    An op that has no meaning for the dtype, such as BAND on floats, must be refused.
    """
    dtype, op, budget = DTYPES[cell["dtype"]], cell["op"], cell.budget
    if meaning(dtype.name, op) == "no":
        world.check(cell.cases(shape=cell.sample(SMALL_SHAPES, budget.refused_shapes)))
        return
    scales_floats = op == "PREMUL_SUM" and dtype.is_inexact
    cases = cell.cases(
        shape=varied_shapes(cell),
        guarded=Cycle([True, True, False]),
        factor=Cycle([2.0, 0.5, -4.0] if scales_floats else [2.0]),
    )
    if dtype.is_inexact and op not in ("MIN", "MAX"):
        shapes = [(1201,), *cell.sample([*SMALL_SHAPES, (40001,)], budget.more_rounding_shapes)]
        if cell.ranks > 1:
            shapes += budget.long_rounding_shapes
        cases += cell.cases(shape=shapes, data="rounding", factor=0.7 if scales_floats else 2.0)
    world.check(cases)


@cells("reductions/tensor_factor", collective=MAIN_REDUCTIONS, dtype=WIDE_FLOATS, op=["PREMUL_SUM"])
def test_the_factor_may_be_a_tensor(world: CellWorld, cell: Cell) -> None:
    """PREMUL_SUM scales by a tensor of one element as it does by a number."""
    shapes = cell.sample(SMALL_SHAPES, 2)
    world.check(cell.cases(shape=shapes, tensor_factor=True, factor=Cycle([2.0, 0.5])))
