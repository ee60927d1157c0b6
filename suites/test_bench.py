"""The bandwidth sweep, as cells, so that it runs wherever the checks do."""

from collcheck.testing import TRAFFIC, Cell, CellWorld, cells, sweep_sizes

from .workloads.links import check_and_time_links


@cells("bench", option="sweep", collective=TRAFFIC)
def test_latency_and_bandwidth(world: CellWorld, cell: Cell) -> None:
    """Each size gives the right result before and after it is timed."""
    assert world.settings.sweep
    for point in sweep_sizes(world, cell, world.settings.sweep):
        world.measured.curve.append(point)


@cells("bench/pairs", option="pairs", min_ranks=2)
def test_every_pair(world: CellWorld, cell: Cell) -> None:
    """Messages from each rank reach each other rank unchanged, before and after they are timed."""
    check_and_time_links(world, cell)
