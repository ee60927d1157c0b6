"""Timeouts. One peer does not call. The others must neither succeed nor wait forever.

A call ends with an exception, or with an abort of its process, as under NCCL's watchdog.
"""

from collcheck.testing import COLLECTIVES, Cell, CellWorld, cells

from .helpers.calls import ENTRY_POINTS
from .workloads.absence import check_absence, check_patience


def has_a_meaning(cell: Cell) -> bool:
    if cell["setting"] == "call":
        return bool(cell["collective"] == "barrier")
    if cell["setting"] != "wait":
        return True
    # The coalesced calls return a future, whose wait() takes no timeout.
    collective = COLLECTIVES.get(cell["collective"])
    return cell["mode"] == "async" and not (collective and collective.coalesced)


@cells(
    "timeouts",
    min_ranks=2,
    where=has_a_meaning,
    setting={
        "world": "The timeout is set by `init_process_group(timeout=)`.",
        "group": "It is set by `new_group(timeout=)`.",
        "first": "As `group`, and the call is the group's first.",
        "later": "It is set on an existing group, by `set_timeout()`.",
        "call": "It is set by `barrier(timeout=)`.",
        "wait": "It is set by the handle's `wait(timeout)`.",
    },
    mode=["sync", "async", "poll", "future"],
    collective=[*ENTRY_POINTS, "barrier"],
)
def test_a_timeout_ends_the_call(world: CellWorld, cell: Cell) -> None:
    """The call ends at about its timeout, and its handle or future says that it has failed."""
    check_absence(world, cell, cell["setting"])


@cells(
    "timeouts/longer",
    min_ranks=2,
    setting={
        "group": "The short timeout belongs to another group.",
        "later": "The short timeout has been replaced by a long one.",
        "wait": "The short timeout was given to an earlier `wait()`.",
    },
    mode=["async"],
    collective=["all_reduce"],
)
def test_a_short_timeout_stays_where_it_was_set(world: CellWorld, cell: Cell) -> None:
    """A call waits for a late peer, and does not use a short timeout that does not apply to it."""
    check_patience(world, cell)
