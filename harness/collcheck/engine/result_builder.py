"""Adding up a cell's cases into its result, given what the target declares."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from collcheck.oracle.exceptions import Meaning
from collcheck.oracle.verdict import Verdict
from collcheck.results.measurements import Loss, Measured
from collcheck.results.messages import MESSAGE_LENGTH
from collcheck.results.model import Result
from collcheck.results.tallies import Tally, tally_of
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import is_core
from collcheck.spec.outcomes import Breach, Outcome, worst, worst_first
from collcheck.targets.declarations import KnownDefect
from collcheck.targets.target import Target


class ResultBuilder:
    def __init__(self, target: Target, cell: Cell, uses_known_defects: bool) -> None:
        self._target, self.cell = target, cell
        self._defects = target.defects if uses_known_defects else []
        self._stalling = [
            defect for defect in self._defects if defect.stalls and defect.reaches(cell)
        ]
        self.environment: Mapping[str, str] = {}
        self.behaviours: dict[str, str] = {}
        self.counts: Counter[Outcome] = Counter()
        self.measured = Measured()
        self.is_cut_short = self.has_ended_early = self.uses_up_the_world = False
        self.has_lost_its_world = self.has_cases_outside_its_sizes = False
        self.suite_error = self.machine_error = ""
        self._unrecognized: Counter[str] = Counter()
        self._untried: Counter[str] = Counter()
        self._breaches: dict[tuple[Outcome, str, str | None], Breach] = {}
        self._tallies: Counter[Tally] = Counter()
        self._losses: dict[int, Loss] = {}
        self._notes: dict[Outcome, str] = {}
        self._passed_over = self._inferred = 0
        self._first_passed_over = ""
        self._unless_one_passes: Breach | None = None
        self._start = time.monotonic()
        self.save: Callable[[], None] = lambda: None  # stores what has been found so far
        self.output_of: Callable[[Case | None], str] = lambda case: ""  # what the ranks printed

    @property
    def breaches(self) -> list[Breach]:
        return worst_first(self._breaches.values())

    def expected_stalls(self, case: Case | None) -> list[KnownDefect]:
        """The known defects of a case that show only by waiting."""
        return [
            defect
            for defect in self._stalling
            if defect.covers(self.cell, case) and defect.applies_to(self.environment)
        ]

    def add(self, breaches: Sequence[Breach], case: Case | None = None) -> list[Breach]:
        """Count one case, which passed if it broke no rule. Known breaches get their reasons."""
        outcome = worst(breach.outcome for breach in breaches) if breaches else "pass"
        self.counts[outcome] += 1
        breaches = [self._marked(breach) for breach in breaches]
        breaches = [self._with_output(b) if b.known is None else b for b in breaches]
        self._tally(case or (breaches[0].case if breaches else None), outcome, breaches)
        has_news = False
        for breach in breaches:
            key = breach.outcome, breach.rule, breach.known
            first = self._breaches.get(key)
            self._breaches[key] = _repeated(first, breach) if first else breach
            has_news = has_news or (not first and breach.known is None)
        if has_news:
            self.save()
        return breaches

    def skip(self, outcome: Outcome, reason: str) -> None:
        """Count one case as `unsupported` or `not_run`."""
        self.counts[outcome] += 1
        self._notes.setdefault(outcome, reason)

    def leave_untried(self, cases: int, reason: str) -> None:
        """Count cases that are left out because of what became of an earlier one."""
        if cases:
            self.counts["not_run"] += cases
            self._untried[reason] += cases

    def note_refusal(self, refusal: Verdict) -> None:
        if refusal.raised and refusal.meaning is Meaning.UNRECOGNIZED:
            self._unrecognized[refusal.raised.summary[:MESSAGE_LENGTH]] += 1

    def note_loss(self, entry: int, error: float | None) -> None:
        """Of one call that the target's `lossy` entry with this index covers."""
        if error is not None:
            so_far = self._losses.get(entry) or Loss(entry, self._target.lossy[entry].error)
            self._losses[entry] = so_far.including(error, calls=1)

    def add_refusal(self, refusal: Verdict, case: Case | None, is_expected: bool = False) -> None:
        """Count one case that was cleanly refused. One that was expected to be decides nothing."""
        if not self._unless_one_passes and self._needs_a_pass(refusal, case):
            message = f"{refusal.message}\nNo case of the cell passed, and `supports` asks for one."
            breach = Breach("error", "refusal.declared", message, case, refused=True)
            self._unless_one_passes = breach
        self._tally(case, "unsupported")
        if is_expected:
            self._passed_over += 1
            self._first_passed_over = self._first_passed_over or refusal.message
        else:
            self.skip("unsupported", refusal.message)

    def add_inferred(self, refusal: Verdict, case: Case, is_expected: bool) -> None:
        """Count one case as refused, although it was not tried."""
        self._inferred += 1
        self.note_refusal(refusal)
        self.add_refusal(refusal, case, is_expected)

    def result(self) -> Result:
        if self.has_cases_outside_its_sizes and not (self.counts or self._passed_over):
            self.skip("unsupported", "its tensors lie outside the target's `tensor_sizes`")
        if self._passed_over and self.counts.total() == self._untried.total():
            self.skip("unsupported", self._first_passed_over)
        if self._unless_one_passes and self._has_only_refused:
            self.counts -= {"unsupported": 1}
            if case := self._unless_one_passes.case:
                self._tallies[tally_of(case, self.cell.suite, "unsupported")] -= 1
            self.add([self._unless_one_passes])
        result = Result.planned(self._target.name, self.cell)
        result.counts, result.breaches = dict(self.counts), self.breaches
        result.unrecognized, result.untried = dict(self._unrecognized), dict(self._untried)
        result.outcome = result.outcome_of_cases
        result.passed_over, result.ended_early = self._passed_over, self.has_ended_early
        result.suite_error, result.machine_error = self.suite_error, self.machine_error
        result.calls = self.counts.total() - self.counts["not_run"]
        result.behaviours, result.lossy = self.behaviours, list(self._losses.values())
        result.curve, result.soak = self.measured.curve, self.measured.soak
        result.pairs, result.inferred = self.measured.pairs, self._inferred
        result.tallies = [replace(tally, cases=n) for tally, n in self._tallies.items() if n]
        result.cut_short = self.is_cut_short or not self.counts
        result.seconds = round(time.monotonic() - self._start, 4)
        result.message = self._notes.get(result.outcome, "" if self.counts else "checked nothing")
        return result.with_breaches(self.breaches)

    def rule_against_refusing(self, case: Case | None) -> str | None:
        has_core = not self._target.communicator
        if has_core and (is_core(case) if case else self.cell.suite == "world"):
            return "refusal.core"
        for support in self._target.supports:
            if support.covers(self.cell, case) and support.applies_to(self.environment):
                return "refusal.declared"
        return None

    def _with_output(self, breach: Breach) -> Breach:
        output = self.output_of(breach.case)
        return replace(breach, output=output) if output else breach

    def _tally(self, case: Case | None, outcome: Outcome, breaches: Sequence[Breach] = ()) -> None:
        if case:
            self._tallies[tally_of(case, self.cell.suite, outcome, breaches)] += 1

    @property
    def _has_only_refused(self) -> bool:
        return self.counts.total() == self.counts["unsupported"] + self._untried.total()

    def _needs_a_pass(self, refusal: Verdict, case: Case | None) -> bool:
        return refusal.meaning is not Meaning.MISSING_API and any(
            support.needs_a_pass(self.cell, case, refusal.meaning is Meaning.LIMIT)
            and support.applies_to(self.environment)
            for support in self._target.supports
        )

    def known_reason(self, breach: Breach) -> str | None:
        defect = self._known_defect(breach)
        return defect.reason if defect else None

    def _marked(self, breach: Breach) -> Breach:
        if defect := self._known_defect(breach):
            return replace(breach, known=defect.reason, known_id=defect.id)
        return replace(breach, known=None, known_id="")

    def _known_defect(self, breach: Breach) -> KnownDefect | None:
        for defect in self._defects:
            if defect.waives(self.cell, breach) and defect.applies_to(self.environment):
                return defect
        return None


def _repeated(first: Breach, again: Breach) -> Breach:
    return replace(first, count=first.count + 1, refused=first.refused and again.refused)
