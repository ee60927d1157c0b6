"""One step's call into a communicator, whose result takes the place of the output operand."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from collcheck.spec.calls import Invocation
from collcheck.spec.communicators import MAKE_THEIR_OUTPUT, METHOD_OF, PARAMETERS, owes_a_result
from collcheck.spec.records import Step, TensorPlan, TensorState
from collcheck.worker.calling import PendingCall
from collcheck.worker.context import Context
from collcheck.worker.errors import into_backend
from collcheck.worker.tensors import Buffer, read_returned


def passed_tensors(step: Step) -> list[TensorPlan]:
    """Where the call makes its own output, it gets only the input, which comes first."""
    return step.tensors[:1] if step.case.collective in MAKE_THEIR_OUTPUT else step.tensors


class CommunicatorCall(PendingCall):
    def __init__(self, step: Step, context: Context, tensors: dict[str, torch.Tensor]) -> None:
        super().__init__(step, context, tensors)
        self._due: dict[str, Any] = {}  # what was returned, by the tensor that was passed

    def bound(self) -> Callable[[], object]:
        (only,) = self._step.invocations
        return self._bound(only)

    def _define_variables(self) -> None:
        """An op is its name, and there is no group."""

    def _make_calls(self) -> None:
        for invocation in self._step.invocations:
            value = into_backend(self._bound(invocation))
            self.is_under_way = True
            if not owes_a_result(invocation, self._context.rank):
                continue
            unusable = _as_unusable(value)
            self._due[self._passed(invocation)] = None if unusable else value
            if unusable:
                self.no_result = f"{_method(invocation)} returned {unusable}, and not its result"

    def _bound(self, invocation: Invocation) -> Callable[[], object]:
        method, tensor = _method(invocation), self._tensors.get(self._passed(invocation))
        given = invocation.kwargs | {"tensor": tensor, "op": self._step.case.op}
        return partial(self._context.method(method), *(given[name] for name in PARAMETERS[method]))

    def _passed(self, invocation: Invocation) -> str:
        """torch's functions take the input last."""
        return str(invocation.args[-1]) if invocation.args else ""

    def read(self, buffers: Mapping[str, Buffer]) -> list[TensorState]:
        """The state of each of the step's tensors. After an exception, of those passed."""
        if self._step.case.collective not in MAKE_THEIR_OUTPUT:
            return [self._read_in_place(buffer) for buffer in buffers.values()]
        (buffer,) = buffers.values()
        if not self._due:
            return [buffer.read(self._step.row_limit)]
        # The result is read first: it may share its input's storage, which reading corrupts.
        outputs = self._read_outputs(self._due[buffer.plan.name], buffer.tensor)
        given = buffer.read(self._step.row_limit)
        if self._holds_the_result(given, outputs[0]):
            given.segments = [*buffer.plan.blocks]
        return [given, *outputs]

    def _read_in_place(self, buffer: Buffer) -> TensorState:
        result, row_limit = self._due.get(buffer.plan.name, buffer.tensor), self._step.row_limit
        if result is buffer.tensor:
            return buffer.read(row_limit)
        returned = self._read_result(result, buffer.plan, buffer.tensor)
        state = buffer.read(row_limit)
        if returned.segments and state.segments not in (buffer.plan.blocks, returned.segments):
            state.left_behind = state.segments
        state.segments = returned.segments
        state.metadata_change = returned.metadata_change or state.metadata_change
        return state

    def _read_outputs(self, result: torch.Tensor | None, like: torch.Tensor) -> list[TensorState]:
        """One tensor stands for all the outputs, of which `all_gather` has a list."""
        plans = self._step.tensors[1:]
        whole = self._read_result(result, _joined(plans), like)
        states, start = [], 0
        for plan in plans:
            segments = whole.segments[start : start + len(plan.sizes)]
            states.append(TensorState(segments, plan.guard))
            start += len(plan.sizes)
        states[0].metadata_change = whole.metadata_change
        return states

    def _read_result(
        self, result: torch.Tensor | None, plan: TensorPlan, like: torch.Tensor
    ) -> TensorState:
        if result is None:
            return TensorState([], b"")
        state = read_returned(result, plan, like, self._step.row_limit)
        if state.metadata_change:
            state.metadata_change = f"came back as a tensor that {state.metadata_change}"
        return state

    def _holds_the_result(self, given: TensorState, output: TensorState) -> bool:
        """A call may work in its input. Of a reduce_scatter's, the rank's own part shows that."""
        rank, is_scattered = self._context.rank, self._collective.reduces
        own = given.segments[rank : rank + 1] if is_scattered else given.segments
        return bool(own) and own == output.segments


def _as_unusable(value: object) -> str:
    """What the value is, unless it is a tensor that the caller could use in place of its own."""
    if not isinstance(value, torch.Tensor):
        return "None" if value is None else f"an object of type {type(value).__name__}"
    if value.is_meta:
        return "a meta tensor"
    if value.is_nested or value.layout != torch.strided:
        return "a nested tensor" if value.is_nested else f"a tensor with the layout {value.layout}"
    return ""


def _method(invocation: Invocation) -> str:
    return METHOD_OF.get(invocation.function, invocation.function)


def _joined(plans: Sequence[TensorPlan]) -> TensorPlan:
    first = plans[0]
    shape = (sum(plan.shape[0] for plan in plans), *first.shape[1:])
    blocks = [block for plan in plans for block in plan.blocks]
    sizes = [size for plan in plans for size in plan.sizes]
    return TensorPlan(first.name, shape, "contiguous", blocks, sizes, b"", True, False)
