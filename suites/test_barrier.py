"""Barriers, tested by cause and not by duration: one rank is held back, and no other may leave."""

import re
import time
from datetime import timedelta

import numpy as np

from collcheck.spec.cells import Cell, cells, several_ranks
from collcheck.spec.words import name_ranks
from collcheck.world import CellWorld

from .memberships import room_for_a_group

_ROUNDS_PER_DEADLINE = 100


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


def enter_again_and_again(rank: int, size: int, rounds: int) -> list[tuple[float, float]]:
    """When this rank entered and left each barrier. The ranks take turns to be late."""
    from collcheck.worker.context import api

    visits = []
    for turn in range(rounds):
        if turn % size == rank:
            time.sleep(0.0005)
        entered = time.monotonic()
        api("barrier")()
        visits.append((entered, time.monotonic()))
    return visits


@cells("barrier/long", ranks=room_for_a_group, collective=["barrier"])
def test_no_barrier_in_hundreds_lets_a_rank_go(world: CellWorld, cell: Cell) -> None:
    """The ranks of one host share a clock, on which none may leave before another has entered."""
    world.attempt(enter, "barrier", "sync")
    for first in range(0, 400 if cell.tier.name == "smoke" else 2000, _ROUNDS_PER_DEADLINE):
        replies = world.replies(enter_again_and_again, cell.ranks, _ROUNDS_PER_DEADLINE)
        for rank, raised in replies.raised.items():
            message = f"earlier barriers returned, and on rank {rank} one raised {raised.summary}"
            world.fail("error", "refusal.steady", message)
        for host in dict.fromkeys(world.hosts):
            ranks = [rank for rank, each in enumerate(world.hosts) if each == host]
            entered, left = np.array([replies.values[rank] for rank in ranks]).T
            early = np.argwhere(left < entered.max(axis=1, keepdims=True))
            said = [f"rank {ranks[at]} left barrier {first + turn + 1}" for turn, at in early[:1]]
            world.require(not said, "barrier.waits", f"{''.join(said)} before all had entered it")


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
