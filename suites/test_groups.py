"""Sub-groups: only members take part, the right rank is the root, and groups can be destroyed."""

from collcheck.testing import (
    COLLECTIVES,
    POINT_TO_POINT,
    REDUCING,
    Case,
    Cell,
    CellWorld,
    Cycle,
    Members,
    cells,
    collectives,
    current_rank,
)

from .helpers.calls import ENTRY_POINTS, SMALL_SHAPES, sync_and_async, varied_ops
from .helpers.sequences import long_run, sequence
from .helpers.subgroups import KINDS, distinct_groups, group_of, interleaved
from .workloads.barriers import check_barrier
from .workloads.group_creation import (
    LONG,
    check_maker,
    check_new_groups,
    destroy_unused,
    reduce_once_and_destroy,
)


def from_every_root(cell: Cell, members: Members, **choices: object) -> list[Case]:
    name = cell["collective"]
    if len(members) == 1 and name in POINT_TO_POINT:
        return []
    rooted = COLLECTIVES[name].rooted
    roots = cell.sample(range(len(members)), min(len(members), 8)) if rooted else [0]
    return cell.cases(**{"group": members, "root": roots, "shape": Cycle(SMALL_SHAPES), **choices})


def has_messages(cell: Cell) -> bool:
    """Point-to-point calls need a group of two."""
    largest = len(group_of(cell["kind"] or "contiguous", cell.ranks))
    return largest > 1 or cell["collective"] not in POINT_TO_POINT


def is_distinct(cell: Cell) -> bool:
    """Where a small world makes two kinds the same group, the last stands for both."""
    members = group_of(cell["kind"], cell.ranks)
    alike = [kind for kind in KINDS if group_of(kind, cell.ranks) == members]
    return cell["kind"] == alike[-1] and has_messages(cell)


@cells("groups", where=is_distinct, kind=KINDS, collective=COLLECTIVES)
def test_a_collective_in_a_group(world: CellWorld, cell: Cell) -> None:
    """Members get the group's result, and the other ranks' tensors are untouched."""
    name, members = cell["collective"], group_of(cell["kind"], cell.ranks)
    cases = from_every_root(
        cell,
        members,
        draw=range(cell.budget.draws),
        dtype=Cycle(["float32", "int32"]),
        op=varied_ops(name),
        mode=Cycle(sync_and_async(name)),
    )
    world.check(cases)


@cells("groups/average", min_ranks=2, collective=REDUCING, op=["AVG"])
def test_avg_divides_by_the_size_of_the_group(world: CellWorld, cell: Cell) -> None:
    """AVG divides by the size of the group, and not by the size of the world."""
    groups = distinct_groups(cell.ranks)
    world.check(case for members in groups for case in from_every_root(cell, members))


@cells("groups/alternating", min_ranks=3, collective=ENTRY_POINTS, op=[None, "SUM", "AVG"])
def test_the_same_call_in_one_group_after_another(world: CellWorld, cell: Cell) -> None:
    """The same call is made in one group after another. Nothing cached for one affects the next."""
    groups = [group_of(kind, cell.ranks) for kind in ("without_rank_0", "contiguous")]
    world.check(sequence(cell, group=[None, *groups, None], root=0, shape=(24,)))


@cells("groups/unsorted", min_ranks=2, collective=ENTRY_POINTS)
def test_members_in_the_callers_order(world: CellWorld, cell: Cell) -> None:
    """With `sort_ranks=False`, a rank's place in the list is its rank in the group."""
    world.check(from_every_root(cell, (*range(1, cell.ranks), 0)))


@cells(
    "groups/group_ranks",
    min_ranks=2,
    where=has_messages,
    collective=collectives(rooted=True, functional=False),
)
def test_roots_named_by_their_group_rank(world: CellWorld, cell: Cell) -> None:
    """`group_src` and `group_dst` count within the group."""
    groups = distinct_groups(cell.ranks)
    world.check(case for each in groups for case in from_every_root(cell, each, addressing="group"))


@cells("groups/reused", min_ranks=3, collective=ENTRY_POINTS)
def test_one_tensor_call_after_call_in_a_group(world: CellWorld, cell: Cell) -> None:
    """The same tensors are used for several calls in a sub-group, with new values each time."""
    members = group_of("without_rank_0", cell.ranks)
    world.check(sequence(cell, 3, group=members, root=0, reuse=True))


@cells("groups/long", collective=ENTRY_POINTS)
def test_a_thousand_calls_in_one_group(world: CellWorld, cell: Cell) -> None:
    """Hundreds of calls in one group, to find rare errors that happen only in a `new_group`."""
    everyone, op = tuple(range(cell.ranks)), varied_ops(cell["collective"])
    # A root that only sends is never held up, so its data would always be there before it is due.
    late = COLLECTIVES[cell["collective"]].root_only_sends
    run = sequence(cell, long_run(cell), group=everyone, shape=(6,), op=op, reuse=True, late=late)
    world.check_or_stop(cell.cases(group=everyone)[0], then=run)


