"""Every reducing entry point, with every op on every dtype."""

from collcheck.spec.cells import Cell, InTurn, cells
from collcheck.spec.collectives import REDUCING
from collcheck.spec.dtypes import DTYPES, FLOATS
from collcheck.spec.ops import OPS, meaning
from collcheck.world import CellWorld

from .covering import SMALL_SHAPES, one_long_shape, reaches_the_backend, shapes_of_every_band

MAIN = ["all_reduce", "reduce", "reduce_scatter", "reduce_scatter_single"]
# These reach a backend method that none of MAIN does; the other wrappers share theirs.
OWN_METHOD = ["all_reduce_coalesced", "functional_reduce_scatter_single"]


def is_covered(cell: Cell) -> bool:
    if not reaches_the_backend(cell["collective"], cell["dtype"], cell["op"]):
        return False
    if cell["collective"] in MAIN or cell.tier.name == "full":
        return True
    is_sampled = cell["op"] == "SUM" or cell["dtype"] in ("float32", "int64")
    is_whole = cell["collective"] in OWN_METHOD and cell.tier.name != "smoke"
    return cell.is_main_size and (is_sampled or is_whole)


@cells("reductions", where=is_covered, collective=REDUCING, dtype=DTYPES, op=OPS)
def test_reduction_matches_the_reference(world: CellWorld, cell: Cell) -> None:
    """Every receiving rank holds the reduction of all the ranks' inputs."""
    dtype, op = DTYPES[cell["dtype"]], cell["op"]
    if meaning(dtype.name, op) == "no":
        world.check(cell.cases(shape=cell.pick(SMALL_SHAPES, min(cell.effort, 2))))
        return
    scales_floats = op == "PREMUL_SUM" and dtype.is_inexact
    cases = cell.cases(
        shape=shapes_of_every_band(cell) + one_long_shape(cell),
        guarded=InTurn([True, True, False]),
        factor=InTurn([2.0, 0.5, -4.0] if scales_floats else [2.0]),
    )
    if dtype.is_inexact and op not in ("MIN", "MAX"):
        shapes = [(1201,), *cell.pick([*SMALL_SHAPES, (40001,)], cell.effort - 1)]
        if cell.ranks > 1 and cell.tier.name != "smoke" and not cell.is_main_size:
            shapes.append((20011,))  # algorithms are chosen by the world's size and the tensor's
        cases += cell.cases(shape=shapes, data="rounding", factor=0.7 if scales_floats else 2.0)
    world.check(cases)


@cells("reductions/tensor_factor", collective=MAIN, dtype=FLOATS[2:], op=["PREMUL_SUM"])
def test_the_factor_may_be_a_tensor(world: CellWorld, cell: Cell) -> None:
    shapes = cell.pick(SMALL_SHAPES, 2)
    world.check(cell.cases(shape=shapes, tensor_factor=True, factor=InTurn([2.0, 0.5])))
