"""The soak run of `--soak`."""

from collcheck.testing import Cell, CellWorld, cells

from .workloads.soak import run_soak


@cells("soak", option="soak")
def test_a_long_stream_of_fresh_data(world: CellWorld, cell: Cell) -> None:
    """Calls with new data run for as long as asked, in every collective and kind of group."""
    run_soak(world, cell)