@cells("groups/forms", min_ranks=3, collective=COLLECTIVES, form=["uneven", "any_source", "fan_in"])
def test_sizes_and_senders_in_a_group(world: CellWorld, cell: Cell) -> None:
    """Splits are indexed by group rank, and a `recv` from any source returns a global rank."""
    world.check(from_every_root(cell, group_of("without_rank_0", cell.ranks), shape=(5,)))


@cells(
    "groups/together",
    min_ranks=2,
    kind={
        "disjoint": "One group has the even ranks, and one has the odd ranks.",
        "overlapping": "The groups share ranks, and the whole world makes calls too.",
    },
    collective=ENTRY_POINTS,
)
def test_groups_at_work_at_the_same_time(world: CellWorld, cell: Cell) -> None:
    """Each rank starts calls in all its groups before it waits for any of them.

    torch forbids this on some backends. If the target says so, overlapping groups take turns.
    """
    is_disjoint = cell["kind"] == "disjoint"
    groups = interleaved(cell.ranks) if is_disjoint else [*distinct_groups(cell.ranks), None]
    # A call that one group refuses would leave the others' waiting.
    world.check(case for members in groups for case in cell.cases(group=members, mode="async"))
    if world.has_outcome("unsupported") or world.has_outcome("error"):
        return
    takes_turns = not is_disjoint and world.target.options.get("groups") == "one_at_a_time"
    for draw in range(cell.budget.rounds):
        # One shape for all, so that data that strays into another group fits there.
        shape = cell.sample(SMALL_SHAPES, salt=str(draw))
        for together in [[members] for members in groups] if takes_turns else [groups]:
            world.check(
                case
                for members in together * 2
                for case in cell.cases(group=members, mode="in_flight", shape=shape, draw=draw)
            )


@cells("groups/first", min_ranks=3, collective=ENTRY_POINTS)
def test_any_call_may_be_the_first(world: CellWorld, cell: Cell) -> None:
    """Any collective can be the first call of a world or a group, where many backends connect."""
    world.restart()
    groups = [None, group_of("without_rank_0", cell.ranks)]
    world.check(case for members in groups for case in cell.cases(group=members, root=1))
    if COLLECTIVES[cell["collective"]].point_to_point and cell["collective"] != "batch_isend_irecv":
        # Only two members take part. For a batch, torch leaves that undefined.
        world.check(cell.cases(group=tuple(range(cell.ranks)), form="ordered", root=1))


def make(rank: int, members: Members) -> None:
    current_rank().group(members)


@cells("groups/barrier", min_ranks=3, collective=["barrier"], mode=["sync", "async", "poll"])
def test_a_barrier_waits_for_its_members_alone(world: CellWorld, cell: Cell) -> None:
    """A barrier in a sub-group waits for all its members, and for no other rank."""
    members = group_of("without_rank_0", cell.ranks)
    if cell.budget.is_first_call:
        world.restart()
        world.restart_after_cell()  # with no tensor to go by, NCCL guesses the group's devices
    world.run_or_stop(make, members)
    for held in (None, cell.sample(members)[0]):
        check_barrier(world, "barrier", cell["mode"], members, held)


@cells("groups/translation")
def test_ranks_translate_both_ways(world: CellWorld, cell: Cell) -> None:
    """A group has the right members, and translates between group ranks and global ranks."""
    check_new_groups(world, [*distinct_groups(cell.ranks), tuple(range(cell.ranks))], False)


@cells("groups/destroyed")
def test_groups_made_and_destroyed_many_times(world: CellWorld, cell: Cell) -> None:
    """Groups are made and destroyed many times. New groups and the world still work."""
    kinds = [*distinct_groups(cell.ranks), tuple(range(cell.ranks))]
    long_call = cell.cases(collective="all_reduce", shape=(LONG,))
    world.restart_after_cell()
    world.check(long_call)
    check_new_groups(world, kinds, destroys=False)  # each later group has a living twin
    for salt in range(cell.budget.rounds):
        check_new_groups(world, cell.sample(kinds, 12, str(salt)), destroys=True)
    world.run_or_stop(reduce_once_and_destroy, kinds[0])
    world.run_or_stop(destroy_unused, kinds[-2:])
    world.check(cell.cases(collective="all_reduce") + long_call)
    if cell.budget.exits:
        world.shutdown()


@cells(
    "groups/made_by",
    min_ranks=2,
    maker={
        "new_subgroups": "`dist.new_subgroups`.",
        "split_group": "`dist.split_group`.",
        "DeviceMesh": "The rows and columns of a 2-D `init_device_mesh`.",
    },
)
def test_other_ways_to_make_groups(world: CellWorld, cell: Cell) -> None:
    """Groups that are not made by `new_group` have the documented members, and work."""
    world.restart_after_cell()  # these groups would stay for the rest of the run
    check_maker(world, cell)
