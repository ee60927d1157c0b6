"""Lost peers. No rank succeeds without a peer's data, and no rank waits past its timeout.

The other ranks may raise or abort. The report says which, as a behaviour.
"""

from collcheck.testing import COLLECTIVES, Cell, CellWorld, cells

from .helpers.calls import ENTRY_POINTS
from .workloads.absence import check_absence
from .workloads.endings import check_new_world, report_pending
from .workloads.mistakes import DISAGREEMENTS, report_mistake


@cells("peers/absent", min_ranks=2, collective=[*COLLECTIVES, "barrier"])
def test_a_peer_never_calls(world: CellWorld, cell: Cell) -> None:
    """One peer never makes the call. Each rank that needs it raises or aborts at the timeout."""
    check_absence(world, cell, "group")


@cells(
    "peers/killed",
    min_ranks=2,
    when={
        "before": "It dies before the other ranks make the call.",
        "awaited": "It dies while the other ranks wait for it.",
        "during": "It dies during its own call.",
    },
    mode=["sync", "async", "poll", "future"],
    collective=[*ENTRY_POINTS, "barrier"],
)
def test_a_peer_is_killed(world: CellWorld, cell: Cell) -> None:
    """One peer is killed. Each rank that needs it raises or aborts."""
    check_absence(world, cell, "group", cell["when"])


@cells(
    "peers",
    min_ranks=2,
    what={
        "new_world": "One rank dies, and the others form a smaller world.",
        "reinitialization": "All ranks destroy the world and form it again.",
        "world_after_abort": "All ranks call `abort()` and form the world again.",
    },
)
def test_forming_a_world_again(world: CellWorld, cell: Cell) -> None:
    """The ranks form a world again. This may fail, but may not crash or give a wrong result."""
    check_new_world(world, cell)


@cells(
    "peers",
    min_ranks=2,
    what={
        "abort": "They call `abort()` on the group, and then `wait()`.",
        "abort_one_of_two": "As `abort`, while the default group has a pending call too.",
        "destroy_pending": "They destroy the group.",
        "start_pending": "They start a second call.",
    },
)
def test_going_on_with_work_pending(world: CellWorld, cell: Cell) -> None:
    """The ranks continue while a call still waits for a peer. Anything but a crash is legal."""
    report_pending(world, cell)


@cells("peers/mismatch", min_ranks=2, of=DISAGREEMENTS)
def test_ranks_that_disagree(world: CellWorld, cell: Cell) -> None:
    """The ranks pass tensors that do not match. Any outcome is legal, and is reported."""
    report_mistake(world, cell, "mismatch")
