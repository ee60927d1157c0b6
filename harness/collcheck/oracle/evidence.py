"""Showing wrong values: where they are, and inputs, expected and actual in aligned rows."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from collcheck.common.text import name_ranks
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.pools import same_bits
from collcheck.oracle.reference import widened
from collcheck.oracle.rle import runs
from collcheck.oracle.storage import Storage
from collcheck.spec.calls import REDUCED, Segment
from collcheck.spec.cases import Shape
from collcheck.spec.dtypes import Array, DType
from collcheck.spec.records import PackedBytes, RunLengthRows, TensorPlan, TensorState

_MOST_INPUTS = 8
_WIDTH = 96


@dataclass
class Mismatch:
    """One segment of one rank's tensor, and what is wrong in it."""

    rank: int
    operand: int
    number: int  # of the segment within the operand
    packed: PackedBytes
    expected: bytes
    count: int = 0
    first: int = 0  # the index in the segment of the first wrong element
    row: Array = field(default_factory=lambda: np.empty(0))  # the block that holds it
    right: Array = field(default_factory=lambda: np.empty(0))  # which of that block's are right

    def segment(self, case_plan: CasePlan) -> Segment:
        return case_plan.calls[self.rank].operands[self.operand].segments[self.number]

    def accepts(self, case_plan: CasePlan, actual: Array) -> Array:
        """Which elements of one of the segment's blocks are right."""
        segment = self.segment(case_plan)
        if segment.source == REDUCED:
            return case_plan.pool.accepts(actual, case_plan.start(segment.slot))
        if case_plan.case.lossy and segment.source >= 0:
            values = widened(actual, case_plan.dtype)
            exact, rounding = (a[: len(values)] for a in case_plan.exact_and_rounding(segment))
            is_near = np.abs(values - exact) <= rounding + case_plan.allowed_loss
            return np.asarray(is_near.reshape(len(actual), -1).all(axis=1))
        return same_bits(actual, np.frombuffer(self.expected, actual.dtype)[: len(actual)])


def show_value(value: Array, dtype: DType) -> str:
    """An array's one element, in enough digits to tell it from its neighbours."""
    if dtype.kind == "bool":
        byte = int(value.view(np.uint8)[0])
        return str(bool(byte)) if byte <= 1 else f"byte {byte}"
    if dtype.kind == "float" and dtype.size < 4:
        with np.errstate(invalid="ignore"):
            number = float(value.astype(np.float64)[0])
        return f"nan:0x{value.tobytes()[::-1].hex()}" if np.isnan(number) else f"{number:.5g}"
    return str(value[0])


def show_mismatches(case_plan: CasePlan, mismatches: Sequence[Mismatch]) -> str:
    shown = mismatches[0]
    operand, segment = case_plan.calls[shown.rank].operands[shown.operand], shown.segment(case_plan)
    in_operand = [m for m in mismatches if (m.rank, m.operand) == (shown.rank, shown.operand)]
    is_cut = any(isinstance(m.packed, RunLengthRows) and m.packed.is_cut for m in in_operand)
    first = shown.first + sum(earlier.size for earlier in operand.segments[: shown.number])

    headline = (
        f"{('at least ' if is_cut else '')}{sum(m.count for m in in_operand)} of"
        f" {sum(s.size for s in operand.segments)} elements of `{operand.name}` differ on rank"
        f" {shown.rank}; the first is {_index(first, operand.shape)}"
    )
    if others := {m.rank for m in mismatches} - {shown.rank}:
        headline += f". Wrong on {name_ranks(others)} too"

    dtype, expected = case_plan.dtype, np.frombuffer(shown.expected, case_plan.dtype.numpy)
    centre, is_reduced = shown.first % len(expected), segment.source == REDUCED

    def column(at: int, has_row_per_rank: bool) -> dict[str, str]:
        source = case_plan.start(segment.slot) + at
        return {
            "": _index(first + at - centre, operand.shape),
            **(_inputs(case_plan, source, has_row_per_rank) if is_reduced else {}),
            "expected": show_value(expected[at : at + 1], dtype),
            "within": _bound(case_plan, source) if is_reduced else "",
            "actual": show_value(shown.row[at : at + 1], dtype),
            " ": "" if shown.right[at] else "^ wrong",
        }

    # The first table that fits: inputs side by side, then a row each, then fewer neighbours.
    around = range(max(centre - 1, 0), min(centre + 2, len(shown.row)))
    for elements, by_rank in (
        (around, False),
        (around, True),
        (around[:2], True),
        ([centre], True),
    ):
        table = _aligned([column(at, by_rank) for at in elements])
        if max(map(len, table)) <= _WIDTH:
            break
    return "\n".join([wrapped(headline), *table])


