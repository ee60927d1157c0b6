"""The other forms that the docstrings promise, patterns of messages, and every root."""

from collcheck.spec.cells import Cell, cells
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.ops import OPS
from collcheck.world import CellWorld

from .covering import TYPICAL, has_peers, is_typical, varied_ops

FORMS = sorted({form for collective in COLLECTIVES.values() for form in collective.forms})
WITH_FORMS = [name for name, collective in COLLECTIVES.items() if collective.forms]
ROOTED = [name for name, collective in COLLECTIVES.items() if collective.rooted]


def is_covered(cell: Cell) -> bool:
    is_plainest = cell["dtype"] == "float32" and cell["op"] in (None, "SUM")
    has_form = cell["form"] in COLLECTIVES[cell["collective"]].forms
    return has_form and is_typical(cell) and (cell.is_main_size or is_plainest)


@cells("forms", where=is_covered, collective=WITH_FORMS, form=FORMS, dtype=TYPICAL, op=[None, *OPS])
def test_the_form_gives_the_documented_result(world: CellWorld, cell: Cell) -> None:
    """Uneven and idle ranks, stacks, aliased inputs, rings, ordered and tagged messages."""
    if cell["form"] == "tagged" and world.target.behaviours.get("tags") == "ignored":
        world.skip("unsupported", "the target declares that it ignores tags")
    shapes = [(1,), (3, 2), (67,), (1030, 3), (33000,)]
    count = max(cell.tier.effort + 2, min(cell.ranks, len(shapes)))  # the roots take turns
    world.check(cell.cases(shape=cell.pick(shapes, count)))


@cells("roots", where=has_peers, collective=ROOTED)
def test_every_rank_can_be_the_root(world: CellWorld, cell: Cell) -> None:
    op = varied_ops(cell["collective"])
    world.check(cell.cases(root=range(cell.ranks), shape=[(3,), (1100,)], op=op))
