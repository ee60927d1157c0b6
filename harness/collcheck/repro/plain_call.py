"""The body of a short script: one call, and a comparison of its result with a list of numbers."""

import re
from typing import Any

from collcheck.oracle.case_plan import CasePlan
from collcheck.repro.calls import CallLines
from collcheck.repro.communicator_calls import method_call
from collcheck.repro.plain_tensors import WIDTH, NotPlainError, Place, Variable, among
from collcheck.spec.collectives import COLLECTIVES, FUNCTIONAL, is_core
from collcheck.spec.communicators import MAKE_THEIR_OUTPUT, owes_a_result
from collcheck.spec.records import Step

_MOST_BYTES = 1 << 26  # the values go through Python's lists


def plain_body(
    plan: CasePlan, is_communicator: bool, device_type: str, hosted: bool
) -> list[str] | None:
    """None if the case needs more than this form can say."""
    case = plan.case
    is_plain = case.mode in ("sync", "async") and not (case.late or case.reuse or case.group)
    has_numbers = case.data != "probe" and (case.op or not case.lossy)
    if not (is_plain and has_numbers) or plan.total_bytes > _MOST_BYTES:
        return None
    try:
        on_device = "" if device_type == "cpu" else ".to(device)"
        lines = _PlainCall(plan, is_communicator).lines(on_device, hosted)
    except NotPlainError:
        return None
    return lines if max(map(len, lines)) <= WIDTH else None


class _PlainCall:
    def __init__(self, plan: CasePlan, is_communicator: bool) -> None:
        self._plan, self._is_communicator = plan, is_communicator
        self._collective = plan.case.collective
        self._makes_output = self._collective in (
            MAKE_THEIR_OUTPUT if is_communicator else FUNCTIONAL
        )
        self._variables: dict[str, Variable] = {}
        self._renamed: dict[str, str] = {}  # from a text in the long form's call
        for rank, step in enumerate(plan.steps):
            if step.aliases or len(step.invocations) > 1:
                raise NotPlainError
            for entries in self._tensor_arguments(step):
                self._add(rank, step, entries)
        written = [each for each in self._variables.values() if each.receivers]
        if len(written) != 1:
            raise NotPlainError
        self._result = written[0]

    def lines(self, on_device: str, hosted: bool) -> list[str]:
        given = [v for v in self._variables.values() if not self._makes_output or v != self._result]
        lines = [line for variable in given for line in variable.creation(on_device)]
        calls = self._calls()
        if found := re.search(r'either\((\w+), "(\w+)", "(\w+)"\)', calls[0]):
            module, name, older_name = found.groups()
            lines.append(f'call = getattr({module}, "{name}", None) or {module}.{older_name}')
            calls = [each.replace(found[0], "call") for each in calls]
        on_error = 'return print(f"rank {rank} raised, which is not this defect: {error!r}")'
        if is_core(self._plan.case) and not self._is_communicator:
            on_error = 'sys.exit(f"rank {rank}: the call raised {error!r}")'
        calls += ["flush()  # makes a lazy device run the call"] * hosted
        lines += ["try:", *(f"    {each}" for each in calls), "except Exception as error:"]
        return [*lines, f"    {on_error}", *self._result.check()]

    def _tensor_arguments(self, step: Step) -> list[Any]:
        """The names of the tensors and lists that a rank passes or gets, inputs first."""
        names = [tensor.name for tensor in step.tensors]
        found = [argument for each in step.invocations for argument in each.args]
        if returned := [tensor.name for tensor in step.tensors if tensor.returned]:
            found.append(returned if isinstance(found[0], list) else returned[0])
        if any(isinstance(each, list) and each and isinstance(each[0], list) for each in found):
            raise NotPlainError
        firsts = [(each[0] if isinstance(each, list) and each else each, each) for each in found]
        return [each for name in names for first, each in firsts if first == name]

    def _add(self, rank: int, step: Step, entries: str | list[str]) -> None:
        is_list, names = isinstance(entries, list), [tensor.name for tensor in step.tensors]
        listed = entries if isinstance(entries, list) else [entries]
        name = listed[0].rstrip("0123456789") + "s" * is_list
        if COLLECTIVES[self._collective].point_to_point:
            name = "tensor"
        variable = self._variables.setdefault(name, Variable(self._plan, name, is_list))
        variable.places[rank] = [Place(rank, names.index(each)) for each in listed]
        self._renamed[f"[{', '.join(listed)}]" if is_list else listed[0]] = name
        if len(set(listed)) < len(listed):
            raise NotPlainError

    def _calls(self) -> list[str]:
        ranks_by_call: dict[str, list[int]] = {}
        for rank, step in enumerate(self._plan.steps):
            if step.invocations:
                ranks_by_call.setdefault(self._call(rank, step), []).append(rank)
        (first, ranks), *others = ranks_by_call.items()
        is_made_by_all = all(step.invocations for step in self._plan.steps)
        if is_made_by_all and not others:
            return [first]
        if is_made_by_all and len(others) == 1:
            return _either_call(among(ranks), first, others[0][0])
        return [
            line
            for call, by in ranks_by_call.items()
            for line in (f"if {among(by)}:", f"    {call}")
        ]

    def _call(self, rank: int, step: Step) -> str:
        (invocation,), result = step.invocations, self._result
        if self._is_communicator:
            call = method_call(invocation, step.case)
            call += f".tensor_split({len(self._plan.steps)})" * result.is_list
            if owes_a_result(invocation, rank):
                call = f"{result.name} = {call}"
        else:
            call = CallLines(step, rank, len(self._plan.steps), "", "").expression()
            if self._makes_output:
                call = f"{result.name} = {call}"
            elif invocation.gives_handle:
                call += "[0].wait()" if step.batched else ".wait()"
        for text, name in self._renamed.items():
            call = re.sub(rf"(?<![\w.]){re.escape(text)}(?!\w)", name, call)
        return call


def _either_call(condition: str, call: str, other: str) -> list[str]:
    """One line where only the root passes a list, as in gather and scatter."""
    for name in ("inputs", "outputs"):
        if call.replace(name, "None") == other:
            return [call.replace(name, f"{name} if {condition} else None")]
        if other.replace(name, "None") == call:
            return [other.replace(name, f"None if {condition} else {name}")]
    return [f"if {condition}:", f"    {call}", "else:", f"    {other}"]
