"""What a test holds: a world of live ranks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from collcheck.common.text import name_ranks
from collcheck.engine.caller import HarnessError, Judged, raise_suite_or_machine_error
from collcheck.engine.case_runner import CaseRunner, StopCell, breaches_of
from collcheck.engine.functions import Replies, exception_of, is_skip, run_function
from collcheck.engine.known_refusals import KnownRefusals
from collcheck.engine.rank_outcomes import RankOutcome, run_to_the_end
from collcheck.engine.recovery import OnCase
from collcheck.engine.restarts import start_afresh
from collcheck.engine.result_builder import ResultBuilder
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.rle import unpack
from collcheck.oracle.verdict import Circumstances, Worked, verdict
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.behaviours import BEHAVIOURS, MIXED
from collcheck.spec.cases import Case
from collcheck.spec.debugger import PATIENCE
from collcheck.spec.dtypes import Array
from collcheck.spec.needs import calls_needed_by
from collcheck.spec.outcomes import Breach, Outcome
from collcheck.spec.records import ProgramStep

__all__ = ["CellWorld", "HarnessError", "OnCase", "StopCell", "World"]

# A function may set up a dozen communicators, and on accelerators each takes seconds.
_DEADLINES_PER_FUNCTION = 4


class World:
    """The `world` fixture. Public are `size`, `devices`, `run` and `outcomes`."""

    def __init__(self, supervisor: Supervisor, size: int, settings: Settings) -> None:
        self.size = size
        self.settings = settings
        self.target = supervisor.target
        self._supervisor = supervisor
        self._timeout = settings.case_timeout + self.target.seconds_to_connect

    @property
    def devices(self) -> list[str]:
        """Each rank's device, such as "cpu" or "cuda:1"."""
        self._supervisor.ensure_started(self.size)
        return [rank["device"] for rank in self._supervisor.ranks]

    def run(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Call `function(rank, *args)` on every rank, and return the values in rank order."""
        __tracebackhide__ = True
        replies = run_function(
            self._supervisor, self.size, function, args, self._timeout, may_skip=True
        )
        self._supervisor.echo_output()
        skipped = [rank for rank, raised in replies.raised.items() if is_skip(raised)]
        if replies.loss:
            if skipped:
                why = replies.raised[skipped[0]].summary
                # The cause comes first, because pytest's summaries keep only a message's start.
                replies.loss.args = (f"{name_ranks(skipped)} had left with {why}; {replies.loss}",)
            raise replies.loss
        # A skip must not hide the failure of another rank.
        for rank in sorted(replies.raised, key=lambda rank: rank in skipped):
            raise exception_of(rank, replies.raised[rank])
        return list(replies.values.values())

    def outcomes(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> list[RankOutcome]:
        """Like `run`, but it says what became of each rank, and raises for none."""
        if timeout is None:
            timeout = PATIENCE if self.settings.debugger else self._timeout
        outcomes = run_to_the_end(self._supervisor, self.size, function, args, timeout)
        self._supervisor.echo_output()
        return outcomes


class CellWorld(World):
    """A world as the suites use it: whatever happens in it is recorded for one cell."""

    def __init__(
        self,
        supervisor: Supervisor,
        size: int,
        settings: Settings,
        builder: ResultBuilder,
        on_case: OnCase = lambda case_plan, result, breaches: None,
        known_refusals: KnownRefusals | None = None,
    ) -> None:
        super().__init__(supervisor, size, settings)
        self.measured, self.save = builder.measured, builder.save
        self._builder = builder
        supervisor.transcript.begin(builder.cell.id)
        builder.output_of = supervisor.output_of
        supervisor.ensure_started(size)
        builder.environment = supervisor.environment
        self._case_runner = CaseRunner(
            supervisor, size, settings, builder, on_case, known_refusals or KnownRefusals()
        )
        self._caller = self._case_runner.caller
        self._completed_steps: set[tuple[int, ProgramStep]] = set()  # by rank

    @property
    def hosts(self) -> list[str]:
        return [rank["host"] for rank in self._supervisor.ranks]

    @property
    def deadline(self) -> float:
        """The seconds that a function may take."""
        deadlines = self._caller.deadlines
        is_long = self.target.device_type != "cpu" and deadlines.of(None) == deadlines.whole
        return deadlines.of(None) * (_DEADLINES_PER_FUNCTION if is_long else 1)

    def plan_of(self, case: Case) -> CasePlan:
        """For a function that makes the case's call itself, through `current_rank().attempt`."""
        case = next(iter(self._caller.fitted([case])), case)
        return CasePlan(case, self.size, self.settings.seed, self.target.behaviours)

    def canaries_after(self, refused: Case | None) -> list[Case]:
        """The plain calls that follow a refusal."""
        return self._caller.canaries_after(refused)

    def takes_its_size(self, case: Case) -> bool:
        """Whether the case lies inside the target's declared sizes."""
        fitted = self._caller.fitter.fitted(case)
        return fitted is not None and fitted.shape == case.shape

    def outcomes(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> list[RankOutcome]:
        self.stop_if_cut_off()
        if not timeout and not self.settings.debugger:
            timeout = self.deadline + self.target.seconds_to_connect
        outcomes = super().outcomes(function, *args, timeout=timeout)
        if raised := [outcome.raised for outcome in outcomes if outcome.raised]:
            raise_suite_or_machine_error(verdict(raised, Circumstances()), is_large=False)
        return outcomes

    def check(self, cases: Iterable[Case], may_refuse: bool = False) -> None:
        """Run the cases and judge each. With `may_refuse`, clean refusals are passed over."""
        for _ in self.judged(cases, may_refuse):
            pass

    def judged(self, cases: Iterable[Case], may_refuse: bool = False) -> Iterator[Judged]:
        """Like `check`, for those who want to see each case's records."""
        return self._case_runner.judged(self._caller.fitted(cases), may_refuse)

    def check_or_stop(self, case: Case, then: Sequence[Case] = ()) -> Judged:
        """Check one case, and end the cell unless it passes. If it does, check the others."""
        return self._checked_or_stop(self._caller.fitted([case]), then)

    def _checked_or_stop(self, fitted: list[Case], then: Sequence[Case] = ()) -> Judged:
        judged = list(self._case_runner.judged(fitted, may_refuse=False))
        if not judged or judged[0].breaches != []:
            self._builder.leave_untried(len(then), "the first call of a long run did not pass")
            raise StopCell
        self.check(then)
        return judged[0]

    def outputs(self, case: Case) -> list[dict[str, Array]]:
        """Like `check_or_stop`, and returns each rank's tensors by name."""
        fitted = self._caller.fitted([case], may_substitute=False)
        case_plan, records, _ = self._checked_or_stop(fitted)
        assert not isinstance(records, WorldLostError)
        # Where the target wants larger tensors, the inputs were repeated, and so are the results.
        asked = case.shape if case_plan.case.shape != case.shape else None
        dtype = case_plan.dtype.numpy
        return [
            {
                plan.name: np.resize(
                    np.concatenate([*map(unpack, seen.segments, plan.sizes)]).view(dtype),
                    plan.shape if asked is None else asked,
                )
                for plan, seen in zip(step.tensors, record.tensors if record else [], strict=True)
            }
            for step, record in zip(case_plan.steps, records, strict=True)
        ]

    def run_or_stop(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Like `run`, for values that are not judged. The cell ends unless all ranks return."""
        return [value for _, value in self.each(function, *args)]

    def each(
        self, function: Callable[..., Any], *args: Any, needs: Sequence[Case] = ()
    ) -> Iterator[tuple[int, Any]]:
        """The rank and value of every rank that returns. If some do not, the cell then ends."""
        replies = self.try_run(function, *args)
        yield from replies.values.items()
        self.conclude(replies, needs)

    def try_run(
        self,
        function: Callable[..., Any],
        *args: Any,
        held: int | None = None,
        timeout_scale: float = 1,
    ) -> Replies:
        """What each rank did. Judge the values, and then `conclude`.

        A `held` rank starts late, and `timeout_scale` scales the deadline.
        """
        self.stop_if_cut_off()
        deadlines, timeout = self._caller.deadlines, self.deadline
        timeout += self.target.seconds_to_connect if timeout >= deadlines.whole else 0
        replies = run_function(
            self._supervisor, self.size, function, args, timeout * timeout_scale, held
        )
        if replies.loss and replies.loss.outcome == "hang" and timeout_scale >= 1:
            deadlines.note_hang(None)
        elif replies.is_whole:
            deadlines.note_return(self._supervisor.last_wait)
        for rank, steps in replies.steps.items():
            self._completed_steps |= {(rank, step) for step in steps}
        # `conclude` decides what a lack of memory means, since its caller knows the sizes.
        circumstances = Circumstances(worked=self._what_worked(replies), is_large=True)
        raise_suite_or_machine_error(verdict(replies.ranks, circumstances), is_large=True)
        return replies

    def conclude(
        self,
        replies: Replies,
        needs: Sequence[Case] = (),
        worked: Worked = Worked.NOTHING,
        is_large: bool = False,
    ) -> None:
        """End the cell unless every rank returned. `needs` are the calls that the program makes."""
        if replies.loss:
            raise replies.loss
        if not replies.raised:
            return
        worked = max(worked, self._what_worked(replies))
        rule = self._builder.rule_against_refusing(None)
        circumstances = Circumstances(self.target.refusals, rule, worked, is_large)
        found = verdict(replies.ranks, circumstances)
        raise_suite_or_machine_error(found, is_large)
        assert found.raised
        if found.outcome == "not_run":
            self.skip("not_run", f"too little memory: {found.message}")
        self._case_runner.recovery.check(found.raised, None)
        if self._builder.cell.suite == "workloads":
            needs = calls_needed_by(self._builder.cell.id)
            if needs and self.target.device_type != "cpu":  # only there does DTensor use it
                needs = [*needs, Case("all_to_all_single")]
        if found.outcome == "unsupported" and needs:
            stricter = verdict(replies.ranks, circumstances._replace(worked=Worked.ITS_CALLS))
            if stricter.outcome != found.outcome and self._caller.accepts(needs):
                found = stricter
        if found.outcome == "unsupported":
            self._builder.note_refusal(found)
            self._builder.add_refusal(found, None)
        else:
            self._builder.add(breaches_of(found, None))
        raise StopCell

    def _what_worked(self, replies: Replies) -> Worked:
        """Whether a step that raised has been completed before, with the same sizes or others."""
        failed = [(rank, each.step) for rank, each in replies.raised.items() if each.step]
        if any(each in self._completed_steps for each in failed):
            return Worked.SAME_CALL
        kinds = {(rank, step.kind) for rank, step in self._completed_steps}
        is_akin = any((rank, step.kind) in kinds for rank, step in failed)
        return Worked.SAME_KIND if is_akin else Worked.NOTHING

    def count_pass(self) -> None:
        """Count one check whose failure would have ended the cell."""
        self._builder.add([])

    def expect(self, holds: object, rule: str, message: str) -> None:
        """Count one check, which breaks the rule unless it holds."""
        self._builder.add([] if holds else [Breach("wrong", rule, message)])

    def fail(self, outcome: Outcome, rule: str, message: str) -> NoReturn:
        """Count one check that broke the rule, and end the cell."""
        self._builder.add([Breach(outcome, rule, message)])
        raise StopCell

    def skip(self, outcome: Outcome, reason: str) -> NoReturn:
        """End the cell as `unsupported` or `not_run`."""
        self._builder.skip(outcome, reason)
        raise StopCell

    def stop_if_cut_off(self) -> None:
        """End the cell if a hang or crashes mean that no further case would be tried."""
        if self._caller.cut_off:
            raise StopCell

    def leave_untried(self, cases: int, reason: str) -> None:
        """Count cases that the check leaves out because of what became of an earlier one."""
        self._builder.leave_untried(cases, reason)

    def report_behaviour(
        self, name: str, choices: Iterable[str | None], detail: str, of: str = ""
    ) -> None:
        """Report a behaviour from its observations. None stands for one that is not legal."""
        seen, declared = set(choices), self.target.behaviours.get(name)
        legal = BEHAVIOURS[name].choices
        self.expect(seen <= set(legal), "behaviour.legal", f"{name} is none of {legal}: {detail}")
        if seen <= set(legal):
            choice = str(seen.pop()) if len(seen) == 1 else MIXED
            self._builder.behaviours[f"{name}/{of}" if of else name] = choice
            if declared not in (None, choice):
                message = f"{name} is declared as {declared}, and is {choice}: {detail}"
                self.expect(False, "behaviour.declared", message)

    def has_outcome(self, outcome: Outcome) -> bool:
        return self._builder.counts[outcome] > 0

    def preload(self, module: str) -> None:
        self._supervisor.preload(module)

    def shutdown(self) -> None:
        """End the world in good order; the next call starts a fresh one."""
        self._supervisor.shutdown()
        if self.target.communicator and not self._builder.counts:
            self.count_pass()  # it lacks the call that the check makes first

    def restart(self) -> None:
        """The next call is the first of a new world."""
        if not self._supervisor.is_unused:
            start_afresh(self._supervisor)
        self._supervisor.stays_cold = True

    def restart_after_cell(self) -> None:
        """The check leaves something in the ranks that later cells must not meet."""
        self._builder.uses_up_the_world = True
