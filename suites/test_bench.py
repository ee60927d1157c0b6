"""The measurements of `collcheck bench`. They are cells, so they run wherever the checks run."""

from collcheck.testing import TRAFFIC, Cell, CellWorld, cells, sweep_sizes

from .workloads.links import check_and_time_links


@cells("bench", option="sweep", collective=TRAFFIC)
def test_latency_and_bandwidth(world: CellWorld, cell: Cell) -> None:
    """Times the collective at each size. The result must be right before and after the timing."""
    assert world.settings.sweep
    for point in sweep_sizes(world, cell, world.settings.sweep):
        world.measured.curve.append(point)


@cells("bench/pairs", option="pairs", min_ranks=2)
def test_every_pair(world: CellWorld, cell: Cell) -> None:
    """Times messages between every two ranks. They must arrive unchanged before and after it."""
    check_and_time_links(world, cell)
