"""Running steps: build the tensors, make the call, and record what became of them."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from collcheck.spec.cases import Case
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import flights, mode_of, wait_order
from collcheck.spec.records import RankResult, RemoteError, Step, TensorPlan, TensorState
from collcheck.worker import modes
from collcheck.worker.calling import PendingCall
from collcheck.worker.communicator_call import CommunicatorCall, passed_tensors
from collcheck.worker.context import Context
from collcheck.worker.errors import into_backend, summarised
from collcheck.worker.marks import Marks
from collcheck.worker.protocol import RunSteps
from collcheck.worker.tensors import Buffer, read_returned, read_values

_AHEAD_BYTES = 1 << 16


def front_end(step: Step, context: Context) -> tuple[type[PendingCall], list[TensorPlan]]:
    """What makes the step's call, and the tensors that it is given."""
    if context.has_communicator:
        return CommunicatorCall, passed_tensors(step)
    return PendingCall, [plan for plan in step.tensors if not plan.returned]


class Attempt:
    """A step from its start to its record."""

    def __init__(self, step: Step, context: Context, reusable: dict[str, Buffer]) -> None:
        self.step, self._context = step, context
        self.buffers: dict[str, Buffer] = {}
        self.raised: RemoteError | None = None
        self._call: PendingCall | None = None
        call_class, plans = front_end(step, context)
        try:
            built = {
                plan.name: self._buffer(plan, reusable.get(plan.name) if plan.reused else None)
                for plan in plans
            }
            if step.case.layout != "contiguous":
                context.adapter.flush()  # on a lazy device, making a view is no part of the call
        except Exception as error:
            self.raised = self._described(error)
            return
        self.buffers = built
        self._call = call_class(step, context, {name: b.tensor for name, b in built.items()})

    def start(self) -> None:
        try:
            if self._call:
                self._call.issue()
        except Exception as error:
            self.raised = self._described(error)

    @property
    def handles(self) -> list[Any]:
        """A function may change this list, to wait in a way of its own."""
        return self._call.handles if self._call else []

    def drop(self, names: Iterable[str]) -> None:
        """Keep no reference to these tensors, or to the "group". The result then lacks them."""
        for name in names:
            self.buffers.pop(name, None)
            if self._call:
                self._call.forget(name)

    def finish(self, poll_timeout: float, synchronizes: bool = True) -> RankResult:
        adapter, call = self._context.adapter, self._call
        try:
            try:
                if call and not self.raised:
                    call.wait(poll_timeout)
            finally:
                adapter.flush()
        except Exception as error:
            self.raised = self.raised or self._described(error)
        if call is None:
            return RankResult([], self.raised)
        try:
            # Read first: a device-wide wait would hide a call that did not order its stream.
            seen = self._read(call)
            if synchronizes:
                adapter.synchronize()
        except Exception as error:
            return RankResult([], self.raised or self._described(error), under_way=True)
        under_way = bool(self.raised) and call.is_under_way
        result = RankResult(seen, self.raised, call.bad_return, call.never_completed, under_way)
        result.no_result = call.no_result
        return result

    def _described(self, error: Exception) -> RemoteError:
        return summarised(error, on_device=not self._context.is_cpu)

    def _buffer(self, plan: TensorPlan, previous: Buffer | None) -> Buffer:
        dtype = self.step.case.dtype
        if previous and previous.fits(plan, dtype):
            previous.refill(plan)
            return previous
        return Buffer(plan, dtype, self._context.device, over=previous)

    def _read(self, call: PendingCall) -> list[TensorState]:
        if isinstance(call, CommunicatorCall):
            return call.read(self.buffers)
        row_limit, replacements = self.step.row_limit, call.replacements()
        # Returned tensors come last, and are read first: one may share its input's storage.
        returned = [] if self.raised or call.results is None else self._read_returned(call.results)
        seen = []
        for name, buffer in self.buffers.items():
            seen.append(buffer.read(row_limit))
            if name in replacements:
                seen[-1].segments = read_values(replacements[name], buffer.plan, row_limit)
                seen[-1].replaced = True
        return seen + returned

    def _read_returned(self, results: list[torch.Tensor]) -> list[TensorState]:
        plans = [plan for plan in self.step.tensors if plan.returned]
        if len(results) != len(plans) or not all(map(torch.is_tensor, results)):
            return [
                TensorState([], b"", f"is not among the results {results!r:.80}") for _ in plans
            ]
        like = next(iter(self.buffers.values())).tensor
        return [
            read_returned(result, plan, like, self.step.row_limit)
            for result, plan in zip(results, plans, strict=True)
        ]


