"""What a failing case left behind, and whether a prediction reproduces it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.evidence import Mismatch
from collcheck.oracle.judge import mismatches_of
from collcheck.oracle.pools import same_bits
from collcheck.oracle.reference import widened
from collcheck.oracle.rle import runs
from collcheck.oracle.specials import SPECIALS
from collcheck.spec.calls import REDUCED, UNCHANGED, UNSPECIFIED, Segment
from collcheck.spec.dtypes import Array
from collcheck.spec.outcomes import CauseKind
from collcheck.spec.records import RankResult

Label = TypeVar("Label")
_MOST_SEGMENTS = 64
_MOST_ROWS = 128
_BITS_OF_A_LOSSY_FIT = 3  # an element has to be near a prediction, and not equal to it
_SELECTING_OPS = ("MIN", "MAX", "BAND", "BOR")  # each value or bit of the result is some rank's own


class Explanation(NamedTuple):
    kind: CauseKind
    sentence: str


@dataclass
class WrongSegment:
    """A segment with wrong elements. Of a long one, it leaves out rows that only repeat."""

    rank: int
    operand: int
    number: int
    name: str
    segment: Segment
    positions: Array
    actual: Array
    wrong: Array

    @property
    def stretch(self) -> slice:
        """From the first wrong element to the last."""
        found = np.flatnonzero(self.wrong)
        return slice(int(found[0]), int(found[-1]) + 1)


# The blocks that a segment would repeat. Each element may come from any: orders differ by position.
Prediction = Callable[[WrongSegment], Iterable[Array]]


class FailedCall:
    def __init__(
        self, plan: CasePlan, records: Sequence[RankResult], earlier: Iterable[CasePlan]
    ) -> None:
        self.plan, self.records, self.earlier = plan, records, earlier
        found = [m for rank, r in enumerate(records) for _, m in mismatches_of(plan, rank, r)]
        self.wrong_segments = [
            _wrong_segment(plan, mismatch) for mismatch in found[:_MOST_SEGMENTS]
        ]
        self.results = [
            s for s in self.wrong_segments if s.segment.source not in (UNCHANGED, UNSPECIFIED)
        ]
        origins = {(mismatch.segment(plan).source, mismatch.rank) for mismatch in found}
        # Of every wrong result, also beyond those that are kept: its source, and who holds it.
        self.deliveries = {each for each in origins if each[0] not in (UNCHANGED, UNSPECIFIED)}
        self.are_reduced = all(s.segment.source == REDUCED for s in self.results)

    def inputs(self, wrong: WrongSegment) -> Array:
        """Each member's data for the segment's slot."""
        return self.plan.pool.inputs[:, self.plan.window(wrong.segment)]

    def before(self, rank: int, wrong: WrongSegment) -> Array:
        """What a rank held in the segment's place before the call."""
        block = self.plan.steps[rank].tensors[wrong.operand].blocks[wrong.number]
        return np.frombuffer(block, self.plan.dtype.numpy)

    def alike(self, actual: Array, predicted: Array) -> Array:
        """The same bits; in a reduction, a NaN's payload and a zero's sign hang on the order."""
        same, pool = same_bits(actual, predicted), self.plan.pool
        if self.plan.case.lossy:
            return same | self._is_near(actual, predicted)
        if not pool.choices or pool.signed_zero or same.all():
            return same
        left, right = widened(actual, pool.dtype), widened(predicted, pool.dtype)
        equal = (left == right) | (np.isnan(left) & np.isnan(right))
        return np.asarray(equal.reshape(len(actual), -1).all(axis=1))

    def _is_near(self, actual: Array, predicted: Array) -> Array:
        """Within the declared error and a rounding for each member, since no bits are promised."""
        plan = self.plan
        distance = np.abs(widened(actual, plan.dtype) - widened(predicted, plan.dtype))
        rounding = len(plan.members) * plan.magnitude * 2.0**-plan.dtype.precision
        is_near = distance <= plan.allowed_loss + rounding
        return np.asarray(is_near.reshape(len(actual), -1).all(axis=1))

    def matches(self, wrong: WrongSegment, blocks: Iterable[Array]) -> Array:
        found = np.zeros(len(wrong.actual), bool)
        for block in blocks:
            if len(block):
                predicted = block[wrong.positions % len(block)]
                found |= self.alike(wrong.actual, predicted)
        return found

    def reproduces(self, wrong: WrongSegment, predict: Prediction, whole: bool = False) -> bool:
        """Paths chosen by size corrupt only a stretch of a segment, so that is the default."""
        found = self.matches(wrong, predict(wrong))
        return bool(found.all() if whole else found[wrong.stretch].all())

    def common(self, variants: Mapping[Label, Prediction], whole: bool = False) -> list[Label]:
        """The variants that reproduce every wrong result."""
        return [
            label
            for label, predict in variants.items()
            if all(self.reproduces(wrong, predict, whole) for wrong in self.results)
        ]

    def each(self, variants: Mapping[Label, Prediction]) -> list[Label]:
        """For each wrong result a variant that reproduces it; none unless all have one."""
        labels: list[Label] = []
        for wrong in self.results:
            likeliest_first = dict.fromkeys([*labels[-1:], *variants])
            fitting = (v for v in likeliest_first if self.reproduces(wrong, variants[v]))
            if (label := next(fitting, None)) is None:
                return []
            labels.append(label)
        return labels

    def weight(self) -> int:
        """About how many bits a prediction must get right, and so how little a fit owes to luck."""
        case, dtype = self.plan.case, self.plan.dtype
        slots = {s.segment.slot: s.actual[s.wrong][:256] for s in self.wrong_segments}
        wrong = np.concatenate([np.empty(0, dtype.numpy), *slots.values()])
        if case.lossy:
            return len(wrong) * _BITS_OF_A_LOSSY_FIT
        if dtype.kind == "bool" or case.op in _SELECTING_OPS or case.data in SPECIALS:
            return len(wrong)  # there are only a few values to choose from
        values = widened(wrong, dtype) if dtype.is_inexact else wrong
        ordinary = np.unique(values[np.isfinite(values) & (values != 0)])
        return len(wrong) + len(ordinary) * min(8 * dtype.real.size, 16)


def _wrong_segment(plan: CasePlan, mismatch: Mismatch) -> WrongSegment:
    dtype, segment = plan.dtype, mismatch.segment(plan)
    rows = []
    for begin, end, row in runs(mismatch.packed, segment.size * dtype.size):
        for start in sorted({begin, end - 1 - (end - begin - 1) % len(row)}):
            actual = np.frombuffer(row[: end - start], dtype.numpy)
            positions = start // dtype.size + np.arange(len(actual))
            rows.append((positions, actual, ~mismatch.accepts(plan, actual)))
    if len(rows) > _MOST_ROWS:
        rows = [rows[0], *[row for row in rows[1:-1] if row[2].any()][:_MOST_ROWS], rows[-1]]
    name = plan.calls[mismatch.rank].operands[mismatch.operand].name
    place = (mismatch.rank, mismatch.operand, mismatch.number)
    return WrongSegment(*place, name, segment, *map(np.concatenate, zip(*rows, strict=True)))
