"""Making a cell's calls on its world, and giving the verdict on each. Nothing is recorded here."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from collcheck.engine import restarts
from collcheck.engine.deadlines import Deadlines
from collcheck.engine.fitting import Fitter
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.stream import Records, Results, stream
from collcheck.engine.substitutes import substituted
from collcheck.engine.trials import Trials, records_of
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import Meaning
from collcheck.oracle.judge import judge
from collcheck.oracle.verdict import Circumstances, Verdict, Worked, verdict
from collcheck.ranks.capacity import free_memory
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import MachineError, ranks_of
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import RemoteError

LARGE_BYTES = 64 << 20
_MEMORY_PER_BYTE = 3  # the tensors, and the copies that backends stage them in


class HarnessError(Exception):
    """A mistake in the suite itself, on a rank."""


class Judged(NamedTuple):
    plan: CasePlan
    result: Records | WorldLostError
    breaches: Sequence[Breach] | None  # None for a clean refusal


class Caller:
    def __init__(
        self, supervisor: Supervisor, size: int, settings: Settings, builder: ResultBuilder
    ) -> None:
        self.deadlines = Deadlines(supervisor.target, size, settings, builder)
        self.fitter = Fitter(supervisor.target, builder.cell, builder.environment)
        self.cut_off = ""  # why no further case of the cell is tried
        self.was_accepted: dict[Case, bool] = {}  # by the call, whatever its data
        self.accepted_kinds: set[Case] = set()
        self._supervisor, self._size, self._settings = supervisor, size, settings
        self._builder = builder
        self._trials = Trials(supervisor, size, self.fitter, self.stream)

    def fitted(self, cases: Iterable[Case], may_substitute: bool = True) -> list[Case]:
        """The cases as this target is asked them. Those that have no meaning for it are dropped."""
        found = []
        for case in filter(None, map(self.fitter.expressed, cases)):
            if may_substitute and self._supervisor.target.communicator and not self.cut_off:
                case = substituted(case, self._builder.cell, self._trials.is_refused)
            if declared := self.fitter.declared(case):
                found.append(declared)
            else:
                self._builder.has_cases_outside_its_sizes = True
        return found

    def canaries_after(self, refused: Case | None) -> list[Case]:
        canaries = self.fitter.canaries_after(refused)
        if self._supervisor.target.communicator:
            usable = (substituted(canary, None, self._trials.is_refused) for canary in canaries)
            canaries = [each for each in usable if not self._trials.is_refused(each)]
        return [*filter(None, map(self.fitter.declared, canaries))]

    def stream(
        self,
        cases: Iterable[Case],
        admits: Callable[[CasePlan], bool] = lambda plan: True,
        done: Counter[int] | None = None,
    ) -> Results:
        deadlines, plans = self.deadlines, self._plans(cases, Counter() if done is None else done)
        return stream(
            self._supervisor, self._size, plans, deadlines.of, deadlines.for_polling, admits
        )

    def verdict(self, plan: CasePlan, result: Records | WorldLostError) -> Verdict:
        ranks, case = ranks_of(result), plan.case
        if not any(isinstance(each, RemoteError) for each in ranks):
            return verdict(ranks, Circumstances())
        # A communicator may decline a size with a bare NotImplementedError, as its interface says.
        may_decline = self._supervisor.target.communicator and all(
            "NotImplementedError" in each.classes for each in ranks if isinstance(each, RemoteError)
        )
        is_akin = case.kin in self.accepted_kinds and not may_decline
        worked = Worked.SAME_KIND if is_akin else Worked.NOTHING
        # Among calls in flight, one may be refused for the number of those before it.
        if self.was_accepted.get(case.call) and not mode_of(case.mode).overlaps:
            worked = Worked.SAME_CALL
        refusals, rule = self._supervisor.target.refusals, self._builder.rule_against_refusing(case)
        found = verdict(ranks, Circumstances(refusals, rule, worked, _is_large(plan)))
        raise_suite_or_machine_error(found, _is_large(plan))
        return found

    def failures_among(self, cases: Sequence[Case]) -> dict[Case, Judged]:
        """A failure costs the world, so that the next try is in a fresh one."""
        failures = {}
        for plan, result in self.stream(cases):
            if self.verdict(plan, result).outcome != "pass":
                failures[plan.case] = Judged(plan, result, None)
            elif breaches := judge(plan, records_of(result)):
                failures[plan.case] = Judged(plan, result, breaches)
        if failures:
            restarts.start_afresh(self._supervisor)
        return failures

    def failure_of(self, plan: CasePlan, result: Records | WorldLostError) -> str:
        """In words; nothing if the case passed."""
        found = self.verdict(plan, result)
        if found.outcome != "pass":
            return found.raised.summary if found.raised else str(result)
        return next((breach.message for breach in judge(plan, records_of(result))), "")

    def accepts(self, cases: Sequence[Case]) -> bool:
        """Whether the backend takes all these calls. They are not recorded."""
        with closing(self.stream(cases)) as results:
            return all(self.verdict(plan, each).outcome == "pass" for plan, each in results)

    def plan(self, case: Case) -> CasePlan:
        return CasePlan(case, self._size, self._settings.seed, self._supervisor.target.behaviours)

    def _plans(self, cases: Iterable[Case], done: Counter[int]) -> Iterator[CasePlan]:
        for case in cases:
            plan = self.plan(case)
            needed = plan.total_bytes * _MEMORY_PER_BYTE
            if not _is_large(plan) or needed < free_memory():
                yield plan
            else:
                done[id(case)] += 1
                self._builder.skip("not_run", f"too little memory: needs {needed / 2**30:.1f} GiB")


def raise_suite_or_machine_error(found: Verdict, is_large: bool) -> None:
    """After an error of the suite or the machine, nothing in the cell can be trusted."""
    if found.raised and found.meaning is Meaning.SUITE_ERROR:
        raise HarnessError(found.raised.traceback)
    if found.outcome == "not_run" and not (is_large and found.meaning is Meaning.NO_MEMORY):
        raise MachineError(found.message)


def _is_large(plan: CasePlan) -> bool:
    return plan.total_bytes >= LARGE_BYTES
