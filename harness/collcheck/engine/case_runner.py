"""Running a cell's cases on a world, and recording what becomes of each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from collcheck.engine import restarts
from collcheck.engine.deadlines import Deadlines
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.stream import Records, Results, stream
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import Meaning
from collcheck.oracle.judge import judge, judge_refusal
from collcheck.oracle.verdict import Circumstances, Verdict, Worked, verdict
from collcheck.ranks.capacity import free_memory
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import MachineError, ranks_of
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.canaries import canaries_after
from collcheck.spec.cases import Case
from collcheck.spec.collectives import FUNCTIONAL
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import RankResult, RemoteError
from collcheck.spec.rules import RULES

LARGE_BYTES = 64 << 20
_NEW_CRASHES_PER_CELL = 2
_MEMORY_PER_BYTE = 3  # the tensors, and the copies that backends stage them in

OnCase = Callable[[CasePlan, Records | WorldLostError, Sequence[Breach]], None]  # sees each case


class StopCell(Exception):
    """The cell has its outcome, and nothing more can be learnt from it."""


class HarnessError(Exception):
    """A mistake in the suite itself, on a rank."""


class Judged(NamedTuple):
    plan: CasePlan
    result: Records | WorldLostError
    breaches: Sequence[Breach] | None  # None for a clean refusal


class CaseRunner:
    def __init__(
        self,
        supervisor: Supervisor,
        size: int,
        settings: Settings,
        builder: ResultBuilder,
        on_case: OnCase,
    ) -> None:
        self.deadlines = Deadlines(supervisor.target, size, settings.case_timeout, builder)
        self.cut_off = ""  # why no further case of the cell is tried
        self._supervisor, self._size, self._settings = supervisor, size, settings
        self._builder, self._on_case = builder, on_case
        self._was_accepted: dict[Case, bool] = {}  # by the call, whatever its data
        self._accepted_kinds: set[Case] = set()
        self._budget = restarts.RestartBudget(builder)
        self._new_crashes = 0

    def judged(self, cases: Sequence[Case], may_refuse: bool) -> Iterator[Judged]:
        """Run and record every case. With `may_refuse`, clean refusals are passed over."""
        if self.cut_off:
            self._builder.leave_untried(len(cases), self.cut_off)
            return
        if any(case.collective in FUNCTIONAL for case in cases):
            self._supervisor.preload("torch._dynamo")  # their first call imports it, in seconds
        is_damaged, counted_before = False, self._builder.cases
        refusals: dict[str, tuple[Verdict, Case]] = {}  # the last of each collective
        results = self._stream(cases, self._budget.admits)
        with closing(results):
            for plan, result in results:
                found = self._verdict(plan, result)
                breaches = self._record(plan, result, found, may_refuse)
                self._on_case(plan, result, breaches or ())
                yield Judged(plan, result, breaches)
                if not isinstance(result, WorldLostError) and breaches != []:
                    is_damaged |= restarts.may_have_damaged_memory(result)
                    if found.raised:
                        refusals[plan.case.collective] = found, plan.case
                if breaches and self._is_cut_off_by(breaches):
                    left = len(cases) - (self._builder.cases - counted_before)
                    self._builder.leave_untried(left, self.cut_off)
                    is_damaged = True
                    break
        if is_damaged:
            restarts.start_afresh(self._supervisor)
        for found, case in () if self.cut_off else refusals.values():
            assert found.raised
            self.check_recovery(found.raised, case)
            if found.outcome == "unsupported":
                self._check_steadiness(found, case)

    def accepts(self, cases: Sequence[Case]) -> bool:
        """Whether the backend takes all these calls in a fresh world. They are not recorded."""
        restarts.start_afresh(self._supervisor)
        with closing(self._stream(cases)) as results:
            return all(self._verdict(plan, each).outcome == "pass" for plan, each in results)

    def check_recovery(self, raised: RemoteError, case: Case | None) -> None:
        """A refusal can break the group, and later cells would take the blame."""
        if not self._supervisor.is_live:
            return
        failing = self._supervisor.failing_canaries.setdefault(self._size, set())
        canaries = [each for each in canaries_after(case, self._size) if each not in failing]
        for canary, (plan, result, breaches) in self._failures_among(canaries).items():
            if self._failures_among([canary]):
                failing.add(canary)
            elif breaches and case and canary not in self._failures_among([case, canary]):
                # a wrong result in which the refusal had no part
                self._on_case(plan, result, self._builder.add(breaches))
            else:
                failure = breaches[0].message if breaches else self._failure_of(plan, result)
                message = f"after {raised.summary}\nthe next {canary.collective} failed: {failure}"
                self._builder.add([Breach("error", "refusal.recovers", message, case)])

    def _check_steadiness(self, refusal: Verdict, case: Case) -> None:
        """A rare error can pass for a refusal, so a doubtful one must come again."""
        is_doubtful = refusal.meaning is Meaning.UNRECOGNIZED or case.kin in self._accepted_kinds
        if not is_doubtful or mode_of(case.mode).overlaps or not self._supervisor.is_live:
            return
        for plan, result in self._stream([case]):
            if self._verdict(plan, result).outcome == "pass":
                self._builder.add(
                    self._inconsistent_refusal(case, was_accepted=True, earlier=refusal.message)
                )

    def _stream(
        self, cases: Iterable[Case], admits: Callable[[Case], bool] = lambda case: True
    ) -> Results:
        deadlines, plans = self.deadlines, self._plans(cases)
        return stream(
            self._supervisor, self._size, plans, deadlines.of, deadlines.for_polling, admits
        )

    def _is_cut_off_by(self, breaches: Sequence[Breach]) -> bool:
        """New hangs and crashes end a cell, to save time. Known ones must not hide later cases."""
        for breach in (each for each in breaches if each.known is None):
            self._new_crashes += breach.outcome == "crash"
            if RULES[breach.rule].stalls:
                self.cut_off = "an earlier case of the cell hung"
            elif self._new_crashes >= _NEW_CRASHES_PER_CELL:
                self.cut_off = f"{self._new_crashes} earlier cases of the cell crashed"
        return bool(self.cut_off)

    def _failures_among(self, cases: Sequence[Case]) -> dict[Case, Judged]:
        """A failure costs the world, so that the next try is in a fresh one."""
        failures = {}
        for plan, result in self._stream(cases):
            if self._verdict(plan, result).outcome != "pass":
                failures[plan.case] = Judged(plan, result, None)
            elif breaches := judge(plan, _records(result)):
                failures[plan.case] = Judged(plan, result, breaches)
        if failures:
            restarts.start_afresh(self._supervisor)
        return failures

    def _failure_of(self, plan: CasePlan, result: Records | WorldLostError) -> str:
        raised = self._verdict(plan, result).raised
        return raised.summary if raised else str(result)

    def _verdict(self, plan: CasePlan, result: Records | WorldLostError) -> Verdict:
        ranks, case = ranks_of(result), plan.case
        if not any(isinstance(each, RemoteError) for each in ranks):
            return verdict(ranks, Circumstances())
        worked = Worked.SAME_KIND if case.kin in self._accepted_kinds else Worked.NOTHING
        # Among calls in flight, one may be refused for the number of those before it.
        if self._was_accepted.get(case.call) and not mode_of(case.mode).overlaps:
            worked = Worked.SAME_CALL
        refusals, rule = self._supervisor.target.refusals, self._builder.rule_against_refusing(case)
        found = verdict(ranks, Circumstances(refusals, rule, worked, _is_large(plan)))
        raise_suite_or_machine_error(found, _is_large(plan))
        return found

    def _record(
        self, plan: CasePlan, result: Records | WorldLostError, found: Verdict, may_refuse: bool
    ) -> Sequence[Breach] | None:
        """The breaches of one case; None if it was cleanly refused."""
        case, records = plan.case, _records(result)
        breaches = judge(plan, records)
        if found.outcome == "not_run":
            if not breaches:
                self._builder.skip("not_run", f"too little memory: {found.message}")
                return None
        elif found.outcome == "pass":
            self.deadlines.note_return(self._supervisor.last_wait)
            self._budget.note_return(case)
            self._accepted_kinds.add(case.kin)
            breaches += self._inconsistent_refusal(case, was_accepted=True)
        elif isinstance(result, WorldLostError):
            if found.outcome == "hang":
                self.deadlines.note_hang(case)
            self._budget.note_loss(case)
            breaches.append(Breach(found.outcome, result.rule, str(result), case))
        else:
            if not self._supervisor.is_live:
                self._budget.note_costly_refusal(case)
            self._inconsistent_refusal(case, was_accepted=False)
            breaches += breaches_of(found, case) + judge_refusal(plan, records, found)
        if found.outcome == "unsupported":
            self._builder.note_refusal(found)
            if not breaches:
                self._builder.add_refusal(found, case, may_refuse)
                return None
        return self._builder.add(breaches, case)

    def _inconsistent_refusal(
        self, case: Case, was_accepted: bool, earlier: str = ""
    ) -> list[Breach]:
        """An exception that comes and goes is a failure, and no lack of support."""
        if self._was_accepted.setdefault(case.call, was_accepted) or not was_accepted:
            return []
        message = f"earlier the same call was refused, and now it returns\n{earlier}".strip()
        return [Breach("error", "refusal.steady", message, case)]

    def _plans(self, cases: Iterable[Case]) -> Iterator[CasePlan]:
        for case in cases:
            plan = CasePlan(
                case, self._size, self._settings.seed, self._supervisor.target.behaviours
            )
            needed = plan.total_bytes * _MEMORY_PER_BYTE
            if not _is_large(plan) or needed < free_memory():
                yield plan
            else:
                self._builder.skip("not_run", f"too little memory: needs {needed / 2**30:.1f} GiB")


def raise_suite_or_machine_error(found: Verdict, is_large: bool) -> None:
    """After an error of the suite or the machine, nothing in the cell can be trusted."""
    if found.raised and found.meaning is Meaning.SUITE_ERROR:
        raise HarnessError(found.raised.traceback)
    if found.outcome == "not_run" and not (is_large and found.meaning is Meaning.NO_MEMORY):
        raise MachineError(found.message)


def breaches_of(found: Verdict, case: Case | None) -> list[Breach]:
    """The rule that an exception broke, if any. An error also shows where it was raised."""
    if not found.rule or not found.raised:
        return []
    is_refusal = found.meaning in (Meaning.UNSUPPORTED, Meaning.LIMIT, Meaning.REJECTED)
    message = found.message if is_refusal else f"{found.message}\n{found.raised.traceback}"
    is_only_refused = found.rule in ("refusal.core", "refusal.declared") and found.is_refusal
    return [Breach(found.outcome, found.rule, message.strip(), case, refused=is_only_refused)]


def _is_large(plan: CasePlan) -> bool:
    return plan.total_bytes >= LARGE_BYTES


def _records(result: Records | WorldLostError) -> Records:
    answers = result.answers if isinstance(result, WorldLostError) else result
    return [answer if isinstance(answer, RankResult) else None for answer in answers]
