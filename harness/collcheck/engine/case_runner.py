"""Running a cell's cases on a world, and recording what becomes of each."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import closing

from collcheck.engine import restarts
from collcheck.engine.caller import Caller, Judged
from collcheck.engine.group_watch import GroupWatch
from collcheck.engine.inference import Inference
from collcheck.engine.known_refusals import KnownRefusals
from collcheck.engine.recovery import OnCase, Recovery, device_ended
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.stream import Records
from collcheck.engine.trials import records_of
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import Meaning
from collcheck.oracle.judge import judge, judge_refusal
from collcheck.oracle.lossy_error import measured_error
from collcheck.oracle.verdict import Verdict
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.collectives import FUNCTIONAL
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import FAILURES, Breach
from collcheck.spec.rules import RULES

SLOW_IMPORT = "torch._dynamo"  # the first functional collective imports it, in seconds
_NEW_CRASHES_PER_CELL = 2


class StopCell(Exception):
    """The cell has its outcome, and nothing more can be learnt from it."""


class _Refusals:
    """The refusals that the group may not have survived."""

    def __init__(self) -> None:
        self.last: dict[str, tuple[Verdict, Case]] = {}  # of each collective
        self.in_live_world: dict[Hashable, Case] = {}  # one of each kind of call

    def add(self, found: Verdict, case: Case) -> None:
        self.last[case.collective] = found, case
        self.in_live_world[case.kind] = case

    @property
    def suspects(self) -> list[Case]:
        return list(self.in_live_world.values())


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
        self.caller = Caller(supervisor, size, settings, builder)
        self.recovery = Recovery(supervisor, size, builder, self.caller, on_case)
        self._watch = GroupWatch(supervisor, builder, self.caller)
        self._inference = Inference(supervisor, size, builder, self.caller, known_refusals)
        self._supervisor, self._builder, self._on_case = supervisor, builder, on_case
        self._known, self._budget = known_refusals, restarts.LossBudget(builder)
        self._suspects_refusals = True
        self._new_crashes = 0
        self._last_watched: Case | None = None  # of the calls that returned

    def judged(self, cases: Sequence[Case], may_refuse: bool) -> Iterator[Judged]:
        """Run and record every case. With `may_refuse`, clean refusals are passed over."""
        if self.caller.cut_off:
            self._builder.leave_untried(len(cases), self.caller.cut_off)
            return
        if any(case.collective in FUNCTIONAL for case in cases):
            self._supervisor.preload(SLOW_IMPORT)
        inferred = self._inference.refusals_among(cases)
        if self._watch.is_active and any(map(self._watch.watches, cases)):
            self._watch.restart_if_broken()
        for part in self._watch.parts(cases):
            if self.caller.cut_off:
                self._builder.leave_untried(len(part), self.caller.cut_off)
            else:
                yield from self._judged_part(part, may_refuse, inferred)

    def _judged_part(
        self, cases: Sequence[Case], may_refuse: bool, inferred: Mapping[Case, Verdict]
    ) -> Iterator[Judged]:
        """The cases, and then the canaries that they call for."""
        refusals = _Refusals()
        left, self._last_watched = list(cases), None
        while left:
            refusals.in_live_world.clear()
            left = yield from self._judged_until_broken(left, may_refuse, inferred, refusals)
        if self._last_watched and not self._watch.check_after(self._last_watched):
            self._budget.note_harmful_return(self._last_watched)
        for found, case in () if self.caller.cut_off else refusals.last.values():
            assert found.raised
            self.recovery.check(found.raised, case, refusals.suspects)
            if found.outcome == "unsupported":
                self._check_steadiness(found, case)
            if self._watch.watches(case):
                self._watch.restart_if_broken(case)

    def _judged_until_broken(
        self,
        cases: list[Case],
        may_refuse: bool,
        inferred: Mapping[Case, Verdict],
        refusals: _Refusals,
    ) -> Generator[Judged, None, list[Case]]:
        """Returns the cases that are left, if a refusal may have broken the group."""
        is_damaged, done = False, Counter[int]()

        def admits(plan: CasePlan) -> bool:
            is_admitted = self._admits(plan, inferred, may_refuse)
            done[id(plan.case)] += not is_admitted
            return is_admitted

        results = self.caller.stream(cases, admits, done)
        with closing(results):
            for plan, result in results:
                found = self.caller.verdict(plan, result)
                wrong = judge(plan, records_of(result))
                is_suspect = refusals.in_live_world and self._is_new_failure(plan, found, wrong)
                if is_suspect and self._suspects_refusals:
                    results.close()
                    if blamed := self.recovery.blamed_refusal(refusals.suspects):
                        self._budget.note_harmful_refusal(blamed)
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
                        refusals.add(found, plan.case)
                if not self._supervisor.is_live:
                    refusals.in_live_world.clear()
                elif found.raised and self.recovery.has_seen_harm_of(plan.case):
                    results.close()  # a canary would only show that again, perhaps by hanging
                    self._budget.note_harmful_refusal(plan.case)
                    refusals.last.pop(plan.case.collective, None)
                    is_damaged = True
                if breaches and self._is_cut_off_by(breaches):
                    self._builder.leave_untried(len(cases) - done.total(), self.caller.cut_off)
                    restarts.start_afresh(self._supervisor)
                    return []
        if is_damaged:
            restarts.start_afresh(self._supervisor)
        return _without(cases, done)

    def _admits(self, plan: CasePlan, inferred: Mapping[Case, Verdict], may_refuse: bool) -> bool:
        refusal = inferred.get(plan.case) if inferred else None
        refusal = refusal or self._inference.seen_before(plan)
        if refusal is None:
            return self._budget.admits(plan.case)
        self._builder.add_inferred(refusal, plan.case, may_refuse)
        return False

    def _is_new_failure(self, plan: CasePlan, found: Verdict, wrong: Sequence[Breach]) -> bool:
        is_failure = found.outcome in FAILURES and found.rule and not found.is_refusal
        breaches = (
            [*wrong, Breach(found.outcome, found.rule or "", "", plan.case)]
            if is_failure
            else wrong
        )
        return any(self._builder.known_reason(breach) is None for breach in breaches)

    def _check_steadiness(self, refusal: Verdict, case: Case) -> None:
        """A rare error can pass for a refusal, so a doubtful one must come again."""
        is_doubtful = (
            refusal.meaning is Meaning.UNRECOGNIZED or case.kin in self.caller.accepted_kinds
        )
        if not is_doubtful or mode_of(case.mode).overlaps or not self._supervisor.is_live:
            return
        for plan, result in self.caller.stream([case]):
            if self.caller.verdict(plan, result).outcome == "pass":
                self._builder.add(
                    self._inconsistent_refusal(case, was_accepted=True, earlier=refusal.message)
                )

    def _is_cut_off_by(self, breaches: Sequence[Breach]) -> bool:
        """New hangs and crashes end a cell, to save time. Known ones must not hide later cases."""
        for breach in (each for each in breaches if each.known is None):
            self._new_crashes += breach.outcome == "crash"
            if RULES[breach.rule].stalls:
                self.caller.cut_off = "an earlier case of the cell hung"
            elif self._new_crashes >= _NEW_CRASHES_PER_CELL:
                self.caller.cut_off = f"{self._new_crashes} earlier cases of the cell crashed"
        return bool(self.caller.cut_off)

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
            self.caller.deadlines.note_return(self._supervisor.last_wait)
            self._budget.note_return(case)
            self._known.note_return(plan)
            self.caller.accepted_kinds.add(case.kin)
            if self._watch.watches(case):
                self._last_watched = case
            if case.lossy and (entry := self.caller.fitter.lossy_entry(case)) is not None:
                self._builder.note_loss(entry, measured_error(plan, records))
            breaches += self._inconsistent_refusal(case, was_accepted=True)
        elif isinstance(result, WorldLostError):
            if found.outcome == "hang":
                self.caller.deadlines.note_hang(case)
            self._budget.note_loss(case)
            breaches.append(Breach(found.outcome, result.rule, str(result), case))
        else:
            self._inconsistent_refusal(case, was_accepted=False)
            breaches += breaches_of(found, case) + judge_refusal(plan, records, found)
            breaches += device_ended(found, case)
            if found.outcome == "unsupported" and not breaches and not self._supervisor.is_live:
                self._known.note_costly(plan, found)
            elif found.outcome == "error" and not self._supervisor.is_live:
                self._budget.note_costly_error(breaches[-1])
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
        if self.caller.was_accepted.setdefault(case.call, was_accepted) or not was_accepted:
            return []
        message = f"earlier the same call was refused, and now it returns\n{earlier}".strip()
        return [Breach("error", "refusal.steady", message, case)]


def breaches_of(found: Verdict, case: Case | None) -> list[Breach]:
    """The rule that an exception broke, if any. An error also shows where it was raised."""
    if not found.rule or not found.raised:
        return []
    is_refusal = found.meaning in (Meaning.UNSUPPORTED, Meaning.LIMIT, Meaning.REJECTED)
    message = found.message if is_refusal else f"{found.message}\n{found.raised.traceback}"
    is_only_refused = found.rule in ("refusal.core", "refusal.declared") and found.is_refusal
    return [Breach(found.outcome, found.rule, message.strip(), case, refused=is_only_refused)]


def _without(cases: Sequence[Case], done: Counter[int]) -> list[Case]:
    left = []
    for case in cases:
        done[id(case)] -= 1
        if done[id(case)] < 0:
            left.append(case)
    return left
