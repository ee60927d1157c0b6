"""The other forms of a call that torch documents, and patterns of point-to-point messages."""

from collcheck.testing import COLLECTIVES, DTYPES, FORMS, OPS, Cell, CellWorld, cells

from .helpers.calls import forms_for


@cells(
    "forms",
    collective=COLLECTIVES,
    form=sorted(FORMS.keys() - {"plain", "adjacent"}),
    dtype=DTYPES,
    op=[None, *OPS],
)
def test_the_form_gives_the_documented_result(world: CellWorld, cell: Cell) -> None:
    """A call in this form gives the documented result on every rank."""
    if cell["form"] not in forms_for(world, cell["collective"]):
        world.skip("unsupported", "the target declares that it ignores tags")
    shapes = [(1,), (3, 2), (67,), (1030, 3), (33000,)]
    count = max(cell.budget.shapes, min(cell.ranks, len(shapes)))  # the roots take turns
    world.check(cell.cases(shape=cell.sample(shapes, count)))
