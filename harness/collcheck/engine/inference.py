"""Finding the cases of a cell that count as refused without a try; see known_refusals.py."""

from collections.abc import Sequence

from collcheck.engine import restarts
from collcheck.engine.caller import Caller
from collcheck.engine.known_refusals import KnownRefusals, Trial, is_always_tried, is_batched
from collcheck.engine.recovery import known_harm
from collcheck.engine.result_builder import ResultBuilder
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import ends_the_device
from collcheck.oracle.judge import judge, judge_refusal
from collcheck.oracle.verdict import Circumstances, Verdict, verdict
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import ranks_of
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.cases import Case


class Inference:
    def __init__(
        self,
        supervisor: Supervisor,
        size: int,
        builder: ResultBuilder,
        caller: Caller,
        known: KnownRefusals,
    ) -> None:
        self._supervisor, self._size = supervisor, size
        self._builder, self._caller, self._known = builder, caller, known

    def seen_before(self, plan: CasePlan) -> Verdict | None:
        earlier = self._known.seen_before(plan)
        return earlier if earlier and self._may_infer(plan.case) else None

    def refusals_among(self, cases: Sequence[Case]) -> dict[Case, Verdict]:
        """The trial calls come first, since they cannot be made in the middle of a stream."""
        target, cell = self._supervisor.target, self._builder.cell
        entries = [each for each in target.ruled_out if each.applies_to(self._builder.environment)]
        found: dict[Case, Verdict | None] = {}
        for case in cases:
            entry = next((each for each in entries if each.covers(cell, case)), None)
            has_layout = case.layout != "contiguous" and self._size > 1
            is_risky = is_batched(case) and known_harm(self._builder, case) is not None
            if (entry or has_layout or is_risky) and case not in found and self._may_infer(case):
                found[case] = self._known.of_ruled_out(entry, self._try_out) if entry else None
                if is_risky and not found[case]:
                    found[case] = self._known.of_unbatched(case, self._try_out)
                if has_layout and not found[case]:
                    found[case] = self._known.of_layout(self._caller.plan(case), self._try_out)
        return {case: refusal for case, refusal in found.items() if refusal}

    def _may_infer(self, case: Case) -> bool:
        """A refusal that would be a failure must be seen."""
        builder = self._builder
        return not is_always_tried(builder.cell, case) and not builder.rule_against_refusing(case)

    def _try_out(self, case: Case) -> Trial | None:
        """It is not recorded. If it fails, the cases that it stands for are made instead."""
        if (fitted := self._caller.fitter.fitted(case)) is None:
            return None
        ((plan, result),) = self._caller.stream([fitted])
        found = verdict(ranks_of(result), Circumstances(self._supervisor.target.refusals))
        is_lost = not self._supervisor.is_live
        if isinstance(result, WorldLostError):
            return None
        if restarts.may_have_damaged_memory(result):
            restarts.start_afresh(self._supervisor)
        if not found.raised:
            return None
        is_refused = found.outcome == "unsupported" or ends_the_device(found.raised)
        is_refused = is_refused and not judge(plan, result)
        harm = judge_refusal(plan, result, found) or ends_the_device(found.raised)
        is_clean = is_refused and not harm
        if self._supervisor.is_live and self._caller.failures_among(
            self._caller.canaries_after(None)
        ):
            is_clean = False
        return Trial(plan, found, is_refused, is_clean, is_lost)
