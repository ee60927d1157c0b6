"""Running a cell's cases on a world, and booking what becomes of each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from collcheck.oracle.judge import judge, judge_refusal
from collcheck.oracle.trial import Trial
from collcheck.ranks.capacity import free_memory
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.stream import Records, Results, stream
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.results.tally import Tally
from collcheck.spec.canaries import canaries_after
from collcheck.spec.cases import Case
from collcheck.spec.collectives import FUNCTIONAL
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import Raised

_KNOWN_STALL_TIMEOUT = 0.5
_CRASHES_PER_CELL = 2
_MEMORY_PER_BYTE = 3  # the tensors, and the copies that backends stage them in
_SMALL_BYTES = 64 << 20

Witness = Callable[[Trial, Records | WorldLostError, Sequence[Breach]], None]  # sees each case


class CellEnded(Exception):
    """The cell has its outcome, and nothing more can be learnt from it."""


class SuiteFault(Exception):
    """A mistake in the suite itself, on a rank."""


class Judged(NamedTuple):
    trial: Trial
    result: Records | WorldLostError
    breaches: Sequence[Breach] | None  # None for a clean refusal


class Referee:
    def __init__(
        self, supervisor: Supervisor, size: int, settings: Settings, tally: Tally, witness: Witness
    ) -> None:
        self._supervisor, self._size, self._settings = supervisor, size, settings
        self._tally, self._witness = tally, witness
        short = float(supervisor.target.options.get("stall_timeout", _KNOWN_STALL_TIMEOUT))
        self._short_timeout = min(short * max(size / 4, 1), settings.case_timeout)
        self._was_accepted: dict[Case, bool] = {}  # by the call, whatever its data

    def timeout_of(self, case: Case | None) -> float:
        hangs = any("hang" in defect.outcome for defect in self._tally.expected_stalls(case))
        return self._short_timeout if hangs else self._settings.case_timeout

    def _patience_of(self, case: Case) -> float:
        """How long a rank polls is_completed()."""
        stalls = self._tally.expected_stalls(case)
        return (self._short_timeout if stalls else self._settings.case_timeout) / 2

    def _stream(self, cases: Iterable[Case]) -> Results:
        trials = self._trials(cases)
        return stream(self._supervisor, self._size, trials, self.timeout_of, self._patience_of)

    def judged(self, cases: Sequence[Case], may_refuse: bool) -> Iterator[Judged]:
        """Run and book every case. With `may_refuse`, clean refusals are passed over."""
        if any(case.collective in FUNCTIONAL for case in cases):
            self._supervisor.preload("torch._dynamo")  # their first call imports it, in seconds
        tally, is_damaged = self._tally, False
        refusals: dict[str, tuple[Raised, Case]] = {}  # the last of each collective
        results = self._stream(cases)
        with closing(results):
            for trial, result in results:
                breaches = self._book(trial, result, may_refuse)
                self._witness(trial, result, breaches or ())
                yield Judged(trial, result, breaches)
                if not isinstance(result, WorldLostError) and breaches != []:
                    is_damaged |= any(seen.overran for r in result if r for seen in r.seen)
                    if raised := _raised(result):
                        refusals[trial.case.collective] = next(iter(raised.values())), trial.case
                rules = {breach.rule for breach in breaches or ()}
                has_stalled = rules & {"call.returns", "handle.completes"}
                if has_stalled or tally.counts["crash"] >= _CRASHES_PER_CELL:
                    self._supervisor.discard()
                    raise CellEnded
        if is_damaged:
            self._supervisor.discard()
        for refusal in refusals.values():
            self.check_recovery(*refusal)

    def check_recovery(self, raised: Raised, case: Case | None) -> None:
        """A refusal can break the group, and later cells would take the blame."""
        if not self._supervisor.is_live:
            return
        futile = self._supervisor.futile_canaries.setdefault(self._size, set())
        canaries = [each for each in canaries_after(case, self._size) if each not in futile]
        for canary, (trial, result, breaches) in self._failures_among(canaries).items():
            if self._failures_among([canary]):
                futile.add(canary)
            elif breaches and case and canary not in self._failures_among([case, canary]):
                self._tally.add(breaches)  # a wrong result in which the refusal had no part
                self._witness(trial, result, breaches)
            else:
                failure = breaches[0].message if breaches else _failure_of(result)
                message = f"after {raised.summary}\nthe next {canary.collective} failed: {failure}"
                self._tally.add([Breach("error", "refusal.recovers", message, case)])

    def _failures_among(self, cases: Sequence[Case]) -> dict[Case, Judged]:
        """A failure costs the world, so that the next try is in a fresh one."""
        failures = {}
        for trial, result in self._stream(cases):
            if isinstance(result, WorldLostError) or _raised(result):
                failures[trial.case] = Judged(trial, result, None)
            elif breaches := judge(trial, [record for record in result if record]):
                failures[trial.case] = Judged(trial, result, breaches)
        if failures:
            self._supervisor.discard()
        return failures

    def _book(
        self, trial: Trial, result: Records | WorldLostError, may_refuse: bool
    ) -> Sequence[Breach] | None:
        """The breaches of one case; None if it was cleanly refused."""
        if isinstance(result, WorldLostError):
            breaches = [Breach(result.outcome, result.rule, str(result), trial.case)]
        elif raised := _raised(result):
            raise_suite_fault(raised.values())
            summary = next(iter(raised.values())).summary
            if trial.total_bytes >= _SMALL_BYTES and "out of memory" in summary.casefold():
                self._tally.skip("not_run", "too little memory on the device")
                return None
            damage = judge_refusal(trial, result) + self._wavering(trial.case, summary)
            self._tally.add_refusal(raised, trial.case, damage, may_refuse)
            return damage or None
        else:
            breaches = judge(trial, [record for record in result if record])
            breaches += self._wavering(trial.case, None)
        self._tally.add(breaches)
        return breaches

    def _wavering(self, case: Case, refusal: str | None) -> list[Breach]:
        """An exception that comes and goes is a failure, and no lack of support."""
        call = replace(case, draw=0, epoch=0)
        if self._was_accepted.setdefault(call, refusal is None) == (refusal is None):
            return []
        change = f"accepted, and now raises {refusal}" if refusal else "refused, and now returns"
        return [Breach("error", "refusal.steady", f"earlier the same call was {change}", case)]

    def _trials(self, cases: Iterable[Case]) -> Iterator[Trial]:
        for case in cases:
            trial = Trial(case, self._size, self._settings.seed, self._supervisor.target.behaviours)
            needed = trial.total_bytes * _MEMORY_PER_BYTE
            if trial.total_bytes < _SMALL_BYTES or needed < free_memory():
                yield trial
            else:
                self._tally.skip("not_run", f"too little memory: needs {needed / 2**30:.1f} GiB")


def _failure_of(result: Records | WorldLostError) -> str:
    if isinstance(result, WorldLostError):
        return str(result)
    return next(iter(_raised(result).values())).summary


def _raised(records: Records) -> dict[int, Raised]:
    return {rank: record.raised for rank, record in enumerate(records) if record and record.raised}


def raise_suite_fault(exceptions: Iterable[Raised]) -> None:
    for raised in exceptions:
        if raised.is_suite_fault:
            raise SuiteFault(raised.traceback)