def show_strays(plan: TensorPlan, seen: TensorState, dtype: DType) -> str:
    """Where the writes outside a tensor fell."""
    storage = Storage(plan, dtype)
    positions, old, values, is_complete = storage.stray_writes(seen)
    strides, start = storage.geometry.strides, storage.geometry.offset
    ends = [(length - 1) * stride for length, stride in zip(plan.shape, strides, strict=True)]
    end = start + sum(ends) + 1 if storage.count else start
    before, past = positions[positions < start], positions[positions >= end]
    gaps = positions[(positions >= start) & (positions < end)]
    places = []
    if len(before):
        places.append(f"{len(before)} before its start, up to {start - before[0]} away")
    if len(gaps):
        places.append(f"{len(gaps)} in its gaps, the first at {gaps[0] - start} from its start")
    if len(past):
        places.append(f"{len(past)} past its end, up to {past[-1] - end + 1} away")
    count = "1 element" if len(positions) == 1 else f"{len(positions)} elements"
    if not is_complete:
        count = f"at least {count}"
    return (
        f"{count} outside `{plan.name}` (shape {plan.shape}, strides {strides}) changed\n"
        + "".join(f"  {place}\n" for place in places)
        + f"the first was {show_value(old[:1], dtype)}, and is now {show_value(values[:1], dtype)}"
    )


def show_difference(
    plan: TensorPlan, dtype: DType, versions: Mapping[str, Sequence[PackedBytes]]
) -> str | None:
    """The first element in which two named versions of a tensor differ."""
    offset = 0
    for size, *all_packed in zip(plan.sizes, *versions.values(), strict=False):
        for begin in sorted({begin for packed in all_packed for begin, _, _ in runs(packed, size)}):
            rows = [
                np.frombuffer([row for at, _, row in runs(packed, size) if at <= begin][-1], "u1")
                for packed in all_packed
            ]
            length = min(*map(len, rows), size - begin)
            left, right = (row[:length].view(dtype.numpy) for row in rows)
            for at in np.flatnonzero(~same_bits(left, right))[:1]:
                shown = [show_value(values[at : at + 1], dtype) for values in (left, right)]
                index = _index((offset + begin) // dtype.size + at, plan.shape)
                column = {"": f"`{plan.name}`{index}", **dict(zip(versions, shown, strict=True))}
                return "\n".join(_aligned([column]))
        offset += size
    return None


def wrapped(sentence: str) -> str:
    return textwrap.fill(sentence, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _index(flat: int, shape: Shape) -> str:
    return str([int(each) for each in np.unravel_index(flat, shape)])


def _inputs(case_plan: CasePlan, column: int, has_row_per_rank: bool) -> dict[str, str]:
    rows = case_plan.pool.inputs[:_MOST_INPUTS, column : column + 1]
    shown = [show_value(row, case_plan.dtype) for row in rows]
    more = {"other ranks": "..."} if len(case_plan.members) > _MOST_INPUTS else {}
    if has_row_per_rank:
        return {f"rank {r}": text for r, text in zip(case_plan.members, shown, strict=False)} | more
    return {"inputs": ", ".join([*shown, *more.values()])}


def _bound(case_plan: CasePlan, column: int) -> str:
    if case_plan.pool.interval is None:
        return ""
    return (
        f"{case_plan.pool.interval[2].reshape(len(case_plan.pool.expected), -1)[column].max():.3g}"
    )


def _aligned(columns: Sequence[dict[str, str]]) -> list[str]:
    """A table from columns that map each row's label to its text. Empty rows are dropped."""
    texts = [list(columns[0]), *(list(column.values()) for column in columns)]
    widths = [max(map(len, column)) for column in texts]
    return [
        "   ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()
        for row in zip(*texts, strict=True)
        if any(row[1:])
    ]
