"""Running a cell's cases on a world, and recording what becomes of each."""

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from collcheck.engine import restarts
from collcheck.engine.deadlines import Deadlines
from collcheck.engine.fitting import Fitter
from collcheck.engine.known_refusals import KnownRefusals, Trial, is_always_tried, is_batched
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.stream import Records, Results, stream
from collcheck.engine.substitutes import substituted
from collcheck.engine.trials import Trials, records_of
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import Meaning, ends_the_device, lacks_the_method
from collcheck.oracle.judge import judge, judge_refusal
from collcheck.oracle.lossy_error import measured_error
from collcheck.oracle.verdict import Circumstances, Verdict, Worked, verdict
from collcheck.ranks.capacity import free_memory
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import MachineError, ranks_of
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.collectives import FUNCTIONAL
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import FAILURES, Breach
from collcheck.spec.records import RemoteError
from collcheck.spec.rules import RULES

LARGE_BYTES = 64 << 20
SLOW_IMPORT = "torch._dynamo"  # the first functional collective imports it, in seconds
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
        known_refusals: KnownRefusals,
    ) -> None:
        self.deadlines = Deadlines(supervisor.target, size, settings.case_timeout, builder)
        self.cut_off = ""  # why no further case of the cell is tried
        self._supervisor, self._size, self._settings = supervisor, size, settings
        self._builder, self._on_case = builder, on_case
        self._was_accepted: dict[Case, bool] = {}  # by the call, whatever its data
        self._accepted_kinds: set[Case] = set()
        self._budget = restarts.LossBudget(builder)
        self._known, self._refusals = known_refusals, supervisor.target.refusals
        self._suspects_refusals = True
        self._harms_seen: set[str] = set()  # the known defects by which refusals broke the group
        self._new_crashes = 0
        self.fitter = Fitter(supervisor.target, builder.cell, builder.environment)
        self._trials = Trials(supervisor, size, self.fitter, self._stream)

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
        if not self._supervisor.target.communicator:
            return canaries
        usable = (substituted(canary, None, self._trials.is_refused) for canary in canaries)
        found = (self.fitter.declared(each) for each in usable if not self._trials.is_refused(each))
        return [canary for canary in found if canary]

    def judged(self, cases: Sequence[Case], may_refuse: bool) -> Iterator[Judged]:
        """Run and record every case. With `may_refuse`, clean refusals are passed over."""
        if self.cut_off:
            self._builder.leave_untried(len(cases), self.cut_off)
            return
        if any(case.collective in FUNCTIONAL for case in cases):
            self._supervisor.preload(SLOW_IMPORT)
        inferred = self._inferred_refusals(cases)
        refusals: dict[str, tuple[Verdict, Case]] = {}  # the last of each collective
        left = list(cases)
        while left:
            left = yield from self._judged_until_broken(left, may_refuse, inferred, refusals)
        for found, case in () if self.cut_off else refusals.values():
            assert found.raised
            self.check_recovery(found.raised, case)
            if found.outcome == "unsupported":
                self._check_steadiness(found, case)

    def _judged_until_broken(
        self,
        cases: list[Case],
        may_refuse: bool,
        inferred: Mapping[Case, Verdict],
        refusals: dict[str, tuple[Verdict, Case]],
    ) -> Generator[Judged, None, list[Case]]:
        """Returns the cases that are left, if a refusal may have broken the group."""
        is_damaged, done = False, Counter[int]()
        refused: dict[Hashable, Case] = {}  # in the live world, by kind

        def admits(plan: CasePlan) -> bool:
            is_admitted = self._admits(plan, inferred, may_refuse)
            done[id(plan.case)] += not is_admitted
            return is_admitted

        results = self._stream(cases, admits, done)
        with closing(results):
            for plan, result in results:
                found = self._verdict(plan, result)
                wrong = judge(plan, records_of(result))
                is_suspect = refused and self._is_new_failure(plan, found, wrong)
                if is_suspect and self._suspects_refusals:
                    results.close()
                    if self._blames_a_refusal(list(refused.values())):
                        return _without(cases, done)
                    self._suspects_refusals = False
                    is_damaged = True
                done[id(plan.case)] += 1
                breaches = self._record(plan, result, found, wrong, may_refuse)
                self._on_case(plan, result, breaches or ())
                yield Judged(plan, result, breaches)
                if not isinstance(result, WorldLostError) and breaches != []:
                    is_damaged |= restarts.may_have_damaged_memory(result)
                    if found.raised:
                        refusals[plan.case.collective] = found, plan.case
                        refused[plan.case.kind] = plan.case
                if not self._supervisor.is_live:
                    refused.clear()
                elif found.raised and self._harm_known_of(plan.case) in self._harms_seen:
                    results.close()  # a canary would only show that again, perhaps by hanging
                    del refusals[plan.case.collective]
                    is_damaged = True
                if breaches and self._is_cut_off_by(breaches):
                    self._builder.leave_untried(len(cases) - done.total(), self.cut_off)
                    restarts.start_afresh(self._supervisor)
                    return []
        if is_damaged:
            restarts.start_afresh(self._supervisor)
        return _without(cases, done)

    def _admits(self, plan: CasePlan, inferred: Mapping[Case, Verdict], may_refuse: bool) -> bool:
        refusal = inferred.get(plan.case) if inferred else None
        if not refusal and (earlier := self._known.seen_before(plan)):
            refusal = earlier if self._may_infer(plan.case) else None
        if refusal is None:
            return self._budget.admits(plan.case)
        self._builder.add_inferred(refusal, plan.case, may_refuse)
        return False

    def _may_infer(self, case: Case) -> bool:
        """A refusal that would be a failure must be seen."""
        builder = self._builder
        return not is_always_tried(builder.cell, case) and not builder.rule_against_refusing(case)

    def _inferred_refusals(self, cases: Sequence[Case]) -> dict[Case, Verdict]:
        """The trial calls come first, since they cannot be made in the middle of a stream."""
        target, cell = self._supervisor.target, self._builder.cell
        entries = [each for each in target.ruled_out if each.applies_to(self._builder.environment)]
        found: dict[Case, Verdict | None] = {}
        for case in cases:
            entry = next((each for each in entries if each.covers(cell, case)), None)
            has_layout = case.layout != "contiguous" and self._size > 1
            is_risky = is_batched(case) and self._harm_known_of(case) is not None
            if (entry or has_layout or is_risky) and case not in found and self._may_infer(case):
                found[case] = self._known.of_ruled_out(entry, self._try_out) if entry else None
                if is_risky and not found[case]:
                    found[case] = self._known.of_unbatched(case, self._try_out)
                if has_layout and not found[case]:
                    found[case] = self._known.of_layout(self._plan(case), self._try_out)
        return {case: refusal for case, refusal in found.items() if refusal}

    def _harm_known_of(self, case: Case) -> str | None:
        """The reason, if the target says that refusing this call breaks the group."""
        return self._builder.known_reason(Breach("error", "refusal.recovers", "", case))

    def _add_harm(self, breach: Breach) -> None:
        (added,) = self._builder.add([breach])
        self._harms_seen |= {added.known} if added.known else set()

    def _try_out(self, case: Case) -> Trial | None:
        """It is not recorded. If it does harm, the cases that it stands for are made instead."""
        if (fitted := self.fitter.fitted(case)) is None:
            return None
        ((plan, result),) = self._stream([fitted])
        found, is_lost = verdict(ranks_of(result), Circumstances(self._refusals)), not self._is_live
        if isinstance(result, WorldLostError):
            return None
        if restarts.may_have_damaged_memory(result):
            restarts.start_afresh(self._supervisor)
        if not found.raised:
            return None
        harm = (
            judge(plan, result) or judge_refusal(plan, result, found) or _device_ended(found, case)
        )
        is_clean = found.outcome == "unsupported" and not harm
        if self._is_live and self._failures_among(self.canaries_after(None)):
            is_clean = False
        return Trial(plan, found, is_clean, is_lost)

    def _is_new_failure(self, plan: CasePlan, found: Verdict, wrong: Sequence[Breach]) -> bool:
        is_failure = found.outcome in FAILURES and found.rule and not found.is_refusal
        breaches = (
            [*wrong, Breach(found.outcome, found.rule or "", "", plan.case)]
            if is_failure
            else wrong
        )
        return any(self._builder.known_reason(breach) is None for breach in breaches)

    def _blames_a_refusal(self, refused: Sequence[Case]) -> bool:
        """Whether a plain call fails after one of these refusals, and not before it."""
        canary = next(iter(self.canaries_after(None)), None)
        if canary is None:
            return False
        restarts.start_afresh(self._supervisor)
        cases = [canary]
        for turn, case in enumerate(refused, start=1):
            cases += [case, replace(canary, draw=turn)]
        last: tuple[RemoteError | None, Case | None] = None, None
        failure = ""
        with closing(self._stream(cases)) as results:
            for plan, result in results:
                if plan.case.call != canary:
                    last = self._verdict(plan, result).raised, plan.case
                elif failure := self._failure_of(plan, result):
                    break
        restarts.start_afresh(self._supervisor)
        raised, blamed = last
        if not (failure and raised and blamed):
            return False
        self._add_harm(_not_recovered(raised, blamed, canary, failure))
        self._budget.note_harmful_refusal(blamed)
        return True

    def accepts(self, cases: Sequence[Case]) -> bool:
        """Whether the backend takes all these calls. They are not recorded."""
        with closing(self._stream(cases)) as results:
            return all(self._verdict(plan, each).outcome == "pass" for plan, each in results)

    def check_recovery(self, raised: RemoteError, case: Case | None) -> None:
        """A refusal can break the group, and later cells would take the blame."""
        if not self._supervisor.is_live:
            return
        failing = self._supervisor.failing_canaries.setdefault(min(self._size, 2), set())
        own = None if lacks_the_method(raised) else case
        canaries = [each for each in self.canaries_after(own) if each not in failing]
        for canary, (plan, result, breaches) in self._failures_among(canaries).items():
            breach = _not_recovered(raised, case, canary, self._failure_of(plan, result))
            if self._builder.known_reason(breach) is not None:
                self._add_harm(breach)  # confirming a known defect is not worth two worlds
            elif self._failures_among([canary]):
                failing.add(canary)
            elif breaches and case and self._is_harmless(case, canary):
                self._on_case(plan, result, self._builder.add(breaches))
            else:
                self._builder.add([breach])

    def _is_harmless(self, refused: Case, canary: Case) -> bool:
        """A call that was refused as part of a block may be accepted alone, which shows nothing."""
        failures = self._failures_among([refused, canary])
        return refused in failures and canary not in failures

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
        self,
        cases: Iterable[Case],
        admits: Callable[[CasePlan], bool] = lambda plan: True,
        done: Counter[int] | None = None,
    ) -> Results:
        deadlines, plans = self.deadlines, self._plans(cases, Counter() if done is None else done)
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
            elif breaches := judge(plan, records_of(result)):
                failures[plan.case] = Judged(plan, result, breaches)
        if failures:
            restarts.start_afresh(self._supervisor)
        return failures

    def _failure_of(self, plan: CasePlan, result: Records | WorldLostError) -> str:
        """In words; nothing if the case passed."""
        found = self._verdict(plan, result)
        if found.outcome != "pass":
            return found.raised.summary if found.raised else str(result)
        return next((breach.message for breach in judge(plan, records_of(result))), "")

    def _verdict(self, plan: CasePlan, result: Records | WorldLostError) -> Verdict:
        ranks, case = ranks_of(result), plan.case
        if not any(isinstance(each, RemoteError) for each in ranks):
            return verdict(ranks, Circumstances())
        # A communicator may decline a size with a bare NotImplementedError, as its interface says.
        may_decline = self._supervisor.target.communicator and all(
            "NotImplementedError" in each.classes for each in ranks if isinstance(each, RemoteError)
        )
        is_akin = case.kin in self._accepted_kinds and not may_decline
        worked = Worked.SAME_KIND if is_akin else Worked.NOTHING
        # Among calls in flight, one may be refused for the number of those before it.
        if self._was_accepted.get(case.call) and not mode_of(case.mode).overlaps:
            worked = Worked.SAME_CALL
        refusals, rule = self._supervisor.target.refusals, self._builder.rule_against_refusing(case)
        found = verdict(ranks, Circumstances(refusals, rule, worked, _is_large(plan)))
        raise_suite_or_machine_error(found, _is_large(plan))
        return found

    def _record(
        self,
        plan: CasePlan,
        result: Records | WorldLostError,
        found: Verdict,
        breaches: list[Breach],
        may_refuse: bool,
    ) -> Sequence[Breach] | None:
        """The breaches of one case; None if it was cleanly refused."""
        case, records = plan.case, records_of(result)
        if found.outcome == "not_run":
            if not breaches:
                self._builder.skip("not_run", f"too little memory: {found.message}")
                return None
        elif found.outcome == "pass":
            self.deadlines.note_return(self._supervisor.last_wait)
            self._budget.note_return(case)
            self._known.note_return(plan)
            self._accepted_kinds.add(case.kin)
            if case.lossy and (entry := self.fitter.lossy_entry(case)) is not None:
                self._builder.note_loss(entry, measured_error(plan, records))
            breaches += self._inconsistent_refusal(case, was_accepted=True)
        elif isinstance(result, WorldLostError):
            if found.outcome == "hang":
                self.deadlines.note_hang(case)
            self._budget.note_loss(case)
            breaches.append(Breach(found.outcome, result.rule, str(result), case))
        else:
            self._inconsistent_refusal(case, was_accepted=False)
            breaches += breaches_of(found, case) + judge_refusal(plan, records, found)
            breaches += _device_ended(found, case)
            if found.outcome == "unsupported" and not breaches and not self._is_live:
                self._known.note_costly(plan, found)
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

    @property
    def _is_live(self) -> bool:
        return self._supervisor.is_live

    def _plan(self, case: Case) -> CasePlan:
        return CasePlan(case, self._size, self._settings.seed, self._supervisor.target.behaviours)

    def _plans(self, cases: Iterable[Case], done: Counter[int]) -> Iterator[CasePlan]:
        for case in cases:
            plan = self._plan(case)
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


