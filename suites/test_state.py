"""What a backend keeps between calls, such as buffers and caches, and errors that are rare."""

from collcheck.testing import COLLECTIVES, Case, Cell, CellWorld, Cycle, cells, collectives

from .helpers.calls import ENTRY_POINTS, callable_on, forms_for, sync_and_async, varied_ops
from .helpers.sequences import (
    MIXED,
    SUCCESSIONS,
    VARIED,
    at_distances,
    each_after_each,
    long_run,
    sequence,
)


@cells("state/reused", collective=COLLECTIVES)
def test_one_tensor_call_after_call(world: CellWorld, cell: Cell) -> None:
    """The same tensors are used for many calls, with new values each time, as in training."""
    name, op = cell["collective"], varied_ops(cell["collective"])
    # With a second root, every rank has a long run on the other side of the call.
    roots = cell.budget.roots if COLLECTIVES[name].rooted else 1
    for shape, calls in (((24,), cell.budget.calls), ((9001,), 4)):
        for root in cell.sample(range(cell.ranks), roots, str(shape)):
            world.check(sequence(cell, calls, shape=shape, reuse=True, root=root, op=op))


@cells(
    "state/renewed",
    where=lambda cell: cell["collective"] not in collectives(grows=False, takes_lists=False),
    collective=ENTRY_POINTS,
)
def test_some_tensors_are_new_and_the_others_are_not(world: CellWorld, cell: Cell) -> None:
    """Some tensors of a call are reused and others are new, which can break a cache by address."""
    renewed = [None, "one_entry", "input", "output", "one_rank"]
    world.check(sequence(cell, renewed=renewed, shape=(24,), root=0, reuse=True))


@cells("state/large", min_ranks=2, collective=ENTRY_POINTS)
def test_a_large_tensor_call_after_call(world: CellWorld, cell: Cell) -> None:
    """Many calls on a tensor as large as a gradient bucket, to find races in pipelined code."""
    run = sequence(cell, long_run(cell), shape=(300_001,), reuse=True)
    world.check_or_stop(run[0], then=run[1:])


@cells("state/agreement", collective=["all_reduce"], op=["SUM"])
def test_ranks_round_alike_call_after_call(world: CellWorld, cell: Cell) -> None:
    """In many sums that round, all ranks get the same bits every time."""
    dtypes = Cycle(["float32", "float32", "float32", "bfloat16", "float16"])
    world.check(sequence(cell, cell.budget.calls, dtype=dtypes, shape=(48,), data="rounding"))


@cells("state/scalar", collective=ENTRY_POINTS)
def test_a_scalar_at_every_step(world: CellWorld, cell: Cell) -> None:
    """Many calls on 0-dim tensors, such as losses and counters."""
    run = sequence(cell, long_run(cell), shape=(), guarded=False)
    world.check_or_stop(cell.cases(shape=())[0], then=run)


@cells("state/turned", collective=ENTRY_POINTS)
def test_the_same_memory_with_other_strides(world: CellWorld, cell: Cell) -> None:
    """A square tensor and its transpose take turns. Only their strides differ."""
    layouts = Cycle(["contiguous", "transposed"])
    world.check(sequence(cell, 3, layout=layouts, shape=(6, 6), root=0, reuse=True))


@cells("state/shrinking", collective=COLLECTIVES)
def test_a_short_call_after_a_long_one(world: CellWorld, cell: Cell) -> None:
    """A short call follows a long one, and gets no old data from the backend's buffers."""
    shapes = [(20001,), (3,), (300,), (299,), (20001,), (1,)]
    world.check(sequence(cell, shape=shapes, dtype=Cycle(["float32", "int32"])))


def has_the_axis(cell: Cell) -> bool:
    collective = COLLECTIVES[cell["collective"]]
    return {"op": collective.reduces, "root": collective.rooted}.get(cell["axis"], True)


