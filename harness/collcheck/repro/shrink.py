"""Shrinking a sequence of calls: fewer ranks, plainer calls, smaller shapes and simpler values."""

import math
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from collcheck.engine.replay import is_stall
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.specials import SPECIALS
from collcheck.repro.call_sequence import CallSequence, Replayer
from collcheck.spec.cases import Case, Shape
from collcheck.spec.collectives import calls_of
from collcheck.spec.dtypes import DTYPES, Array

_PLAINEST = Case("")
_TRAITS = ("group", "addressing", "mode", "late", "reuse", "form", "layout", "fill", "data")
_DRAWS = 24
_PERIOD = 7  # a long tensor repeats this many values; a prime, like the suites' own period


def shrunk(replayer: Replayer, sequence: CallSequence) -> CallSequence:
    """Each step keeps the first of its candidates that still fails."""

    def step(
        candidates: Callable[[CallSequence], Iterator[CallSequence]], draws: bool = True
    ) -> bool:
        nonlocal sequence
        for candidate in dict.fromkeys(filter(None, map(replayer.fitted, candidates(sequence)))):
            if (
                candidate != sequence
                and replayer.has_time
                and (kept := _kept(replayer, candidate, draws))
            ):
                sequence = kept
                return True
        return False

    # A short run off the end of a tensor may end one process, and go unnoticed in the next.
    last = sequence.cases[-1]
    keeps_size = last.layout == "expanded" and not last.guarded
    if not keeps_size:
        step(_smallest_shapes)  # first, so that the other steps are cheap
    while step(_plainer):
        pass
    step(_fewer_ranks)
    if replayer.breach.outcome == "wrong":
        step(_one_side)
    if not keeps_size and not step(_smallest_shapes) and not is_stall(replayer.breach):
        sequence = _bisected(replayer, sequence)
    step(lambda sequence: _simpler_values(replayer, sequence), draws=False)
    return sequence


def _kept(replayer: Replayer, candidate: CallSequence, draws: bool) -> CallSequence | None:
    """A changed case has other data. Few values may trigger the failure, so draw several times."""
    if replayer.fails_reliably(candidate):
        return candidate
    (case, *others), is_simple = candidate.cases, candidate.rounds == 1
    if (
        not draws
        or others
        or not is_simple
        or is_stall(replayer.breach)
        or math.prod(case.shape) > 64
    ):
        return None
    redrawn = tuple(msgspec.structs.replace(case, draw=draw) for draw in range(_DRAWS))
    failure = replayer.failure(candidate._replace(cases=redrawn))
    lucky = failure and failure[0].case and candidate._replace(cases=(failure[0].case,))
    return lucky if lucky and replayer.fails_reliably(lucky) else None


def _plainer(sequence: CallSequence) -> Iterator[CallSequence]:
    case = sequence.cases[-1]
    for trait in _TRAITS:
        if case.values is None or trait not in ("data", "group"):  # literal inputs fix these
            yield sequence.changed(**{trait: getattr(_PLAINEST, trait)})
    # Without guards, a backend that ignores an expansion would write all over the process.
    if all(each.layout != "expanded" for each in sequence.cases):
        yield sequence.changed(guarded=False)
    yield sequence.changed(tensor_factor=False)
    yield sequence.changed(renewed=None)
    yield sequence.changed(root=0)


def _one_side(sequence: CallSequence) -> Iterator[CallSequence]:
    """Where a call has inputs and outputs, the layout may matter on only one of them."""
    case = sequence.cases[-1]
    has_both = any(len(call.operands) > 1 for call in calls_of(case, sequence.ranks))
    if has_both and case.layout != "contiguous" and case.side in ("all", "one_rank"):
        yield from (sequence.changed(side=side) for side in ("input", "output"))


def _fewer_ranks(sequence: CallSequence) -> Iterator[CallSequence]:
    """Down to two: a world of one communicates nothing."""
    for ranks in range(2, min(sequence.ranks, 9)):
        cases = []
        for case in sequence.cases:
            group = case.group and tuple(rank for rank in case.group if rank < ranks)
            members = len(group or range(ranks))
            changes = {"root": min(case.root, members - 1), "group": group or None}
            values = case.values and case.values[:members]
            cases.append(msgspec.structs.replace(case, **changes, values=values))
        if all(len(case.members(ranks)) > 1 for case in cases):
            yield sequence._replace(ranks=ranks, cases=tuple(cases))


