"""A case made concrete, as a step for each rank and what each must report back."""

import dataclasses
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import get_args

import numpy as np

from collcheck.oracle import inputs, lossy
from collcheck.oracle.pools import PERIOD, WINDOWS, Pool, Tolerance, drawn_pool, pool_of
from collcheck.oracle.reference import widened
from collcheck.oracle.rng import Rng
from collcheck.oracle.specials import SPECIALS
from collcheck.spec.calls import REDUCED, UNCHANGED, UNSPECIFIED, Operand, Segment
from collcheck.spec.cases import Case, Side
from collcheck.spec.collectives import COLLECTIVES, calls_of
from collcheck.spec.dtypes import DTYPES, Array, DType
from collcheck.spec.modes import mode_of
from collcheck.spec.records import GUARD_BYTES, PackedBytes, Step, TensorPlan, TensorState

_SLOT_STEP = 577  # columns between the windows of consecutive slots
_ROW_LIMIT = 64
_ROW_PERIOD, _ROW_WINDOWS = 7, 61  # for expanded tensors, what PERIOD and WINDOWS are for others
_LONGEST_ROW = 4096  # a pool holds whole rows
_MOST_REDRAWS = 40
_DATA = {"exact", "rounding", "probe", "sparse", "every_pattern", "many_values", *SPECIALS}
_SIDES = set(get_args(Side))


