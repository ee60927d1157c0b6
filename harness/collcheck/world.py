"""What a test holds: a world of live ranks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NoReturn

import numpy as np

from collcheck.oracle.images import unfold
from collcheck.oracle.judge import judge, judge_refusal
from collcheck.oracle.trial import Trial
from collcheck.ranks.capacity import free_memory
from collcheck.ranks.functions import Replies, reraise, run_function
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.stream import Records, stream
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.results.tally import Tally
from collcheck.spec.behaviours import BEHAVIOURS, MIXED
from collcheck.spec.cases import Case
from collcheck.spec.collectives import FUNCTIONAL
from collcheck.spec.dtypes import Array
from collcheck.spec.outcomes import Breach, Outcome
from collcheck.spec.records import Raised

_KNOWN_STALL_TIMEOUT = 0.5
_CRASHES_PER_CELL = 2
_MEMORY_PER_BYTE = 3  # the tensors, and the copies that backends stage them in
_SMALL_BYTES = 64 << 20
_CANARY = Case("all_reduce", op="SUM")

Witness = Callable[[Trial, Records | WorldLostError, Sequence[Breach]], None]  # sees each case


class CellEnded(Exception):
    """The cell has its outcome, and nothing more can be learnt from it."""


class SuiteFault(Exception):
    """A mistake in the suite itself, on a rank."""


class World:
    """The `world` fixture. Public are `size`, `devices` and `run`."""

    def __init__(self, supervisor: Supervisor, size: int, settings: Settings) -> None:
        self.size = size
        self.settings = settings
        self.target = supervisor.target
        self._supervisor = supervisor
        self._timeout = settings.case_timeout

    @property
    def devices(self) -> list[str]:
        """Each rank's device, such as "cpu" or "cuda:1"."""
        self._supervisor.crew(self.size)
        return [rank["device"] for rank in self._supervisor.ranks]

    def run(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Call `function(rank, *args)` on every rank, and return the values in rank order."""
        __tracebackhide__ = True
        replies = run_function(self._supervisor, self.size, function, args, self._timeout)
        for rank, raised in replies.raised.items():
            reraise(rank, raised)
        return list(replies.values.values())


class CellWorld(World):
    """A world as the suites use it: whatever happens in it is booked on one cell."""

    def __init__(
        self,
        supervisor: Supervisor,
        size: int,
        settings: Settings,
        tally: Tally,
        witness: Witness = lambda trial, result, breaches: None,
    ) -> None:
        super().__init__(supervisor, size, settings)
        self._tally, self._witness = tally, witness
        supervisor.crew(size)
        tally.environment = supervisor.environment
        self._timeout = self._timeout_of(None)

    def check(self, cases: Iterable[Case], may_refuse: bool = False) -> None:
        """Run the cases and judge each. With `may_refuse`, clean refusals are passed over."""
        cases = list(cases)
        if any(case.collective in FUNCTIONAL for case in cases):
            self.preload("torch._dynamo")  # their first call imports it, which takes seconds
        for _ in self._judged(cases, may_refuse):
            pass

    def outputs(self, case: Case) -> list[dict[str, Array]]:
        """Check one case, and return each rank's tensors by name. Ends the cell if it fails."""
        passed = list(self._judged([case], may_refuse=False))
        if not passed:
            raise CellEnded
        trial, records = passed[0]
        return [
            {
                plan.name: np.concatenate([*map(unfold, seen.pieces, plan.sizes)])
                .view(trial.dtype.numpy)
                .reshape(plan.shape)
                for plan, seen in zip(step.tensors, record.seen if record else [], strict=True)
            }
            for step, record in zip(trial.steps, records, strict=True)
        ]

    def attempt(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Like `run`, but an exception on a rank is a refusal, and ends the cell."""
        replies = self.replies(function, *args)
        if replies.raised:
            self.refuse(replies.raised)
        return list(replies.values.values())

    def replies(
        self, function: Callable[..., Any], *args: Any, held: int | None = None, patience: float = 1
    ) -> Replies:
        """Like `run`, to look at exceptions, hold a rank back, or scale the deadline."""
        timeout = self._timeout * patience
        replies = run_function(self._supervisor, self.size, function, args, timeout, held)
        _raise_suite_fault(replies.raised.values())
        return replies

    def require(self, holds: object, rule: str, message: str) -> None:
        """Count one check, which breaks the rule unless it holds."""
        self._tally.add([] if holds else [Breach("wrong", rule, message)])

    def fail(self, outcome: Outcome, rule: str, message: str) -> NoReturn:
        """Count one check that broke the rule, and end the cell."""
        self._tally.add([Breach(outcome, rule, message)])
        raise CellEnded

    def refuse(self, raised: dict[int, Raised]) -> NoReturn:
        self._tally.add_refusal(raised, None)
        self._check_recovery(next(iter(raised.values())), None)
        raise CellEnded

    def skip(self, outcome: Outcome, reason: str) -> NoReturn:
        """End the cell as `unsupported` or `not_run`."""
        self._tally.skip(outcome, reason)
        raise CellEnded

    def observe(self, name: str, choices: Iterable[str | None], detail: str, of: str = "") -> None:
        """Report a behaviour from its observations. None stands for one that is not legal."""
        seen, declared = set(choices), self.target.behaviours.get(name)
        legal = BEHAVIOURS[name].choices
        self.require(seen <= set(legal), "behaviour.legal", f"{name} is none of {legal}: {detail}")
        if seen <= set(legal):
            choice = str(seen.pop()) if len(seen) == 1 else MIXED
            self._tally.behaviours[f"{name}/{of}" if of else name] = choice
            if declared not in (None, choice):
                message = f"{name} is declared as {declared}, and is {choice}: {detail}"
                self.require(False, "behaviour.declared", message)

    def has_seen(self, outcome: Outcome) -> bool:
        return self._tally.counts[outcome] > 0

    def preload(self, module: str) -> None:
        self._supervisor.preload(module)

    def retire(self) -> None:
        """End the world in good order; the next call starts a fresh one."""
        self._supervisor.retire()

    def discard(self) -> None:
        """Kill a world whose memory may be damaged; the next call starts a fresh one."""
        self._supervisor.discard()

    def _timeout_of(self, case: Case | None) -> float:
        short = float(self.target.options.get("stall_timeout", _KNOWN_STALL_TIMEOUT))
        limit = short if self._tally.expects_a_stall(case) else math.inf
        return min(self.settings.case_timeout, limit)

    def _judged(self, cases: Iterable[Case], may_refuse: bool) -> Iterator[tuple[Trial, Records]]:
        """Book every case, and yield those that pass."""
        tally, is_damaged, refusal = self._tally, False, None
        results = stream(self._supervisor, self.size, self._trials(cases), self._timeout_of)
        with closing(results):
            for trial, result in results:
                breaches = self._book(trial, result, may_refuse)
                self._witness(trial, result, breaches or ())
                if breaches == [] and not isinstance(result, WorldLostError):
                    yield trial, result
                if not isinstance(result, WorldLostError) and breaches != []:
                    is_damaged |= any(seen.overran for r in result if r for seen in r.seen)
                    if raised := _raised(result):
                        refusal = next(iter(raised.values())), trial.case
                rules = {breach.rule for breach in breaches or ()}
                has_stalled = rules & {"call.returns", "handle.completes"}
                if has_stalled or tally.counts["crash"] >= _CRASHES_PER_CELL:
                    self._supervisor.discard()
                    raise CellEnded
        if is_damaged:
            self._supervisor.discard()
        if refusal:
            self._check_recovery(*refusal)

    def _check_recovery(self, raised: Raised, case: Case | None) -> None:
        """A broken group raises on every call, and all later cells would read as refused."""
        if not self._supervisor.is_live or (failure := self._canary_failure()) is None:
            return
        self._supervisor.discard()
        if self._canary_failure() is None:
            message = f"after {raised.summary}\nthe next all_reduce failed: {failure}"
            self._tally.add([Breach("error", "refusal.recovers", message, case)])

    def _canary_failure(self) -> str | None:
        ((_, result),) = stream(
            self._supervisor, self.size, self._trials([_CANARY]), self._timeout_of
        )
        if isinstance(result, WorldLostError):
            return str(result)
        return next((raised.summary for raised in _raised(result).values()), None)

    def _book(
        self, trial: Trial, result: Records | WorldLostError, may_refuse: bool
    ) -> Sequence[Breach] | None:
        """The breaches of one case; None if it was cleanly refused."""
        if isinstance(result, WorldLostError):
            breaches = [Breach(result.outcome, result.rule, str(result), trial.case)]
        elif raised := _raised(result):
            _raise_suite_fault(raised.values())
            damage = judge_refusal(trial, result)
            self._tally.add_refusal(raised, trial.case, damage, may_refuse)
            return damage or None
        else:
            breaches = judge(trial, [record for record in result if record])
        self._tally.add(breaches)
        return breaches

    def _trials(self, cases: Iterable[Case]) -> Iterator[Trial]:
        for case in cases:
            trial = Trial(case, self.size, self.settings.seed, self.target.behaviours)
            needed = trial.total_bytes * _MEMORY_PER_BYTE
            if trial.total_bytes < _SMALL_BYTES or needed < free_memory():
                yield trial
            else:
                self._tally.skip("not_run", f"too little memory: needs {needed / 2**30:.1f} GiB")


def _raised(records: Records) -> dict[int, Raised]:
    return {rank: record.raised for rank, record in enumerate(records) if record and record.raised}


def _raise_suite_fault(exceptions: Iterable[Raised]) -> None:
    for raised in exceptions:
        if raised.is_suite_fault:
            raise SuiteFault(raised.traceback)
