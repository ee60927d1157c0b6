"""Barriers. One rank is held back, and no other rank may leave. No check depends on a duration.

barrier             No rank returns before every rank has called it.
monitored_barrier   As barrier. After its timeout, rank 0 raises and names the missing ranks.
"""

import os
import re
import socket
import time
from datetime import timedelta
from pathlib import Path

import numpy as np

from collcheck.testing import Cell, CellWorld, Worked, cells, dist_fn

from .workloads.barriers import check_barrier, enter

_TURNS_PER_DEADLINE = 100


def enter_unless(rank: int, absent: int) -> None:
    if rank != absent:
        dist_fn("monitored_barrier")(timeout=timedelta(seconds=0.25), wait_all_ranks=True)


@cells(
    "barrier",
    where=lambda cell: cell["collective"] == "barrier" or cell["mode"] == "sync",
    collective=["barrier", "monitored_barrier"],
    mode=["sync", "async", "poll"],
)
def test_no_rank_leaves_before_the_last_has_entered(world: CellWorld, cell: Cell) -> None:
    """No rank leaves the barrier, and no handle completes, before the last rank has entered."""
    if cell.budget.is_first_call:
        world.restart()  # programs often begin with a barrier, before any tensor has named a device
    check_barrier(world, cell["collective"], cell["mode"])
    for held in cell.sample(range(cell.ranks), min(cell.ranks, cell.budget.late_ranks)):
        check_barrier(world, cell["collective"], cell["mode"], held=held)


def clock_of(rank: int) -> str:
    """Equal where ranks share a monotonic clock. Two hosts can have one name."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    if not boot.exists():
        return socket.gethostname()
    return boot.read_text() + os.path.realpath("/proc/self/ns/time").rpartition("/")[2]


def enter_again_and_again(rank: int, size: int, turns: range) -> list[tuple[float, float]]:
    """When this rank entered and left each barrier. The ranks take turns to be late."""

    visits = []
    for turn in turns:
        if turn % size == rank:
            time.sleep(0.0005)
        entered = time.monotonic()
        dist_fn("barrier")()
        visits.append((entered, time.monotonic()))
    return visits


@cells("barrier/long", min_ranks=2, collective=["barrier"])
def test_repeated_barriers_block(world: CellWorld, cell: Cell) -> None:
    """In hundreds of barriers, no rank leaves before another rank on its host has entered."""
    world.run_or_stop(enter, "barrier", "sync")
    clocks = world.run_or_stop(clock_of)
    for first in range(0, cell.budget.calls, _TURNS_PER_DEADLINE):
        turns = range(first, first + _TURNS_PER_DEADLINE)
        replies = world.try_run(enter_again_and_again, cell.ranks, turns)
        said = []
        for clock in dict.fromkeys(clocks[rank] for rank in replies.values):
            ranks = [rank for rank in replies.values if clocks[rank] == clock]
            entered, left = np.array([replies.values[rank] for rank in ranks]).T
            early = np.argwhere(left < entered.max(axis=1, keepdims=True))
            said += [f"rank {ranks[at]} left barrier {turns[turn] + 1}" for turn, at in early[:1]]
        world.expect(not said, "barrier.waits", f"{', '.join(said)} before all had entered it")
        world.conclude(replies, worked=Worked.SAME_CALL)


@cells("barrier/absent", min_ranks=2, collective=["monitored_barrier"])
def test_the_absent_rank_is_named(world: CellWorld, cell: Cell) -> None:
    """`monitored_barrier` raises on rank 0, and its message names the rank that did not come."""
    world.run_or_stop(enter, "monitored_barrier", "sync")
    for absent in cell.sample(range(1, cell.ranks), min(cell.ranks - 1, cell.budget.absent_ranks)):
        replies = world.try_run(enter_unless, absent)
        if replies.loss:
            world.conclude(replies)
        raised = replies.raised.get(0)
        said = raised.summary if raised else "no exception"
        lists = re.findall(r"ranks? ([\d, ]+)", said, re.IGNORECASE)
        is_named = str(absent) in re.findall(r"\d+", " ".join(lists))
        world.expect(is_named, "barrier.names_absent", f"rank {absent} did not call: {said}")
