"""The `check` function of a script: what each rank does, with the ranks' common lines shared."""

import itertools
import textwrap
from collections.abc import Callable, Sequence

from collcheck.oracle.case_plan import CasePlan
from collcheck.repro.calls import CallLines
from collcheck.repro.communicator_calls import CommunicatorLines
from collcheck.repro.modes import call_of
from collcheck.repro.operands import OperandLines
from collcheck.spec.calls import REDUCED
from collcheck.spec.cases import Case
from collcheck.spec.collectives import is_core
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import flights, mode_of, wait_order
from collcheck.spec.rules import RULES

Lines = list[str]
_WIDTH = 88
# A script for one of these shows how the call ends, so it need not look at the results.
_ABOUT_RETURNING = ("call.returns", "call.survives", "call.no_fault", "refusal.declared")


def body_of(
    plans: Sequence[CasePlan],
    rule: str,
    checks_all: bool,
    canaries: Sequence[Case],
    is_communicator: bool,
) -> str:
    """Unless `checks_all`, the earlier calls are made and not checked. No canary may raise."""
    if not plans:
        return "def check(rank, device, store):\n    pass"
    groups = flights(plans, lambda plan: plan.case.mode)
    names = [f"call_{at + 1}" for at in range(len(groups))] if len(groups) > 1 else ["check"]
    functions = []
    for name, flight in zip(names, groups, strict=True):
        context = LAYOUTS[flight[-1].case.layout].context
        is_canary = flight[-1].case in canaries
        lines = _OverlappedCalls(flight, rule, is_canary, is_communicator).lines(
            checks_all or flight is groups[-1]
        )
        if mode_of(flight[-1].case.mode).on_side_stream:
            lines = [f"with {call_of('side_stream')}:", *_indented(lines)]
        decorators = [f"@torch.{context}()"] if context else []
        functions.append([*decorators, f"def {name}(rank, device, store):", *_indented(lines)])
    if len(groups) > 1:
        calls = [f"{name}(rank, device, store)" for name in names]
        functions.append(["def check(rank, device, store):", *_indented(calls)])
    return "\n\n\n".join("\n".join(map(_wrapped, lines)) for lines in functions)


