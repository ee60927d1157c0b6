"""Whose input, with a bit or a burst of bits changed, gives a reduction's wrong result?"""

from functools import cache

import numpy as np

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.diagnosis.failed_call import FailedCall, WrongSegment
from collcheck.oracle.pools import same_bits
from collcheck.oracle.reference import reduced, widened
from collcheck.spec.dtypes import Array

_MOST_ELEMENTS = 3
_MOST_MEMBERS = 16  # the work grows with the square of this
_LONGEST_RUN = 16  # bits
# How plausible each change of an element is, beside one flipped bit.
_RUN, _EVERY_BYTE_ALIKE, _WITHIN_A_BYTE, _ANY_OTHER = 1 / 4, 1 / 16, 1 / 64, 1e-4
_ROUNDED_OTHERWISE = 1 / 20  # for a float that only comes close, as in another order of sums


@np.errstate(all="ignore")
def chances_by_member(call: FailedCall, wrong: WrongSegment) -> Array | None:
    """For each member, the chance that its input was the damaged one. None if no input fits."""
    inputs, found = call.inputs(wrong), np.flatnonzero(wrong.wrong)
    if len(inputs) > _MOST_MEMBERS:
        return None
    # The ends of a burst say most, since they may lie inside an element.
    chosen = found[np.unique(np.linspace(0, len(found) - 1, _MOST_ELEMENTS).astype(int))]
    weights = np.ones(len(inputs))
    for at in chosen:
        column = inputs[:, wrong.positions[at] % inputs.shape[1]]
        weights *= _ANY_OTHER + _fit(call.plan, column, wrong.actual[at : at + 1])
    return None if weights.min() == weights.max() else np.asarray(weights / weights.sum())


def _fit(plan: CasePlan, column: Array, actual: Array) -> Array:
    """For each member, the weight of the changes to its element that give the actual result."""
    dtype, members = plan.dtype, len(column)
    kept, flipped, weights = _changes(dtype.size)
    raw = np.ascontiguousarray(column).view(np.uint8).reshape(members, 1, dtype.size)
    changed = (raw & kept) ^ flipped
    trials = np.tile(raw[:, None], (1, members, len(weights), 1))
    trials[range(members), range(members)] = changed
    rows = trials.reshape(members, -1).view(dtype.numpy)
    assert plan.case.op
    predicted = reduced(rows, dtype, plan.case.op, plan.case.factor)
    fits = (
        _float_fits(plan, rows, predicted, actual)
        if dtype.is_inexact
        else same_bits(predicted, actual)
    )
    return np.asarray(fits.reshape(members, -1) @ weights)


def _float_fits(plan: CasePlan, rows: Array, predicted: Array, actual: Array) -> Array:
    dtype, count = plan.dtype, len(predicted)
    found, wanted = widened(predicted, dtype).reshape(count, -1), widened(actual, dtype)
    is_equal = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    if plan.case.op in ("MIN", "MAX"):
        return np.asarray(is_equal.all(axis=1))
    scale = np.abs(found)
    if plan.case.op != "PRODUCT":
        scale = np.abs(widened(rows, dtype)).max(axis=0).reshape(count, -1)
    bound = scale * len(rows) * 2.0**-dtype.real.precision
    is_close = is_equal | (np.isfinite(bound) & (np.abs(found - wanted) <= bound))
    return np.where(is_equal.all(axis=1), 1, is_close.all(axis=1) * _ROUNDED_OTHERWISE)


@cache
def _changes(size: int) -> tuple[Array, Array, Array]:
    """For elements of so many bytes: the bits that each change keeps and flips, and its weight."""
    bits, ones = 8 * size, (1 << 8 * size) - 1
    masks = {byte << at: _WITHIN_A_BYTE for at in range(0, bits, 8) for byte in range(1, 256)}
    masks |= {byte * (ones // 255): _EVERY_BYTE_ALIKE for byte in range(1, 256) if size > 1}
    for length in range(2, bits + 1):
        if length <= _LONGEST_RUN or length % 8 == 0:
            starts = range(0, bits - length + 1, 1 if length <= _LONGEST_RUN else 8)
            masks |= {((1 << length) - 1) << at: _RUN for at in starts}
    masks |= {1 << at: 1 for at in range(bits)}
    changes = [(ones, mask, weight) for mask, weight in masks.items()]
    changes += [(0, 0, 1), (0, ones, 1)]  # lines that are stuck

    def as_bytes(numbers: tuple[int, ...]) -> Array:
        joined = b"".join(number.to_bytes(size, "little") for number in numbers)
        return np.frombuffer(joined, np.uint8).reshape(-1, size)

    kept, flipped, weights = zip(*changes, strict=True)
    return as_bytes(kept), as_bytes(flipped), np.array(weights)