class StepRunner:
    def __init__(self, context: Context, marks: Marks) -> None:
        self._context, self._marks = context, marks
        self._reusable: dict[str, Buffer] = {}

    def run(self, command: RunSteps) -> Iterator[RankResult]:
        """The steps' records, in order. Nothing new starts after a record of an exception."""
        built = deque(self._built_ahead(step) for step in command.steps)
        for flight in flights(command.steps, lambda step: step.case.mode):
            while flight:
                with self._surroundings(flight[-1].case):
                    # Nothing here may keep the tensors: a lazy device would take them into the
                    # next call's graph.
                    records = self._finish(self._start(flight, built), command.poll_timeout)
                flight = flight[len(records) :]
                yield from records

    def _start(self, flight: list[Step], built: deque[Attempt | None]) -> list[Attempt]:
        """The calls, up to the first that raises."""
        context, case, mode = self._context, flight[0].case, mode_of(flight[0].case.mode)
        reusable = {} if mode.overlaps else self._reusable
        attempts: list[Attempt] = []

        def start_each() -> None:
            for step in flight:
                self._marks.case(step.case)
                attempts.append(built.popleft() or Attempt(step, context, reusable))
                attempts[-1].start()
                if attempts[-1].raised:
                    break

        if not mode.block:
            start_each()
            return attempts
        try:
            group = context.group(case.group) if case.group else None
            into_backend(getattr(modes, mode.block), start_each, group, context.device)
        except Exception as error:
            attempts = attempts or [built.popleft() or Attempt(flight[0], context, reusable)]
            for attempt in attempts:
                attempt.raised = attempt.raised or summarised(error)
        return attempts

    def _finish(self, attempts: list[Attempt], poll_timeout: float) -> list[RankResult]:
        order, last = wait_order(len(attempts), self._context.rank), attempts[-1]
        records = {}
        for at in order:
            self._marks.case(attempts[at].step.case)
            # A device-wide wait would complete the other calls, and so comes only after the last.
            records[at] = attempts[at].finish(poll_timeout, at == order[-1])
        # On a lazy device, the tensors of a call that raised may have no data any more.
        is_reusable = last.step.case.reuse and not any(each.raised for each in records.values())
        self._reusable = last.buffers if is_reusable else {}
        return [records[at] for at in range(len(attempts))]

    def _built_ahead(self, step: Step) -> Attempt | None:
        """Small host tensors are built in one go: between calls, the caches are cold."""
        case = step.case
        is_plain = case.layout == "contiguous" and not case.reuse
        is_small = sum(sum(plan.sizes) for plan in step.tensors) <= _AHEAD_BYTES
        is_ahead = is_plain and is_small and self._context.is_cpu
        return Attempt(step, self._context, {}) if is_ahead else None

    def _surroundings(self, case: Case) -> AbstractContextManager[None]:
        is_special = mode_of(case.mode).on_side_stream or LAYOUTS[case.layout].context
        return self._special_surroundings(case) if is_special else nullcontext()

    @contextmanager
    def _special_surroundings(self, case: Case) -> Iterator[None]:
        with ExitStack() as stack:
            if mode_of(case.mode).on_side_stream:
                stack.enter_context(modes.side_stream(self._context.adapter.device_module))
            if name := LAYOUTS[case.layout].context:
                stack.enter_context(getattr(torch, name)())
            yield
