"""Whether a group still works after a refusal. If it does not, later calls are not to blame."""

from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec.structs import replace

from collcheck.engine import restarts
from collcheck.engine.caller import Caller
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.stream import Records
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import ends_the_device, lacks_the_method
from collcheck.oracle.verdict import Verdict
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.cases import Case
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import RemoteError

OnCase = Callable[[CasePlan, Records | WorldLostError, Sequence[Breach]], None]  # sees each case


class Recovery:
    def __init__(
        self,
        supervisor: Supervisor,
        size: int,
        builder: ResultBuilder,
        caller: Caller,
        on_case: OnCase,
    ) -> None:
        self._supervisor, self._size = supervisor, size
        self._builder, self._caller, self._on_case = builder, caller, on_case
        self._harms_seen: set[str] = set()  # the known defects by which refusals broke the group

    def has_seen_harm_of(self, refused: Case) -> bool:
        """Whether such a refusal has broken the group in this cell, as a known defect says."""
        return known_harm(self._builder, refused) in self._harms_seen

    def check(self, raised: RemoteError, case: Case | None, refused: Sequence[Case] = ()) -> None:
        """A refusal can break the group, and later cells would take the blame.

        `refused` has one case of each kind that this world has just refused. Any may be the cause.
        """
        if not self._supervisor.is_live:
            return
        failing = self._supervisor.failing_canaries.setdefault(min(self._size, 2), set())
        own = None if lacks_the_method(raised) else case
        canaries = [each for each in self._caller.canaries_after(own) if each not in failing]
        for canary, (plan, result, breaches) in self._caller.failures_among(canaries).items():
            breach = _not_recovered(raised, case, canary, self._caller.failure_of(plan, result))
            was_refused = not breaches and not isinstance(result, WorldLostError)
            if not was_refused and self._builder.known_reason(breach) is not None:
                self._add_harm(breach)  # confirming a known defect is not worth two worlds
            elif self._caller.failures_among([canary]):
                failing.add(canary)
            elif len(refused) > 1 and self.blamed_refusal(refused):
                return
            elif breaches and case and self._is_harmless(case, canary):
                self._on_case(plan, result, self._builder.add(breaches))
            else:
                self._builder.add([breach])

    def blamed_refusal(self, refused: Sequence[Case]) -> Case | None:
        """The refusal after which, in a new world, a plain call fails. That is recorded."""
        canary = next(iter(self._caller.canaries_after(None)), None)
        if canary is None:
            return None
        restarts.start_afresh(self._supervisor)
        cases = [canary]
        for turn, case in enumerate(refused, start=1):
            cases += [case, replace(canary, draw=turn)]
        last: tuple[RemoteError | None, Case | None] = None, None
        failure = ""
        with closing(self._caller.stream(cases)) as results:
            for plan, result in results:
                if plan.case.call != canary:
                    last = self._caller.verdict(plan, result).raised, plan.case
                elif failure := self._caller.failure_of(plan, result):
                    break
        restarts.start_afresh(self._supervisor)
        raised, blamed = last
        if not (failure and raised and blamed):
            return None
        self._add_harm(_not_recovered(raised, blamed, canary, failure))
        return blamed

    def _is_harmless(self, refused: Case, canary: Case) -> bool:
        """A call that was refused as part of a block may be accepted alone, which shows nothing."""
        failures = self._caller.failures_among([refused, canary])
        return refused in failures and canary not in failures

    def _add_harm(self, breach: Breach) -> None:
        (added,) = self._builder.add([breach])
        self._harms_seen |= {added.known} if added.known else set()


def known_harm(builder: ResultBuilder, case: Case) -> str | None:
    """The reason, if the target says that refusing this call breaks the group."""
    return builder.known_reason(Breach("error", "refusal.recovers", "", case))


def _not_recovered(raised: RemoteError, case: Case | None, canary: Case, failure: str) -> Breach:
    message = f"after {raised.summary}\nthe next {canary.collective} failed: {failure}"
    return Breach("error", "refusal.recovers", message, case)


def device_ended(found: Verdict, case: Case | None) -> list[Breach]:
    """A refusal after which the process cannot go on is not a clean one."""
    if found.outcome != "unsupported" or not found.raised or not ends_the_device(found.raised):
        return []
    message = f"the device can no longer be used after {found.message}"
    return [Breach("error", "refusal.recovers", message, case)]