def _smallest_shapes(sequence: CallSequence) -> Iterator[CallSequence]:
    case = sequence.cases[-1]
    shapes: list[Shape] = [(2,), (3,), (5,), (_PERIOD,)]
    if case.layout == "channels_last":
        shapes = [(1, 2, 1, 2), (1, 2, 2, 2)]
    elif case.layout in ("columns", "transposed", "expanded"):
        shapes = [(1, 2), (2, 2), (2, 3), (3, 3)]
    smaller = [shape for shape in shapes if math.prod(shape) < math.prod(case.shape)]
    yield from (sequence.changed(shape=shape) for shape in smaller)
    if len(sequence.cases) > 1:  # a long call before a short one may be the trigger
        for shape in smaller:
            last = msgspec.structs.replace(case, shape=shape)
            yield sequence._replace(cases=(*sequence.cases[:-1], last))


def _bisected(replayer: Replayer, sequence: CallSequence) -> CallSequence:
    """Where size is the trigger, a length of the longest side at which one less passes."""
    shape = sequence.cases[-1].shape
    if math.prod(shape) <= _PERIOD or any(case.shape != shape for case in sequence.cases):
        return sequence
    side = shape.index(max(shape))
    passes, fails = 1, shape[side]
    while fails - passes > 1 and replayer.has_time:
        middle = (passes + fails) // 2
        shorter = sequence.changed(shape=(*shape[:side], middle, *shape[side + 1 :]))
        if (candidate := replayer.fitted(shorter)) and replayer.fails_reliably(candidate):
            sequence, fails = candidate, middle
        else:
            passes = middle
    return sequence


def _simpler_values(replayer: Replayer, sequence: CallSequence) -> Iterator[CallSequence]:
    """Small whole numbers; failing that, a few of the drawn values, repeated."""
    plans = [CasePlan(case, sequence.ranks, replayer.settings.seed, {}) for case in sequence.cases]

    def holding(inputs: list[Array | None], data: str | None = None) -> Iterator[CallSequence]:
        cases = [
            msgspec.structs.replace(
                case, values=tuple(row.tobytes() for row in rows), data=data or case.data
            )
            for case, rows in zip(sequence.cases, inputs, strict=True)
            if rows is not None
        ]
        if len(cases) == len(inputs):
            yield sequence._replace(cases=tuple(cases))

    for spacing in (10, 1):
        counted = [_counting(plan, spacing, turn) for turn, plan in enumerate(plans)]
        yield from holding(counted, "exact")
    # Literal inputs are judged without the tolerance that special values get in a reduction.
    if any(plan.case.op and plan.case.data in SPECIALS for plan in plans):
        return
    if max(math.prod(case.shape) for case in sequence.cases) > _PERIOD:
        for period in (_PERIOD, 31):
            yield from holding([t.pool.inputs[:, t.start(0) :][:, :period] for t in plans])


def _counting(plan: CasePlan, spacing: int, turn: int) -> Array | None:
    """1, 2, 3 on the first rank, 11, 12, 13 on the next; None unless exact in every order."""
    case, members, dtype = plan.case, len(plan.members), DTYPES[plan.case.dtype]
    values = 1 + (np.arange(_PERIOD) + turn) % _PERIOD + spacing * np.arange(members)[:, None]
    if case.op == "AVG":
        values *= members
    growth = np.prod if case.op == "PRODUCT" else np.sum
    largest = growth(values.astype(float), axis=0).max() * max(abs(case.factor), 1)
    is_power_of_two = math.frexp(abs(case.factor))[0] == 0.5
    if dtype.kind == "bool" or not is_power_of_two:
        return None
    limit = 1 << dtype.precision if dtype.is_inexact else dtype.limits.max
    if dtype.kind == "complex" and case.op != "PRODUCT":
        return np.asarray((values + 1j * values[:, ::-1]).astype(dtype.numpy))
    return values.astype(dtype.numpy) if largest <= limit else None
