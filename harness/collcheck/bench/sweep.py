"""Sweeping one collective over sizes: checked before and after, timed in between."""

import statistics
from collections.abc import Iterator

from collcheck.engine.world import CellWorld
from collcheck.oracle.verdict import Worked
from collcheck.results.measurements import Point
from collcheck.results.settings import Sweep
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import COLLECTIVES, collectives
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.records import Step

_REPEATS = 3
TRAFFIC = [*collectives(takes_async_op=True, coalesced=False), "batch_isend_irecv"]


def bus_factor(name: str, ranks: int) -> float:
    """As in nccl-tests: the share of the size that crosses each rank's link."""
    if name == "all_reduce":
        return 2 * (ranks - 1) / ranks
    return (ranks - 1) / ranks if _is_split(name) else 1


def _is_split(name: str) -> bool:
    """Whether the size counts every rank's piece. Messages go round a ring, one from each rank."""
    return COLLECTIVES[name].grows and not COLLECTIVES[name].point_to_point


def sweep_sizes(world: CellWorld, cell: Cell, sweep: Sweep) -> Iterator[Point]:
    """Ends the cell at the first size that does not pass, so no wrong result gets a time."""
    name = cell["collective"]
    bytes_per_element = DTYPES[sweep.dtype].size * (cell.ranks if _is_split(name) else 1)
    op = sweep.op if COLLECTIVES[name].reduces else None
    form = "ring" if COLLECTIVES[name].point_to_point else "plain"
    lengths = sorted({size // bytes_per_element for size in sweep.sizes()} - {0})
    if not lengths:
        world.skip("not_run", f"its smallest size is {bytes_per_element} bytes")
    lengths = [n for n in lengths if world.takes_its_size(Case(name, sweep.dtype, op, (n,), form))]
    if not lengths:
        world.skip("not_run", "no size of the sweep lies inside the target's `tensor_sizes`")
    for length in lengths:
        before, after = (
            Case(name, sweep.dtype, op, (length,), form, guarded=False, draw=draw)
            for draw in (0, 1)
        )
        world.check_or_stop(before)
        steps = world.plan_of(before).steps
        timings = [_seconds_per_call(world, steps, sweep) for _ in range(_REPEATS)]
        world.check_or_stop(after)
        size, seconds = length * bytes_per_element, statistics.median(timings)
        spread = (max(timings) - min(timings)) / seconds
        yield Point(
            size, seconds, spread, size / seconds, size / seconds * bus_factor(name, cell.ranks)
        )


def _seconds_per_call(world: CellWorld, steps: list[Step], sweep: Sweep) -> float:
    calls = sweep.warmup + sweep.iterations
    replies = world.try_run(
        _time_on_rank, steps, sweep.warmup, sweep.iterations, timeout_scale=calls
    )
    world.conclude(replies, worked=Worked.SAME_KIND)
    return float(statistics.mean(replies.values.values()))


def _time_on_rank(rank: int, steps: list[Step], warmup: int, iterations: int) -> float:
    from collcheck.worker.timing import seconds_per_call

    return seconds_per_call(steps[rank], warmup, iterations)
