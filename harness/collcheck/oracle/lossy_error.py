"""Measuring the error of a lossy call, in the unit in which a target declares it."""

from collections.abc import Iterator, Sequence

import numpy as np

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.reference import widened
from collcheck.oracle.rle import runs
from collcheck.spec.calls import UNCHANGED, UNSPECIFIED
from collcheck.spec.dtypes import Array
from collcheck.spec.records import RankResult

_ROWS_AT_ONCE = 256


def measured_error(plan: CasePlan, records: Sequence[RankResult | None]) -> float | None:
    """The largest over the finite results, less the dtype's rounding. None if there are none."""
    largest = None
    for actual, exact, rounding in _results(plan, records) if plan.magnitude else ():
        errors = (np.abs(actual - exact) - rounding)[np.isfinite(actual)]
        if errors.size:
            largest = max(largest or 0.0, float(errors.max()) / plan.magnitude)
    return largest


def describe_error(plan: CasePlan, records: Sequence[RankResult | None]) -> str:
    """For a call that broke its bound."""
    declared, measured = f"{plan.case.lossy:g} is declared", measured_error(plan, records)
    if not measured or measured <= plan.case.lossy:
        return f"an error of {declared}"
    return f"the error is {measured:.3g}, where {declared}"


def _results(
    plan: CasePlan, records: Sequence[RankResult | None]
) -> Iterator[tuple[Array, Array, Array]]:
    """Rows of a result, the exact row, and the rounding that each of its elements may have."""
    dtype = plan.dtype
    for call, record in zip(plan.calls, records, strict=False):
        states = record.tensors if record and not record.raised else []
        for operand, state in zip(call.operands, states, strict=False):
            for segment, packed in zip(operand.segments, state.segments, strict=False):
                if segment.source in (UNCHANGED, UNSPECIFIED) or not segment.size:
                    continue
                exact, rounding = plan.exact_and_rounding(segment)
                rows = [row for _, _, row in runs(packed, segment.size * dtype.size)]
                # Only the last row can be shorter.
                batches = [rows[:-1][at : at + _ROWS_AT_ONCE] for at in _starts(len(rows) - 1)]
                for batch in (*batches, rows[-1:]):
                    actual = widened(np.frombuffer(b"".join(batch), dtype.numpy), dtype)
                    length = len(actual) // len(batch)
                    yield actual.reshape(-1, length), exact[:length], rounding[:length]


def _starts(rows: int) -> range:
    return range(0, rows, _ROWS_AT_ONCE)
