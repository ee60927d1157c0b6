"""What a failing case left behind, and whether a prediction reproduces it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from collcheck.oracle.evidence import Mismatch
from collcheck.oracle.images import runs
from collcheck.oracle.judge import mismatches_of
from collcheck.oracle.pools import same_bits
from collcheck.oracle.reference import widened
from collcheck.oracle.specials import SPECIALS
from collcheck.oracle.trial import Trial
from collcheck.spec.calls import KEPT, REDUCED, UNSPECIFIED, Piece
from collcheck.spec.dtypes import Array
from collcheck.spec.outcomes import CauseKind
from collcheck.spec.records import Record

Label = TypeVar("Label")
_MOST_SIGHTINGS = 64
_MOST_ROWS = 128


class Fit(NamedTuple):
    kind: CauseKind
    sentence: str


@dataclass
class Sighting:
    """A piece with wrong elements. Of a long one, it leaves out rows that only repeat."""

    rank: int
    operand: int
    number: int
    name: str
    piece: Piece
    positions: Array
    actual: Array
    wrong: Array

    @property
    def stretch(self) -> slice:
        """From the first wrong element to the last."""
        found = np.flatnonzero(self.wrong)
        return slice(int(found[0]), int(found[-1]) + 1)


# The blocks that a piece would repeat. Each element may come from any: orders differ by position.
Prediction = Callable[[Sighting], Iterable[Array]]


class Scene:
    def __init__(self, trial: Trial, records: Sequence[Record], earlier: Iterable[Trial]) -> None:
        self.trial, self.records, self.earlier = trial, records, earlier
        found = [m for rank, r in enumerate(records) for _, m in mismatches_of(trial, rank, r)]
        self.sightings = [_sighting(trial, mismatch) for mismatch in found[:_MOST_SIGHTINGS]]
        self.results = [s for s in self.sightings if s.piece.origin not in (KEPT, UNSPECIFIED)]
        self.are_reduced = all(s.piece.origin == REDUCED for s in self.results)

    def inputs(self, sighting: Sighting) -> Array:
        """Each member's data for the piece's slot."""
        return self.trial.pool.inputs[:, self.trial.window(sighting.piece)]

    def before(self, rank: int, sighting: Sighting) -> Array:
        """What a rank held in the sighting's place before the call."""
        block = self.trial.steps[rank].tensors[sighting.operand].blocks[sighting.number]
        return np.frombuffer(block, self.trial.dtype.numpy)

    def alike(self, actual: Array, predicted: Array) -> Array:
        """The same bits; in a reduction, a NaN's payload and a zero's sign hang on the order."""
        same, pool = same_bits(actual, predicted), self.trial.pool
        if not pool.choices or pool.signed_zero or same.all():
            return same
        left, right = widened(actual, pool.dtype), widened(predicted, pool.dtype)
        equal = (left == right) | (np.isnan(left) & np.isnan(right))
        return np.asarray(equal.reshape(len(actual), -1).all(axis=1))

    def matches(self, sighting: Sighting, blocks: Iterable[Array]) -> Array:
        found = np.zeros(len(sighting.actual), bool)
        for block in blocks:
            if len(block):
                predicted = block[sighting.positions % len(block)]
                found |= self.alike(sighting.actual, predicted)
        return found

    def reproduces(self, sighting: Sighting, predict: Prediction, whole: bool = False) -> bool:
        """Paths chosen by size spoil only a stretch of a piece, so by default that is enough."""
        found = self.matches(sighting, predict(sighting))
        return bool(found.all() if whole else found[sighting.stretch].all())

    def common(self, variants: Mapping[Label, Prediction], whole: bool = False) -> list[Label]:
        """The variants that reproduce every wrong result."""
        return [
            label
            for label, predict in variants.items()
            if all(self.reproduces(sighting, predict, whole) for sighting in self.results)
        ]

    def each(self, variants: Mapping[Label, Prediction]) -> list[Label]:
        """For each wrong result a variant that reproduces it; none unless all have one."""
        labels: list[Label] = []
        for sighting in self.results:
            likeliest_first = dict.fromkeys([*labels[-1:], *variants])
            fitting = (v for v in likeliest_first if self.reproduces(sighting, variants[v]))
            if (label := next(fitting, None)) is None:
                return []
            labels.append(label)
        return labels

    def weight(self) -> int:
        """About how many bits a prediction must get right, and so how little a fit owes to luck."""
        case, dtype = self.trial.case, self.trial.dtype
        slots = {s.piece.slot: s.actual[s.wrong][:256] for s in self.sightings}
        wrong = np.concatenate([np.empty(0, dtype.numpy), *slots.values()])
        if dtype.kind == "bool" or case.op in ("MIN", "MAX") or case.data in SPECIALS:
            return len(wrong)  # there are only a few values to choose from
        values = widened(wrong, dtype) if dtype.is_inexact else wrong
        ordinary = np.unique(values[np.isfinite(values) & (values != 0)])
        return len(wrong) + len(ordinary) * min(8 * dtype.real.size, 16)


def _sighting(trial: Trial, mismatch: Mismatch) -> Sighting:
    dtype, piece = trial.dtype, mismatch.piece(trial)
    rows = []
    for begin, end, row in runs(mismatch.image, piece.size * dtype.size):
        for start in sorted({begin, end - 1 - (end - begin - 1) % len(row)}):
            actual = np.frombuffer(row[: end - start], dtype.numpy)
            positions = start // dtype.size + np.arange(len(actual))
            rows.append((positions, actual, ~mismatch.accepts(trial, actual)))
    if len(rows) > _MOST_ROWS:
        rows = [rows[0], *[row for row in rows[1:-1] if row[2].any()][:_MOST_ROWS], rows[-1]]
    name = trial.calls[mismatch.rank].operands[mismatch.operand].name
    place = (mismatch.rank, mismatch.operand, mismatch.number)
    return Sighting(*place, name, piece, *map(np.concatenate, zip(*rows, strict=True)))