@cells(
    "state/successions",
    where=has_the_axis,
    collective=ENTRY_POINTS,
    axis={axis: f"The {axis} changes." for axis in SUCCESSIONS},
)
def test_a_call_inherits_nothing_from_the_last(world: CellWorld, cell: Cell) -> None:
    """Each op, dtype or root directly follows each other one. No call affects the next."""
    axis: str = cell["axis"]
    values = SUCCESSIONS[axis][: cell.ranks if axis == "root" else None]
    traits = {"root": 0, "shape": (12,), axis: each_after_each(values)}
    world.check(sequence(cell, None, **traits), may_refuse=True)


@cells("state/each_after_each")
def test_each_collective_after_each_other(world: CellWorld, cell: Cell) -> None:
    """Each collective directly follows each other one. They share buffers and connections."""
    names = [name for name in callable_on(cell.ranks) if name in ENTRY_POINTS]
    run = sequence(cell, collective=each_after_each(names), op="SUM", shape=(12,))
    world.check(run, may_refuse=True)


@cells("state/mixed")
def test_a_long_mixed_sequence(world: CellWorld, cell: Cell) -> None:
    """The collective, dtype, op, shape and root change from call to call."""
    names = cell.sample(callable_on(cell.ranks), cell.budget.calls)
    world.check(sequence(cell, None, collective=names, **MIXED), may_refuse=True)


@cells("state/varied", min_ranks=2, collective=ENTRY_POINTS)
def test_a_long_run_of_changing_calls(world: CellWorld, cell: Cell) -> None:
    """Many calls with changing sizes, dtypes and modes. Sometimes the root is up to 50 ms late."""
    modes = Cycle(sync_and_async(cell["collective"]))
    run = sequence(cell, long_run(cell), mode=modes, **VARIED)
    world.check_or_stop(cell.cases()[0])
    world.check(run, may_refuse=True)


@cells("state/counters", min_ranks=2, collective=ENTRY_POINTS)
def test_short_calls_far_apart(world: CellWorld, cell: Cell) -> None:
    """Two short calls are separated by many long ones, so that a sequence number may wrap."""
    shapes = at_distances((3,), (cell.budget.length,), cell.budget.distances)
    world.check_or_stop(cell.cases()[0], then=sequence(cell, shape=shapes, root=0, reuse=True))


@cells("state/after_refusal", collective=ENTRY_POINTS)
def test_the_group_still_works_after_a_refusal(world: CellWorld, cell: Cell) -> None:
    """After a call that most backends refuse, the next calls still work."""
    provocations = [
        Case("all_reduce", "float32", "BAND"),
        Case("reduce", "complex64", "MAX"),
        Case("all_reduce", "uint16", "PRODUCT"),
    ]
    for draw, provocation in enumerate(provocations):
        world.check([provocation], may_refuse=True)
        world.check(cell.cases(shape=[(7,), (300,)], draw=draw))


@cells("state/teardown")
def test_a_world_ends_cleanly_after_every_kind_of_call(world: CellWorld, cell: Cell) -> None:
    """After every kind of call, the ranks destroy the process group and exit cleanly."""
    # Most worlds are killed, so no other cell sees what a call leaves for the teardown.
    cases = [
        case
        for name in COLLECTIVES
        for case in cell.cases(
            collective=name, form=["plain", *forms_for(world, name)], mode=sync_and_async(name)
        )
    ]
    # A refusal can cost the world, so the calls that pass are made once more, in one world.
    passed = [each.plan.case for each in world.judged(cases, True) if each.breaches == []]
    world.check(passed)
    world.shutdown()


def do_nothing(rank: int) -> None:
    pass


@cells("state/unused")
def test_a_world_that_made_no_call_ends_cleanly(world: CellWorld, cell: Cell) -> None:
    """A world that made no call ends cleanly. Many backends connect only at the first call."""
    world.restart()
    world.run_or_stop(do_nothing)
    world.shutdown()
    world.count_pass()
