"""Calls whose caller lets go of something, while the work is in flight or just after it."""

from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from collcheck.testing import (
    UNCHANGED,
    Cell,
    CellWorld,
    Operand,
    RankResult,
    Step,
    Worked,
    call_method,
    current_rank,
    dist_fn,
    name_ranks,
)

from .absence import refuse_crash
from .calls import Call, count_ranks, make, working_call
from .endings import seconds_until_stuck

_PATTERN = 0x5A
_POLL_TIMEOUT = 60  # unused, as no call here is polled


class Dropped(NamedTuple):
    result: RankResult | None  # None if the handle was dropped
    next_result: RankResult
    are_decoys_intact: bool


def decoys_for(sizes: list[int]) -> list[Any]:
    """New tensors that are likely to get the memory that has just been freed."""
    import torch

    device = current_rank().device
    return [torch.full((size,), _PATTERN, dtype=torch.uint8, device=device) for size in sizes * 4]


def drop(
    rank: int, what: str, steps: list[Step], names: list[list[str]], then: list[Step]
) -> Dropped:
    step, result = steps[rank], None
    attempt = current_rank().attempt(step)
    attempt.start()
    if what == "finished":
        result = attempt.finish(_POLL_TIMEOUT)
    if what == "all_but_future":
        attempt.handles[:] = [future_of(handle) for handle in attempt.handles]
    attempt.drop(names[rank])
    drops_handle = what == "finished" or (what == "handle" and names[rank])
    if drops_handle:
        attempt.handles.clear()
    decoys = decoys_for([sum(plan.sizes) for plan in step.tensors if plan.name in names[rank]])
    if not drops_handle:
        result = attempt.finish(_POLL_TIMEOUT)
    next_result = make(then[rank])
    count_ranks()
    are_intact = all(bool((decoy.cpu() == _PATTERN).all()) for decoy in decoys)
    return Dropped(result, next_result, are_intact)


def future_of(handle: Any) -> Any:
    return handle if hasattr(handle, "then") else call_method(handle, "get_future")


def is_only_read(operand: Operand) -> bool:
    return all(part.source == UNCHANGED for part in operand.segments)


def dropped_names(call: Call, what: str, dropper: int) -> list[list[str]]:
    """By rank. Every rank drops what it does not need any more, and one drops its results too."""
    assert call.plan
    names = []
    for rank, each in enumerate(call.plan.calls):
        if what == "finished" or (rank == dropper and what in ("tensors", "handle")):
            names.append([operand.name for operand in each.operands])
        elif what == "handle":
            names.append([])
        else:
            names.append([operand.name for operand in each.operands if is_only_read(operand)])
    return names


def completed(call: Call, rank: int, result: RankResult, dropped: list[str]) -> RankResult:
    """The result, with right values in place of the tensors that were dropped."""
    assert call.plan
    if result.raised:
        return result
    seen = iter(result.tensors)
    planned = zip(call.steps[rank].tensors, call.plan.expected_states[rank], strict=True)
    return replace(
        result, tensors=[right if plan.name in dropped else next(seen) for plan, right in planned]
    )


def require_right(world: CellWorld, call: Call, results: dict[int, RankResult], what: str) -> None:
    errors = [
        f"rank {r} raised {each.raised.summary}" for r, each in results.items() if each.raised
    ]
    fault = errors[0] if errors else call.fault(results)
    world.expect(not fault, "lifetime.held", f"{what}: {fault}")


def check_dropping(world: CellWorld, cell: Cell) -> None:
    """The root is late, so the others' work is still in flight when they let go."""
    what = cell["what"]
    mode = "future" if what == "all_but_future" else "async"
    for root, length in enumerate(cell.budget.lengths):
        root %= cell.ranks
        traits = {"root": root, "shape": (length,), "guarded": False}
        then = working_call(world, cell, None, **traits, mode=mode, draw=1)
        call = working_call(world, cell, None, **traits, mode="async", late=True)
        names = dropped_names(call, what, dropper=(root + 1) % cell.ranks)
        replies = world.try_run(drop, what, call.steps, names, then.steps)
        results = {rank: each.result for rank, each in replies.values.items() if each.result}
        if what != "finished":
            results = {r: completed(call, r, result, names[r]) for r, result in results.items()}
        listed = ", ".join(dict.fromkeys(f"`{name}`" for each in names for name in each))
        said = f"the caller dropped {listed or 'its handle'} ({length} elements for each peer)"
        require_right(world, call, results, said)
        next_results = {rank: each.next_result for rank, each in replies.values.items()}
        require_right(world, then, next_results, f"{said}, and in the next call")
        damaged = [rank for rank, each in replies.values.items() if not each.are_decoys_intact]
        message = f"{said}, and tensors that were made afterwards changed on {name_ranks(damaged)}"
        world.expect(not damaged, "lifetime.held", message)
        world.conclude(replies, worked=Worked.SAME_CALL)


def destroy_around(rank: int, what: str, steps: list[Step]) -> RankResult:
    context, destroy = current_rank(), dist_fn("destroy_process_group")
    everyone = tuple(range(context.size))
    other, own = context.new_group(everyone), context.new_group(everyone)
    context.use_as_group(everyone, own)
    for group in (other, own, None):
        count_ranks(group)
    attempt = context.attempt(steps[rank])
    attempt.start()
    if what == "group_afterwards":
        for handle in attempt.handles:
            call_method(handle, "wait")
    if what in ("group_afterwards", "own_group_once_started"):
        count_ranks()  # every rank has got this far
    destroy(other if what == "other_group" else own)
    if what != "other_group":
        context.use_as_group(everyone, None)
        attempt.drop(["group"])
    del other, own, group
    if what == "group_afterwards":
        with suppress(Exception):  # the handle outlives its group, which must not be a crash
            for handle in attempt.handles:
                call_method(handle, "done" if hasattr(handle, "then") else "is_completed")
        attempt.handles.clear()
    return attempt.finish(_POLL_TIMEOUT)


def check_destroying(world: CellWorld, cell: Cell) -> None:
    what = cell["what"]
    call = working_call(
        world, cell, tuple(range(cell.ranks)), mode="async", late=True, shape=(70001,)
    )
    world.restart_after_cell()
    said = f"a group was destroyed ({what})"
    if what in ("other_group", "group_afterwards"):
        require_right(world, call, dict(world.each(destroy_around, what, call.steps)), said)
        return
    # torch promises nothing of the work then, so it may also fail or never end.
    outcomes = world.outcomes(
        destroy_around, what, call.steps, timeout=4 * seconds_until_stuck(world)
    )
    for outcome in outcomes:
        refuse_crash(world, outcome, said)
    results = {
        r: each.value for r, each in enumerate(outcomes) if each.value and not each.value.raised
    }
    require_right(world, call, results, said)
