"""What is checked of each object collective, and of a user's helper."""

from collections.abc import Callable
from functools import partial

from hypothesis import strategies as st

from collcheck.testing import Cell, CellWorld, Unpicklable, free_memory, name_ranks

from ...helpers.search import Search
from ...helpers.subgroups import distinct_groups, interleaved
from . import judge, payloads
from .exchange import HELPER, PADDED, ROOTED, Exchange
from .ranks import picklable_dtypes

_PAST_INT32 = (1 << 31) + 5
# How many copies of the largest payload two gloo ranks hold at their peak, measured and rounded up.
_COPIES_FOR_ALL, _COPIES_FOR_A_ROOT = 10.5, 7


def search_in(world: CellWorld) -> Search[Exchange]:
    return Search(world, partial(judge.fault_of, world), judge.shown)


def roots(cell: Cell, collective: str) -> list[int]:
    return cell.sample(range(cell.ranks), min(cell.ranks, 8)) if collective in ROOTED else [0]


def values(world: CellWorld, cell: Cell, collective: str) -> None:
    """Python values of many types arrive with the same value and type, in rank order."""
    ranks = range(cell.ranks)
    search_in(world).each([Exchange(collective, [ranks], root) for root in roots(cell, collective)])
    drawn = st.builds(
        lambda each, root: Exchange(collective, [[each[rank % 8] for rank in ranks]], root),
        st.tuples(*[payloads.VALUES] * min(cell.ranks, 8)),
        st.sampled_from(ranks),
    )
    search_in(world).draw(cell, drawn)
    rounds = [*zip(*map(payloads.one_of_each_kind, ranks), strict=True)]
    rounds += [(empty,) * cell.ranks for empty in list[object]([[], None, b"", "", (), {}])]
    turns = cell.shuffled_cycle(ranks)
    search_in(world).each([Exchange(collective, [each], next(turns)) for each in rounds])


def tensors(world: CellWorld, cell: Cell, collective: str) -> None:
    """The objects contain tensors of every dtype."""
    dtypes = world.run_or_stop(picklable_dtypes)[0]

    def exchange(names: list[str]) -> Exchange:
        each = [payloads.tensors(names, rank, world.settings.seed) for rank in range(cell.ranks)]
        return Exchange(collective, [each], roots(cell, collective)[0])

    search = search_in(world)
    with search.reporting():
        if search.fails(exchange(dtypes)):
            any(search.fails(exchange([dtype])) for dtype in dtypes)


def padding(world: CellWorld, cell: Cell, collective: str) -> None:
    """The objects have different lengths. No padding reaches the caller, and nothing is cut."""
    turns, tails = cell.shuffled_cycle(range(cell.ranks)), cell.shuffled_cycle([0, 1, 7])

    def exchange(run: list[list[int]], zeros: int, root: int) -> Exchange:
        return Exchange(collective, [payloads.blobs(lengths, zeros) for lengths in run], root)

    def fails(run: list[list[int]], zeros: int, root: int) -> bool:
        return search.fails(exchange(run, zeros, root))

    search = search_in(world)
    with search.reporting():
        for run in payloads.ladder(cell, is_pickled=collective != PADDED):
            zeros, root = next(tails), next(turns)
            if fails(run, zeros, root):
                zeros = 0 if zeros and fails(run, 0, root) else zeros
                shorten(run, partial(fails, zeros=zeros, root=root))
                break
    lengths = st.lists(st.integers(0, 3000), min_size=cell.ranks, max_size=cell.ranks)
    runs = st.lists(lengths, min_size=1, max_size=2)
    drawn = st.builds(exchange, runs, st.integers(0, 9), st.integers(0, cell.ranks - 1))
    search_in(world).draw(cell, drawn)


def shorten(run: list[list[int]], fails: Callable[[list[list[int]]], bool]) -> None:
    """Hypothesis shrinks only what it drew, so a listed run is cut down by bisection."""
    if len(run) > 1:
        run = next(([lengths] for lengths in run if fails([lengths])), run)
    for lengths in run:
        for rank, failing in enumerate(lengths):
            passing, lengths[rank] = -1, 0
            while passing + 1 < failing:
                passing, failing = (
                    (passing, lengths[rank]) if fails(run) else (lengths[rank], failing)
                )
                lengths[rank] = (passing + failing) // 2
            lengths[rank] = failing


def groups(world: CellWorld, cell: Cell, collective: str, by_group_rank: bool = False) -> None:
    """The call is made in overlapping and in disjoint sub-groups, from every root."""
    if collective == HELPER and not judge.helper_takes_group(world):
        world.skip("unsupported", "the helper has no parameter named `group`")
    each = [f"of rank {rank}" + "." * (rank * 7 % 5) for rank in range(cell.ranks)]
    exchanges = [
        Exchange(collective, [each], root, members, by_group_rank)
        for members in (distinct_groups(cell.ranks), interleaved(cell.ranks))
        for root in range(min(max(map(len, members)), 8) if collective in ROOTED else 1)
    ]
    search_in(world).each(exchanges)


def group_ranks(world: CellWorld, cell: Cell, collective: str) -> None:
    """As `groups`, and the root is given by `group_src` or `group_dst`."""
    groups(world, cell, collective, by_group_rank=True)


def unpicklable(world: CellWorld, cell: Cell, collective: str) -> None:
    """One rank's object cannot be pickled. That rank raises; what the others do is reported."""
    search_in(world).each([Exchange(collective, [range(cell.ranks)])])
    culprit = cell.ranks - 1
    each = [*range(culprit), Unpicklable]
    replies = judge.run(world, Exchange(collective, [each], root=culprit))
    world.restart()
    if replies.loss:
        world.conclude(replies)
    raised = replies.raised.get(culprit)
    message = f"rank {culprit} passed an object that cannot be pickled, and did not raise"
    world.expect(raised, "object.unpicklable", message)
    if raised:
        others = range(culprit)
        fates = [
            "raise" if r in replies.raised else "return" if r in replies.values else "wait"
            for r in others
        ]
        # The culprit is the root, so only in gather_object is no peer owed its object.
        unserved = (
            [] if collective == "gather_object" else [r for r in others if r in replies.values]
        )
        message = f"{name_ranks(unserved)} returned, although rank {culprit} sent no object"
        world.expect(not unserved, "object.intact", message)
        detail = f"{name_ranks(others)}: {', '.join(fates)}"
        world.report_behaviour("unpicklable_others", fates, detail, collective)


def huge(world: CellWorld, cell: Cell, collective: str) -> None:
    """One object has more than 2^31 bytes."""
    needed = _PAST_INT32 * (_COPIES_FOR_A_ROOT if collective in ROOTED else _COPIES_FOR_ALL)
    if needed > free_memory():
        world.skip("not_run", f"too little memory: needs {needed / 2**30:.1f} GiB")
    each = payloads.blobs([3] * (cell.ranks - 1) + [_PAST_INT32])
    search_in(world).each([Exchange(collective, [each])], timeout_scale=10 * cell.ranks)
    world.restart_after_cell()  # to give the memory back


ASPECTS: dict[str, Callable[[CellWorld, Cell, str], None]] = {
    "values": values,
    "tensors": tensors,
    "padding": padding,
    "groups": groups,
    "group_ranks": group_ranks,
    "unpicklable": unpicklable,
    "huge": huge,
}


def has_the_aspect(cell: Cell) -> bool:
    if cell.ranks == 1:
        return cell["collective"] != "send_object_list" and cell["of"] in ("values", "padding")
    return cell["of"] != "group_ranks" or cell["collective"] in ROOTED
