"""Barriers, tested by cause and not by clock: one rank is held back, and no other may leave."""

import re
import time
from datetime import timedelta

from collcheck.spec.cells import Cell, cells, several_ranks
from collcheck.spec.words import name_ranks
from collcheck.world import CellWorld


def enter(rank: int, function: str, mode: str, members: tuple[int, ...] | None = None) -> bool:
    """False if an asynchronous call gave no handle."""
    from collcheck.worker.context import api, here

    if members and rank not in members:
        return True
    group = {"group": here().group(members)} if members else {}
    if mode == "sync":
        api(function)(**group)
        return True
    if has_handle := hasattr(handle := api(function)(async_op=True, **group), "wait"):
        while mode == "poll" and not handle.is_completed():
            time.sleep(0.02)
        if mode != "poll":
            handle.wait()
        here().adapter.synchronize()  # on a device, wait() holds only the stream
    return has_handle


def enter_unless(rank: int, absent: int) -> None:
    from collcheck.worker.context import api

    if rank != absent:
        api("monitored_barrier")(timeout=timedelta(seconds=0.25), wait_all_ranks=True)


@cells(
    "barrier",
    where=lambda cell: cell["collective"] == "barrier" or cell["mode"] == "sync",
    collective=["barrier", "monitored_barrier"],
    mode=["sync", "async", "poll"],
)
def test_no_rank_leaves_before_the_last_has_entered(world: CellWorld, cell: Cell) -> None:
    if cell["mode"] == "sync" and cell.is_main_size:
        world.discard()  # programs often begin with a barrier, before any tensor has named a device
    if not all(world.attempt(enter, cell["collective"], cell["mode"])):
        world.fail("wrong", "call.result", "barrier(async_op=True) returned no handle")
    is_thorough = cell["collective"] == "barrier" and cell["mode"] == "sync"
    for held in cell.pick(range(cell.ranks), min(cell.ranks, 8) if is_thorough else 1):
        replies = world.replies(enter, cell["collective"], cell["mode"], held=held)
        if replies.raised:
            world.refuse(replies.raised)
        message = f"{name_ranks(replies.early)} left while rank {held} was held back"
        world.require(not replies.early, "barrier.waits", message)


@cells(
    "barrier/absent",
    ranks=several_ranks,
    where=lambda cell: cell.is_main_size,
    collective=["monitored_barrier"],
)
def test_the_absent_rank_is_named(world: CellWorld, cell: Cell) -> None:
    world.attempt(enter, "monitored_barrier", "sync")
    for absent in cell.pick(range(1, cell.ranks), min(cell.ranks - 1, cell.tier.effort)):
        raised = world.replies(enter_unless, absent).raised.get(0)
        said = raised.summary if raised else "no exception"
        lists = re.findall(r"ranks? ([\d, ]+)", said, re.IGNORECASE)
        is_named = str(absent) in re.findall(r"\d+", " ".join(lists))
        world.require(is_named, "barrier.names_absent", f"rank {absent} stayed away: {said}")