class CasePlan:
    """A pure function of the case, the world size, the seed and the declared behaviours."""

    def __init__(self, case: Case, world_size: int, seed: int, declared: Mapping[str, str]):
        _check_words(case)
        self.case = case
        self.dtype = DTYPES[case.dtype]
        self.members = case.members(world_size)
        self.declared = declared
        self.pool = self._pool(seed)
        self.calls = calls_of(case, world_size)
        self._first_column = case.digest
        self._period, self._windows, self._run = self.pool.period, WINDOWS, 1
        if case.layout == "expanded":
            self._repeat_along_rows()
        self._plan_steps()
        # A few elements can hold the result by chance: the root's may be the maximum already.
        for _ in range(_MOST_REDRAWS):
            if not self._passes_if_nothing_is_done():
                break
            self._first_column += 1
            self._plan_steps()
        # Of a lossy call: what the declared error is a share of, and what that allows an element.
        self.magnitude = self.allowed_loss = 0.0
        if case.lossy:
            self._allow_for_loss()

    def exact_and_rounding(self, segment: Segment) -> tuple[Array, Array]:
        """Of a lossy call: a result's exact block, and the rounding that each part may have."""
        window = self.window(segment)
        if segment.source != REDUCED:
            exact = widened(self.pool.inputs[segment.source, window], self.dtype)
            return exact, lossy.rounding_of(np.abs(exact), self.dtype)
        assert self.pool.interval
        exact, _, bound = (
            each.reshape(len(self.pool.expected), -1)[window].ravel() for each in self.pool.interval
        )
        return exact, bound - self.allowed_loss

    def _allow_for_loss(self) -> None:
        for member, rank in enumerate(self.members):
            given = (s for each in self.calls[rank].operands for s in each.segments if s.is_input)
            rows = [self.pool.inputs[member, self.window(segment)] for segment in given]
            largest = (np.abs(widened(row, self.dtype)).max(initial=0) for row in rows)
            self.magnitude += float(max(largest, default=0))
        self.magnitude *= lossy.scale_of(self.case.op, len(self.members), self.case.factor)
        self.allowed_loss = self.case.lossy * self.magnitude
        if self.pool.interval:
            high, low, rounding = self.pool.interval
            interval = high, low, rounding + self.allowed_loss
            self.pool = dataclasses.replace(self.pool, interval=interval)

    def start(self, slot: int) -> int:
        """The pool's column at which a slot's window begins."""
        if self.case.values:
            return slot % self.pool.period
        return (self._first_column + slot * _SLOT_STEP) % self._windows * self._run

    def window(self, segment: Segment) -> slice:
        """The pool's columns that a segment repeats."""
        start = self.start(segment.slot)
        return slice(start, start + min(segment.size, self._period))

    def _repeat_along_rows(self) -> None:
        """An expanded tensor holds one value in each row, and its rows differ."""
        case = self.case
        if case.values or math.prod(case.shape[:-1]) < 2 or not 0 < case.shape[-1] <= _LONGEST_ROW:
            self._period = 1
            return
        self._windows, self._run = _ROW_WINDOWS, case.shape[-1]
        first, count = case.digest % WINDOWS, _ROW_WINDOWS + _ROW_PERIOD
        self.pool = self.pool.stretched(first, count, self._run)
        self._period = self.pool.period = _ROW_PERIOD * self._run

    def _plan_steps(self) -> None:
        self._blocks: dict[tuple[int, int, int], bytes] = {}
        # Rows may differ without limit only where results may depend on the position.
        has_leeway = self.pool.interval or self.pool.rule in ("reduction.special", lossy.RULE)
        row_limit = None if has_leeway else _ROW_LIMIT
        self.steps: list[Step] = []
        self.expected_states: list[list[TensorState]] = []  # others may be right too
        for rank, call in enumerate(self.calls):
            plans, expected_states = [], []
            for index, operand in enumerate(call.operands):
                plan, seen = self._plan(rank, index, operand)
                plans.append(plan)
                expected_states.append(seen)
            invocations, aliases = list(call.invocations), list(call.aliases)
            self.steps.append(Step(self.case, plans, invocations, aliases, call.batched, row_limit))
            self.expected_states.append(expected_states)
        self.total_bytes = sum(sum(plan.sizes) for step in self.steps for plan in step.tensors)

    def _passes_if_nothing_is_done(self) -> bool:
        if len(self.members) < 2 or not self.total_bytes or self.case.values:
            return False
        return self.pool.rule != "refusal.required" and all(
            plan.blocks == seen.segments
            for step, expected_states in zip(self.steps, self.expected_states, strict=True)
            for plan, seen in zip(step.tensors, expected_states, strict=True)
        )

    def _pool(self, seed: int) -> Pool:
        case, declared = self.case, self.declared
        if case.lossy:
            return lossy.pool_for(case, len(self.members), seed)
        tolerance = Tolerance(
            declared.get("rounding") == "truncates", declared.get("infinities") == "saturates"
        )
        if case.values is None:
            members = len(self.members)
            seed += case.epoch << 64
            return drawn_pool(seed, case.dtype, case.op, case.data, members, case.factor, tolerance)
        values = np.stack([np.frombuffer(row, self.dtype.numpy) for row in case.values])
        twice = np.tile(values, 2)  # each slot starts one column further on
        pool = pool_of(twice, self.dtype, case.op, case.factor, tolerance, case.data == "rounding")
        pool.period = max(values.shape[1], 1)
        return pool

    def _plan(self, rank: int, index: int, operand: Operand) -> tuple[TensorPlan, TensorState]:
        case, itemsize = self.case, self.dtype.size
        before, sizes = [], []
        after: list[PackedBytes] = []
        for position, segment in enumerate(operand.segments):
            is_unchanged = segment.source in (UNCHANGED, UNSPECIFIED)
            result = None if is_unchanged else self._block(segment.source, segment)
            if segment.is_input:
                block = self._block(self.members.index(rank), segment)
            else:
                block = self._filler(segment, position, result)
            before.append(block)
            after.append(block if result is None else result)
            sizes.append(segment.size * itemsize)
        layout = case.layout if self._is_on(case.side, rank, operand) else "contiguous"
        has_guard = case.guarded and not operand.returned and layout != "sparse_coo"
        guard = _guard(self.dtype, rank, index % 4) if has_guard else b""
        is_reused = case.reuse and not (case.renewed and self._is_on(case.renewed, rank, operand))
        plan = TensorPlan(
            operand.name, operand.shape, layout, before, sizes, guard, operand.returned, is_reused
        )
        return plan, TensorState(after, guard)

    def _block(self, source: int, segment: Segment) -> bytes:
        key = (source, segment.slot, segment.size)
        if (block := self._blocks.get(key)) is None:
            row = self.pool.expected if source == REDUCED else self.pool.inputs[source]
            block = self._blocks[key] = row[self.window(segment)].tobytes()
        return block

    def _filler(self, segment: Segment, position: int, result: bytes | None) -> bytes:
        """Neighbours differ, so that one that has been copied does not look untouched."""
        length = min(segment.size, self._period)
        if self.dtype.size == 1 and result and self.case.fill == "finite":
            # So few values exist that a random filler would often be the right answer.
            return result.translate(_other_bytes(self.dtype))
        longest = max(self._period // self._run, PERIOD)
        filler = _filler(self.dtype, self.case.fill, longest, position % 4)
        size = self.dtype.size
        if self._run > 1:
            rows = np.frombuffer(filler[: length // self._run * size], f"V{size}")
            return np.repeat(rows, self._run).tobytes()
        return filler[: length * size]

    def _is_on(self, side: Side, rank: int, operand: Operand) -> bool:
        if side == "all":
            return True
        if side == "one_rank":
            return rank == self.members[self.case.root]
        if side == "one_entry":
            return operand.name in self.calls[rank].second_entries()
        if side == "input":
            return any(segment.is_input for segment in operand.segments)
        return any(segment.source not in (UNCHANGED, UNSPECIFIED) for segment in operand.segments)


def _check_words(case: Case) -> None:
    """A misspelt word would be taken for the default, and its cell would check something else."""
    collective = COLLECTIVES[case.collective]
    mode_of(case.mode)
    if not (collective.has_form(case.form) and case.data in _DATA and case.side in _SIDES):
        raise ValueError(f"{case} has an unknown form, data or side")


@lru_cache(maxsize=4096)
def _guard(dtype: DType, rank: int, operand: int) -> bytes:
    """Differs by rank and by operand, so that guard bytes that are moved or reduced show."""
    shape = (1, GUARD_BYTES // dtype.size)
    return inputs.distinct(Rng("guard", rank, operand), dtype, shape).tobytes()


@lru_cache(maxsize=256)
def _filler(dtype: DType, fill: str, length: int, position: int) -> bytes:
    if fill == "nan":
        parts = length * dtype.size // dtype.real.size
        values = np.resize([np.nan, np.inf, -np.inf], parts)
        return values.astype(dtype.real.numpy).tobytes()
    return inputs.distinct(Rng("filler", position), dtype, (1, length)).tobytes()


@lru_cache
def _other_bytes(dtype: DType) -> bytes:
    """Maps each byte to another that is finite and, as a float, far from it."""
    if dtype.kind == "bool":
        return bytes(int(not byte) for byte in range(256))
    return bytes((byte ^ 0xA1) & 0xBF for byte in range(256))