class _OverlappedCalls:
    """One call, or several that are all issued before any is waited for."""

    def __init__(
        self, plans: Sequence[CasePlan], rule: str, is_canary: bool, is_communicator: bool
    ) -> None:
        self._plans, self._rule = plans, rule
        is_in_the_core = not is_communicator and all(is_core(plan.case) for plan in plans)
        self._must_return = is_canary or is_in_the_core
        # A communicator's lines check the traits themselves, since its results are other tensors.
        self._checks_traits = rule == "tensor.metadata" and not is_communicator
        call_lines = CommunicatorLines if is_communicator else CallLines
        self._ranks = range(len(plans[0].steps))
        self._turns = range(len(plans))
        self._calls, self._operands = {}, {}
        for (turn, plan), rank in itertools.product(enumerate(plans), self._ranks):
            suffix, step = (f"_{turn + 1}" if len(plans) > 1 else ""), plan.steps[rank]
            self._calls[rank, turn] = call_lines(step, rank, len(self._ranks), rule, suffix)
            self._operands[rank, turn] = [
                OperandLines(plan, rank, index, suffix, is_communicator)
                for index in range(len(step.tensors))
            ]

    def lines(self, is_checked: bool) -> Lines:
        lines = self._of_operands(OperandLines.creation)
        lines += self._in_turn(lambda rank, turn: self._calls[rank, turn].preparation())
        if self._checks_traits:
            lines += self._of_operands(
                lambda o: [] if o.is_returned else [f"{o.name}_traits = traits({o.name})"]
            )
        calls = self._in_turn(lambda rank, turn: self._calls[rank, turn].issue())
        if block := mode_of(self._plans[0].case.mode).block:
            group = (
                f"subgroup({self._plans[0].case.group})" if self._plans[0].case.group else "None"
            )
            lines += ["def calls():", *_indented(calls)]
            calls = [call_of(block, call="calls", group=group)]
        else:
            calls += self._by_rank(self._waits)
        lines += ["try:", *_indented([*calls, "flush()"]), "except Exception as error:"]
        lines += _indented(self._on_refusal(is_checked))
        return lines + (self._checks() if is_checked else [])

    def _waits(self, rank: int) -> Lines:
        order = wait_order(len(self._plans), rank)
        return [line for turn in order for line in self._calls[rank, turn].waits()]

    def _on_refusal(self, is_checked: bool) -> Lines:
        is_forbidden = RULES[self._rule].forbids_raising and is_checked
        if is_forbidden or self._must_return:
            return ['sys.exit(f"rank {rank}: the call raised {error!r}")']
        lines = ['print(f"rank {rank}: the call raised, which is not this defect: {error!r}")']
        if self._rule == "refusal.clean" and is_checked:
            lines += self._of_operands(OperandLines.unchanged)
        return [*lines, *self._of_operands(OperandLines.surroundings), "return"]

    def _checks(self) -> Lines:
        plan, rule = self._plans[-1], self._rule
        if plan.pool.rule == "refusal.required" and len(plan.members) > 1:
            case = plan.case
            reason = f"{case.op} has no meaning on {case.dtype}, and the call returned"
            return self._by_rank(
                lambda rank: [f'sys.exit("{reason}")'] if rank in plan.members else []
            )
        # An overrun of an expanded tensor ends the process one time, and corrupts values the next.
        if rule in _ABOUT_RETURNING and plan.case.layout != "expanded":
            return []
        # The evidence of the rule comes first.
        sections = [self._of_operands(OperandLines.result)]
        sections.insert(rule != "tensor.neighbours", self._of_operands(OperandLines.surroundings))
        sections.insert(0, self._in_turn(lambda rank, turn: self._calls[rank, turn].checks()))
        if self._checks_traits:
            same = 'require(traits({0}) == {0}_traits, f"{{{0}_traits}} became {{traits({0})}}")'
            sections[0] += self._of_operands(
                lambda o: [] if o.is_returned else [same.format(o.name)]
            )
        if rule == "reduction.identical":
            sections.append(self._in_turn(self._agreement))
        return [line for section in sections for line in section]

    def _agreement(self, rank: int, turn: int) -> Lines:
        plan = self._plans[turn]
        return [
            f'agree("{lines.name}", {lines.name}, store, rank, first={plan.members[0]})'
            for lines, each in zip(
                self._operands[rank, turn], plan.calls[rank].operands, strict=True
            )
            if each.segments[0].source == REDUCED
        ]

    def _of_operands(self, lines: Callable[[OperandLines], Lines]) -> Lines:
        return self._in_turn(
            lambda rank, turn: [line for each in self._operands[rank, turn] for line in lines(each)]
        )

    def _in_turn(self, lines: Callable[[int, int], Lines]) -> Lines:
        return self._by_rank(lambda rank: [x for turn in self._turns for x in lines(rank, turn)])

    def _by_rank(self, lines: Callable[[int], Lines]) -> Lines:
        """The lines that all ranks start and end with, around a branch for the rest."""
        listed = [lines(rank) for rank in self._ranks]
        head = _common_start(listed)
        tail = _common_start([each[len(head) :][::-1] for each in listed])[::-1]
        if any(line.startswith(" ") for each in listed for line in each) and head != max(listed):
            head, tail = [], []  # a block must stay whole
        branches: dict[tuple[str, ...], list[int]] = {}
        for rank, each in enumerate(listed):
            if own := tuple(each[len(head) : len(each) - len(tail)]):
                branches.setdefault(own, []).append(rank)
        for own, ranks in branches.items():
            test = f"rank == {ranks[0]}" if len(ranks) == 1 else f"rank in {tuple(ranks)}"
            head += [f"if {test}:", *_indented(own)]
        return head + tail


def _common_start(listed: Sequence[Lines]) -> Lines:
    alike = itertools.takewhile(lambda lines: len(set(lines)) == 1, zip(*listed, strict=False))
    return [lines[0] for lines in alike]


def _indented(lines: Sequence[str]) -> Lines:
    return [f"    {line}" for line in lines]


def _wrapped(line: str) -> str:
    """Long lines are calls with literal values, so a break after a comma is within brackets."""
    if "torch.tensor(" not in line and "dist." not in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    words = line.strip().replace(" ", "\0").replace(",\0", ", ")
    lines = textwrap.fill(
        words,
        _WIDTH,
        initial_indent=indent[4:],
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines.replace("\0", " ")
