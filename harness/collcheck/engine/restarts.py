"""When the ranks are restarted. No other code kills a world that has started.

A killed world is replaced at the next call. Within a cell, `LossBudget` limits the cost.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from collcheck.engine.result_builder import ResultBuilder
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import is_device_fault, lacks_the_method
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.canaries import canary_of
from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import RankResult, RemoteError

_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+")
_RESTARTS = 2
_HARMFUL = "an earlier refusal of the same kind of call broke the group"
_HARMFUL_RETURN = "an earlier call of the same kind returned, and broke the group"
_RAISED = "the same known defect has already forced two restarts"
_LOST = "the same call has already hung or crashed twice, as a known defect"


def start_afresh(supervisor: Supervisor) -> None:
    """The next call must not depend on the earlier ones, or something else needs the devices."""
    supervisor.kill()


@contextmanager
def if_interrupted(supervisor: Supervisor) -> Iterator[None]:
    """An exception in this block may leave the ranks in the middle of a call."""
    try:
        yield
    except BaseException:
        supervisor.kill()
        raise


def after_case(
    supervisor: Supervisor, plan: CasePlan, records: Sequence[RankResult | None]
) -> None:
    """After a refusal that was one-sided, or left work behind, the ranks' calls are out of step."""
    refusers = {rank: record for rank, record in enumerate(records) if record and record.raised}
    is_out_of_step = not all(records) or (refusers and not _refused_alike(plan, refusers))
    if is_out_of_step or any(_is_from_the_device(supervisor, r) for r in refusers.values()):
        supervisor.kill()


def _is_from_the_device(supervisor: Supervisor, record: RankResult) -> bool:
    """Such a device may ignore all later work. A lazy one only compiles when results are read."""
    is_queued = supervisor.target.device_type not in ("cpu", "xla")
    return bool(record.raised and is_device_fault(record.raised)) or (
        is_queued and record.raised_late
    )


def _refused_alike(plan: CasePlan, refusers: Mapping[int, RankResult]) -> bool:
    case = plan.case
    may_be_pending = COLLECTIVES[case.collective].point_to_point or mode_of(case.mode).may_fail_late
    if may_be_pending and any(record.under_way for record in refusers.values()):
        return False
    callers = {rank for rank in plan.members if plan.steps[rank].invocations}
    if all(r.raised and lacks_the_method(r.raised) for r in refusers.values()):
        return callers <= set(refusers)  # as for send on one rank, and recv on another
    # Ranks that give different reasons may have got different distances into the call.
    reasons = {_NUMBERS.sub("", r.raised.summary) for r in refusers.values() if r.raised}
    return callers <= set(refusers) and len(reasons) == 1


def may_have_damaged_memory(records: Sequence[RankResult | None]) -> bool:
    """A write past a tensor's guards may have hit anything. The cases already sent still run."""
    return any(seen.overran for record in records if record for seen in record.tensors)


def after_function(supervisor: Supervisor, size: int, raised: Mapping[int, RemoteError]) -> None:
    """Unless all ranks stopped at the same line, their calls are out of step."""
    places = {each.traceback for each in raised.values()}
    is_out_of_step = raised and (len(raised) < size or len(places) > 1)
    if is_out_of_step or any(map(is_device_fault, raised.values())):
        supervisor.kill()


class LossBudget:
    """Limits the worlds that one known defect costs a cell."""

    def __init__(self, builder: ResultBuilder) -> None:
        self._builder = builder
        self._losses: Counter[Case] = Counter()  # in a row
        self._harmful: dict[Hashable, str] = {}  # by kind of call, why no more are made
        self._errors: dict[str | None, list[Breach]] = {}  # by known defect

    def note_return(self, case: Case) -> None:
        if self._losses:
            self._losses.pop(self._key(case), None)

    def note_loss(self, case: Case) -> None:
        self._losses[self._key(case)] += 1

    def note_costly_error(self, breach: Breach) -> None:
        """Only a known defect of an unusual trait counts, so that no other call is left out."""
        case, known = breach.case, self._builder.known_reason
        if case and known(breach) and not known(replace(breach, case=canary_of(case.collective))):
            self._errors.setdefault(known(breach), []).append(breach)

    def note_harmful_refusal(self, case: Case) -> None:
        self._harmful[case.kind] = _HARMFUL

    def note_harmful_return(self, case: Case) -> None:
        self._harmful[case.kind] = _HARMFUL_RETURN

    def admits(self, case: Case) -> bool:
        """A case that it does not admit is counted as untried."""
        if self._losses and self._losses[self._key(case)] >= _RESTARTS:
            reason = _LOST
        elif self._harmful and case.kind in self._harmful:
            reason = self._harmful[case.kind]
        elif self._errors and self._would_repeat_an_error(case):
            reason = _RAISED
        else:
            return True
        self._builder.leave_untried(1, reason)
        return False

    def _would_repeat_an_error(self, case: Case) -> bool:
        return any(
            len(seen) >= _RESTARTS
            and self._builder.known_reason(replace(seen[0], case=case)) == why
            for why, seen in self._errors.items()
        )

    def _key(self, case: Case) -> Case:
        """Another size or root may be wrong where this one hangs, unless the target says not."""
        never_returns = any(defect.never_returns for defect in self._builder.expected_stalls(case))
        return case.kin if never_returns else case.call