def breaches_of(found: Verdict, case: Case | None) -> list[Breach]:
    """The rule that an exception broke, if any. An error also shows where it was raised."""
    if not found.rule or not found.raised:
        return []
    is_refusal = found.meaning in (Meaning.UNSUPPORTED, Meaning.LIMIT, Meaning.REJECTED)
    message = found.message if is_refusal else f"{found.message}\n{found.raised.traceback}"
    is_only_refused = found.rule in ("refusal.core", "refusal.declared") and found.is_refusal
    return [Breach(found.outcome, found.rule, message.strip(), case, refused=is_only_refused)]


def _not_recovered(raised: RemoteError, case: Case | None, canary: Case, failure: str) -> Breach:
    message = f"after {raised.summary}\nthe next {canary.collective} failed: {failure}"
    return Breach("error", "refusal.recovers", message, case)


def _device_ended(found: Verdict, case: Case | None) -> list[Breach]:
    """A refusal after which the process cannot go on is not a clean one."""
    if found.outcome != "unsupported" or not found.raised or not ends_the_device(found.raised):
        return []
    message = f"the device takes no more work after {found.message}"
    return [Breach("error", "refusal.recovers", message, case)]


def _without(cases: Sequence[Case], done: Counter[int]) -> list[Case]:
    left = []
    for case in cases:
        done[id(case)] -= 1
        if done[id(case)] < 0:
            left.append(case)
    return left


def _is_large(plan: CasePlan) -> bool:
    return plan.total_bytes >= LARGE_BYTES
