"""Every collective that moves data, on every dtype."""

from collcheck.spec.cells import Cell, InTurn, cells
from collcheck.spec.collectives import FUNCTIONAL, MOVING
from collcheck.spec.dtypes import DTYPES
from collcheck.world import CellWorld

from .covering import has_peers, one_long_shape, shapes_of_every_band


def is_covered(cell: Cell) -> bool:
    is_wrapper = cell["collective"] in FUNCTIONAL and cell.tier.name != "full"
    return has_peers(cell) and (cell.is_main_size or not is_wrapper)


@cells("movement", where=is_covered, collective=MOVING, dtype=DTYPES)
def test_data_arrives_bit_for_bit(world: CellWorld, cell: Cell) -> None:
    """Data is distinct by source, destination and position, and every rank is the root in turn."""
    shapes = shapes_of_every_band(cell) + one_long_shape(cell)
    world.check(cell.cases(shape=shapes, guarded=InTurn([True, True, False])))
