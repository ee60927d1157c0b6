"""The lines of a script that make one rank's call into a communicator."""

from collcheck.repro.calls import CallLines
from collcheck.spec.calls import Invocation
from collcheck.spec.cases import Case
from collcheck.spec.communicators import MAKE_THEIR_OUTPUT, METHOD_OF, PARAMETERS, owes_a_result
from collcheck.spec.records import Step


class CommunicatorLines(CallLines):
    """Afterwards an operand's name stands for the result, and NAME_given for what was passed."""

    def __init__(self, step: Step, rank: int, ranks: int, rule: str, suffix: str) -> None:
        super().__init__(step, rank, ranks, rule, suffix)
        self._makes_output = step.case.collective in MAKE_THEIR_OUTPUT
        self._due = [each for each in step.invocations if owes_a_result(each, rank)]

    def preparation(self) -> list[str]:
        lines = []
        for name in map(_passed, self._due) if self._rule == "tensor.input" else ():
            lines += [f"{name}_given, {name}_before = {name}, flat({name})"]
        if self._rule == "tensor.metadata":
            names = dict.fromkeys(map(_passed, self._step.invocations))
            lines += [f"{name}_given, {name}_traits = {name}, traits({name})" for name in names]
        return lines + super().preparation()

    def issue(self) -> list[str]:
        return [line for each in self._step.invocations for line in self._lines_of(each)]

    def checks(self) -> list[str]:
        if self._rule == "tensor.metadata":
            same = 'require(traits({0}_given) == {0}_traits, "{0} is no longer as it was made")'
            return [*map(same.format, dict.fromkeys(map(_passed, self._step.invocations)))]
        lines = []
        for name in map(_passed, self._due) if self._rule == "tensor.input" else ():
            result = self._step.tensors[1].name if self._makes_output else name
            is_scattered = self._case.collective == "reduce_scatter_single"
            part = ", own=rank" if is_scattered else ""
            lines.append(f'expect_intact("{name}", {name}_given, {name}_before, {result}{part})')
        return lines

    def _lines_of(self, invocation: Invocation) -> list[str]:
        call, name = method_call(invocation, self._case), _passed(invocation)
        if invocation not in self._due:
            return [call]
        if not self._makes_output:
            return [f"{name} = result_of({call}, {name}, {name}.shape)"]
        outputs = self._step.tensors[1:]
        shape = (sum(plan.shape[0] for plan in outputs), *outputs[0].shape[1:])
        if self._case.collective != "all_gather":
            return [f"output = result_of({call}, {name}, {shape})"]
        names = ", ".join(plan.name for plan in outputs)
        return [f"[{names}] = result_of({call}, {name}, {shape}).tensor_split(RANKS)"]


def method_call(invocation: Invocation, case: Case) -> str:
    method = METHOD_OF.get(invocation.function, invocation.function)
    given = invocation.kwargs | {"tensor": _passed(invocation), "op": f'"{case.op}"'}
    return f"comm.{method}({', '.join(str(given[each]) for each in PARAMETERS[method])})"


def _passed(invocation: Invocation) -> str:
    return str(invocation.args[-1])
