"""The bandwidth sweep, as cells, so that it runs wherever the checks do."""

from collcheck.bench.sweep import TRAFFIC, sweep_sizes
from collcheck.spec.cells import Cell, cells
from collcheck.world import CellWorld

from .covering import has_peers


@cells("bench", option="sweep", where=has_peers, collective=TRAFFIC)
def test_latency_and_bandwidth(world: CellWorld, cell: Cell) -> None:
    assert world.settings.sweep
    for point in sweep_sizes(world, cell, world.settings.sweep):
        world.measured.curve.append(point)
