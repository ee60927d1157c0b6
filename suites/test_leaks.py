"""Leaks of memory, device memory, file descriptors and threads."""

from collcheck.testing import COLLECTIVES, Cell, CellWorld, cells

from .helpers.calls import ENTRY_POINTS
from .helpers.subgroups import KINDS, group_of
from .workloads.repeating import check_calls, check_groups, check_sizes


@cells("leaks/calls", collective=[*COLLECTIVES, "barrier"])
def test_repeated_calls_level_off(world: CellWorld, cell: Cell) -> None:
    """Repeated calls, in several sizes and modes, leak no resource and keep no tensor alive."""
    check_calls(world, cell)


@cells("leaks/sizes", min_ranks=2, collective=ENTRY_POINTS)
def test_calls_of_ever_new_sizes_level_off(world: CellWorld, cell: Cell) -> None:
    """Every call has a new size. A cache of buffers or plans by size must have a limit."""
    check_sizes(world, cell)


@cells(
    "leaks/groups",
    min_ranks=2,
    kind={"world": "All ranks.", "without_rank_0": KINDS["without_rank_0"]},
)
def test_repeated_groups_level_off(world: CellWorld, cell: Cell) -> None:
    """Making, using and destroying a group leaks nothing, on members or on other ranks."""
    check_groups(world, group_of(cell["kind"], cell.ranks))
