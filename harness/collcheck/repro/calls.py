"""The lines of a script that make one rank's call, and that wait for it."""

from typing import Any

from collcheck.repro.modes import call_of, waiting
from collcheck.spec.calls import Invocation
from collcheck.spec.collectives import FUNCTIONAL, OLDER_NAMES
from collcheck.spec.modes import mode_of
from collcheck.spec.records import Step

_LATENESS = 0.2  # longer than in the suites, since nothing here keeps the ranks in step


class CallLines:
    """`rule` is the one that the script is about; it adds the checks that only it needs."""

    def __init__(self, step: Step, rank: int, ranks: int, rule: str, suffix: str) -> None:
        self._step, self._case, self._rule, self._suffix = step, step.case, rule, suffix
        self._mode = mode_of(step.case.mode)
        self._is_late = step.case.late and rank == step.case.members(ranks)[step.case.root]
        self._lists: dict[str, str] = {}  # the variables that hold lists, and their entries

    def preparation(self) -> list[str]:
        step, suffix, lines = self._step, self._suffix, []
        for alias in step.aliases:
            lines += [f"{alias.name}{suffix} = {alias.operand}{suffix}[{alias.start}:{alias.stop}]"]
        if self._rule == "tensor.in_place":
            lists = [a for each in step.invocations for a in each.args if isinstance(a, list)]
            flat = [names for names in lists if names and isinstance(names[0], str)]
            self._lists = {self._argument(names): f"list{at}" for at, names in enumerate(flat)}
            lines += [f"{name} = {entries}" for entries, name in self._lists.items()]
        if self._case.group:
            lines.append(f"group{suffix} = subgroup({self._case.group})")
        return lines + ([f"time.sleep({_LATENESS})"] if self._is_late else [])

    def expression(self) -> str:
        """Of a step that is one call, or one batch."""
        if not self._step.batched:
            return self._call(*self._step.invocations)
        return f"dist.batch_isend_irecv([{', '.join(map(self._p2p_op, self._step.invocations))}])"

    def issue(self) -> list[str]:
        step, handles = self._step, f"handles{self._suffix}"
        if step.batched and step.invocations:
            return [f"{handles} = " + self._issued(self.expression())]
        calls = [self._call(invocation) for invocation in step.invocations]
        if self._mode.block:
            return calls or ["pass"]
        if self._case.collective in FUNCTIONAL and calls:
            return [f"{', '.join(self._results())} = {calls[0]}"]
        if any(invocation.gives_handle for invocation in step.invocations):
            lines = [f"{handles} = " + self._issued(f"[{', '.join(calls)}]")]
            is_handle = f'all(hasattr(handle, "wait") for handle in {handles})'
            checks = [f'require({is_handle}, f"the call returned {{{handles}}}")']
            return lines + checks * (self._rule == "call.result")
        if self._rule != "call.result":
            return [*map(self._issued, calls)]
        wanted = [invocation.returns for invocation in step.invocations]
        return [
            "returned = " + self._issued(f"[{', '.join(calls)}]"),
            f'require(returned == {wanted}, f"the calls returned {{returned}}, not {wanted}")',
        ]

    def waits(self) -> list[str]:
        step = self._step
        if self._case.collective in FUNCTIONAL:
            return [f"{name} = {name}.clone()  # any use waits for it" for name in self._results()]
        if not any(invocation.gives_handle for invocation in step.invocations):
            return []
        return waiting(self._mode.wait or "wait", f"handles{self._suffix}", **self._arguments())

    def checks(self) -> list[str]:
        return [
            f'require([*map(id, {name})] == [*map(id, {entries})], "a list\'s entry was replaced")'
            for entries, name in self._lists.items()
        ]

    def _issued(self, calls: str) -> str:
        """The expression that makes the calls in the place that the mode names."""
        if not self._mode.issue:
            return calls
        return call_of(self._mode.issue, call=f"lambda: {calls}", **self._arguments())

    def _arguments(self) -> dict[str, str]:
        given = [plan.name for plan in self._step.tensors if not plan.returned]
        tensors = ", ".join(f'"{name}": {name}{self._suffix}' for name in given)
        return {"tensors": f"{{{tensors}}}", "collective": f'"{self._case.collective}"'}

    def _results(self) -> list[str]:
        return [plan.name + self._suffix for plan in self._step.tensors if plan.returned]

    def _call(self, invocation: Invocation) -> str:
        arguments = [*map(self._argument, invocation.args)]
        arguments += [f"{key}={self._argument(value)}" for key, value in invocation.kwargs.items()]
        return f"{_function(invocation.function)}({', '.join(arguments)})"

    def _p2p_op(self, invocation: Invocation) -> str:
        keywords = [f"{key}={self._argument(value)}" for key, value in invocation.kwargs.items()]
        arguments = [_function(invocation.function), self._argument(*invocation.args), *keywords]
        return f"dist.P2POp({', '.join(arguments)})"

    def _argument(self, argument: Any) -> str:
        if isinstance(argument, list):
            entries = f"[{', '.join(map(self._argument, argument))}]"
            return self._lists.get(entries, entries)
        if argument == "op":
            return self._op()
        if argument == "group" and not self._case.group:
            return "dist.group.WORLD"
        return argument + self._suffix if isinstance(argument, str) else repr(argument)

    def _op(self) -> str:
        case = self._case
        if case.collective in FUNCTIONAL:
            return f'"{str(case.op).lower()}"'
        if case.op != "PREMUL_SUM":
            return f"dist.ReduceOp.{case.op}"
        as_tensor = f"torch.tensor([{case.factor}], dtype=torch.{case.dtype}).to(device)"
        return f"dist._make_nccl_premul_sum({as_tensor if case.tensor_factor else case.factor})"


def _function(name: str) -> str:
    module = "funcol" if name.startswith("functional.") else "dist"
    new, old = (each.removeprefix("functional.") for each in (name, OLDER_NAMES.get(name, name)))
    return f"{module}.{new}" if new == old else f'either({module}, "{new}", "{old}")'
