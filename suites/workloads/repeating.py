"""Repeating calls or groups until the ranks' resources level off, or plainly do not."""

import math
from collections.abc import Callable
from functools import partial

from collcheck.testing import (
    COLLECTIVES,
    Cell,
    CellWorld,
    Cycle,
    Step,
    current_rank,
    into_backend,
    step,
)

from ..helpers.growth import (
    ENOUGH_CALLS,
    Sample,
    Tolerance,
    growing,
    is_running_out,
    require_levelling_off,
    usage,
)
from .absence import raise_as_backend
from .calls import Call, call_of, count_ranks, make, working_call
from .group_creation import destroy

_FIRST_WINDOW = 16  # calls; windows then end just after 1,000, 4,000 and 8,000 of them
_ENOUGH_GROUPS = 120
# torch and its store keep a little for every group that there has been.
_GROUP_TOLERANCE = Tolerance(exact=64, paged=64)
# A buffer is far larger than a record in torch's log of recent calls.
_SIZE_TOLERANCE = Tolerance(exact=16)
_REPEATS_PER_DEADLINE = 64
_MODES = ["sync", "async", "future", "coalesced_async"]


def repeat(
    world: CellWorld,
    run: Callable[[range], object],
    unit: str,
    window: int,
    tolerance: Tolerance,
    least: int = 0,
) -> None:
    """Each window is twice as long as the last, and the first is a warm-up.

    A leak may grow in steps, so a flat window counts only after `least` repeats.
    """
    samples, done, enough = list[Sample](), 0, ENOUGH_CALLS if unit == "call" else _ENOUGH_GROUPS
    while True:
        for start in range(done, done + window, _REPEATS_PER_DEADLINE):
            run(range(start, min(start + _REPEATS_PER_DEADLINE, done + window)))
        done, window = done + window, 2 * window
        samples.append(Sample(done, world.run_or_stop(usage)))
        if len(samples) < 3:
            continue
        is_growing = growing(samples[-2], samples[-1], tolerance)
        is_flat = not is_growing and done >= least
        if is_flat or done >= enough or is_running_out(samples[0], samples[-1]):
            break
    require_levelling_off(world, samples, unit, tolerance)
    if is_growing:
        world.restart_after_cell()


def make_calls(rank: int, calls: list[list[Step]], turns: range) -> None:
    for turn in turns:
        with step("call"):
            if raised := make(calls[turn % len(calls)][rank]).raised:
                into_backend(raise_as_backend, raised.summary)


def varied_calls(world: CellWorld, cell: Cell) -> list[Call]:
    """Those that work. Each gets new tensors, so a backend that keeps them referenced grows."""
    if cell["collective"] == "barrier":
        return [working_call(world, cell, None, mode) for mode in ("sync", "async")] * 4
    modes = [*filter(COLLECTIVES[cell["collective"]].has_mode, _MODES)]
    cases = cell.cases(shape=[(3,), (2000,)], mode=modes, dtype=Cycle(["float32", "int64"]))
    judged = world.judged(cases + cell.cases(shape=(70001,)), may_refuse=True)
    return [call_of(world, each.plan.case) for each in list(judged) if each.breaches == []]


def check_calls(world: CellWorld, cell: Cell) -> None:
    if calls := [call.steps for call in varied_calls(world, cell)]:
        first_window = len(calls) * math.ceil(_FIRST_WINDOW / len(calls))
        run, budget = partial(world.run_or_stop, make_calls, calls), cell.budget
        repeat(world, run, "call", first_window, Tolerance(budget.tolerance), budget.least_calls)


def check_sizes(world: CellWorld, cell: Cell) -> None:
    """The sizes fall. With rising ones, a legal cache of recent calls' tensors would grow."""

    def run(turns: range) -> None:
        cases = cell.cases(shape=[(2 * ENOUGH_CALLS + 5000 - turn,) for turn in turns], root=0)
        calls = [call_of(world, case).steps for case in cases]
        world.run_or_stop(make_calls, calls, range(len(calls)))

    working_call(world, cell, None)
    repeat(world, run, "call", _FIRST_WINDOW, _SIZE_TOLERANCE)


def make_groups(rank: int, members: tuple[int, ...], turns: range) -> None:
    for _ in turns:
        group = current_rank().new_group(members)
        if rank in members:
            with step("use"):
                count_ranks(group)
        count_ranks()
        destroy(group, members)


def check_groups(world: CellWorld, members: tuple[int, ...]) -> None:
    repeat(world, partial(world.run_or_stop, make_groups, members), "group", 2, _GROUP_TOLERANCE)
