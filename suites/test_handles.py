"""Asynchronous calls. When a handle says that the work is done, the result must be there."""

from collcheck.testing import (
    COLLECTIVES,
    MODES,
    Cell,
    CellWorld,
    Cycle,
    call_method,
    cells,
    collectives,
    current_rank,
    dist_fn,
)

from .helpers.calls import SMALL_SHAPES, TYPICAL, varied_ops
from .helpers.combinations import obstacle
from .helpers.sequences import sequence

WITH_HANDLES = collectives(gives_handle=True)
WITH_ASYNC_OP = collectives(takes_async_op=True)
# The other modes have checks of their own, below.
ALONE = [name for name, m in MODES.items() if m.wait and not (m.overlaps or m.on_side_stream)]


@cells("handles", mode=ALONE, collective=WITH_HANDLES, dtype=TYPICAL)
def test_the_result_is_there_when_the_handle_says_so(world: CellWorld, cell: Cell) -> None:
    """The result is right as soon as the handle says that the call is done."""
    if reason := obstacle(world, cell["mode"]):
        world.skip("unsupported", reason)
    is_plainest = cell["dtype"] == "float32"
    op = varied_ops(cell["collective"])
    op = op if is_plainest or not op else TYPICAL[cell["dtype"]][0]
    cases = cell.cases(shape=cell.sample(SMALL_SHAPES, cell.budget.shapes), op=op)
    if is_plainest:
        # Whoever trusts a handle too early is seen while the root is late, or the data long.
        cases += cell.cases(shape=(9,), op=op, late=True) + cell.cases(shape=(140001,), op=op)
    world.check(cases)


@cells(
    "handles",
    mode=["peek", "poll", "future", "timed"],
    collective=WITH_ASYNC_OP,
    dtype=["float32"],
    layout=["step"],
)
def test_wait_copies_back_noncontiguous_output(world: CellWorld, cell: Cell) -> None:
    """A strided output is right too. A backend may forget to copy it back, except in `wait()`."""
    world.check(cell.cases(shape=[(5, 7), (1031,)]))


@cells(
    "handles", form=["adjacent"], collective=WITH_ASYNC_OP, dtype=["float32", "float16", "uint8"]
)
def test_calls_in_flight_on_neighbouring_memory(world: CellWorld, cell: Cell) -> None:
    """Concurrent calls on neighbouring memory do not overwrite each other's results."""
    world.check(cell.cases(shape=[(1029,), (5,)][: cell.budget.shapes], mode="async"))


@cells("handles/late", min_ranks=2, collective=COLLECTIVES)
def test_a_blocking_call_waits_for_a_late_rank(world: CellWorld, cell: Cell) -> None:
    """The root makes its call late. The other ranks still have the result when they return."""
    world.check(cell.cases(shape=(33,), late=True))


@cells("handles", mode=["in_flight"], collective=WITH_HANDLES)
def test_many_calls_in_flight(world: CellWorld, cell: Cell) -> None:
    """The ranks start many calls in the same order, and wait for them in different orders."""
    shapes = Cycle([(70001,), (33,), (33,), (33,), *SMALL_SHAPES[:4]])
    world.check(sequence(cell, cell.budget.calls, shape=shapes, op=varied_ops(cell["collective"])))


@cells("handles", mode=["overtaking"], collective=WITH_HANDLES)
def test_a_blocking_call_among_calls_in_flight(world: CellWorld, cell: Cell) -> None:
    """A blocking call is made while others are pending, as by SyncBatchNorm under DDP."""
    modes, shapes = ["in_flight", "overtaking"], cell.sample(SMALL_SHAPES, cell.budget.shapes)
    world.check(cell.cases(shape=shapes, mode=modes, op=varied_ops(cell["collective"])))


@cells("handles/deep", mode=["in_flight"], collective=WITH_HANDLES)
def test_a_deep_queue_of_calls(world: CellWorld, cell: Cell) -> None:
    """More calls are pending than a backend's pool of events or buffers is likely to hold."""
    world.check(sequence(cell, cell.budget.calls, shape=(3,), root=0))


@cells("handles", mode=["in_flight"], what={"mixed": "The calls are of different collectives."})
def test_different_collectives_in_flight(world: CellWorld, cell: Cell) -> None:
    """Calls that are pending at the same time do not mix their data."""
    names = cell.sample(WITH_ASYNC_OP, 26)
    for draw in range(cell.budget.rounds):
        rounds = [cell.cases(collective=name, draw=draw, shape=(40 + draw,)) for name in names]
        world.check((case for cases in rounds for case in cases), may_refuse=True)


def pass_a_message_across(rank: int, size: int, function: str) -> list[float]:
    """Both ends post each message before the call, so even a single queue of work gets through."""
    import torch

    values = (rank + 1.0, -1.0, 1.0)
    outgoing, incoming, total = (
        torch.tensor([value] * 3).to(current_rank().device) for value in values
    )
    handles = []
    for sender in range(size):
        if rank == sender:
            handles.append(dist_fn("isend")(outgoing, (sender + 1) % size))
        elif rank == (sender + 1) % size:
            handles.append(dist_fn("irecv")(incoming, sender))
    dist_fn(function)(*([total] if function == "all_reduce" else []))
    for handle in handles:
        call_method(handle, "wait")
    current_rank().adapter.synchronize()
    return [*incoming.tolist(), *total.tolist()]


@cells(
    "handles/pending",
    collective=["isend"],
    across={name: f"The collective is `{name}`." for name in ("barrier", "all_reduce")},
)
def test_messages_stay_pending_across_a_collective(world: CellWorld, cell: Cell) -> None:
    """Messages that were posted before a collective still arrive after it."""
    total = cell.ranks if cell["across"] == "all_reduce" else 1
    for rank, held in world.each(pass_a_message_across, cell.ranks, cell["across"]):
        expected = [(rank - 1) % cell.ranks + 1] * 3 + [total] * 3
        message = f"rank {rank}'s message and tensor hold {held}, not {expected}"
        world.expect(held == expected, "movement.exact", message)


@cells("handles", mode=["side_stream"], collective=WITH_HANDLES)
def test_a_call_on_a_side_stream(world: CellWorld, cell: Cell) -> None:
    """The call runs after earlier work on the current stream, and `wait()` orders that stream."""
    if reason := obstacle(world, cell["mode"]):
        world.skip("unsupported", reason)
    world.check(cell.cases(shape=[(5,), (140001,)]))
