"""Streaming cases through a world, several ahead, and going on after a restart."""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import cast

from collcheck.engine import restarts
from collcheck.oracle.case_plan import CasePlan
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.forms import FORMS
from collcheck.spec.modes import mode_of
from collcheck.spec.records import RankResult
from collcheck.worker.protocol import Resume, RunSteps

Records = Sequence[RankResult | None]
Results = Generator[tuple[CasePlan, Records | WorldLostError], None, None]

_BATCH = 24
_BYTES_PER_DEADLINE = 256 << 20
_CALLS_PER_DEADLINE = 500  # of calls in flight, none reports before all have ended


def stream(
    supervisor: Supervisor,
    size: int,
    plans: Iterable[CasePlan],
    timeout: Callable[[Case], float],
    poll_timeout_of: Callable[[Case], float],
    admits: Callable[[CasePlan], bool],
) -> Results:
    """What became of each case. A record is None where a peer's refusal left the rank blocked.

    `admits` is asked about a case before it is sent, and again after each restart.
    """
    fresh = (plan for plan in plans if admits(plan))
    unsent: deque[CasePlan] = deque()
    sent: deque[CasePlan] = deque()
    while True:
        with restarts.if_interrupted(supervisor):
            # The first batch is short, so that the ranks work while the next is prepared.
            while _has_room(sent) and (batch := _batch(unsent, fresh, _BATCH if sent else 3)):
                rank_group = supervisor.ensure_ready(size)
                poll_timeout = min(poll_timeout_of(plan.case) for plan in batch)
                for rank in range(size):
                    rank_group.send(
                        rank, RunSteps([plan.steps[rank] for plan in batch], poll_timeout)
                    )
                sent += batch
            if not sent:
                return
            found = _next_result(supervisor, size, sent, timeout(sent[0].case))
        if not supervisor.is_live:
            unsent.extendleft(reversed(sent))
            sent.clear()
        with restarts.if_interrupted(supervisor) if sent else nullcontext():
            yield found
        if not sent:
            unsent = deque(plan for plan in unsent if admits(plan))


def _has_room(sent: deque[CasePlan]) -> bool:
    return len(sent) < _BATCH and not (sent and _takes_any_message(sent[-1]))


def _takes_any_message(plan: CasePlan) -> bool:
    """Such a case must end before the next starts, or it could receive the next one's message."""
    return FORMS[plan.case.form].takes_any_message


def _batch(unsent: deque[CasePlan], fresh: Iterator[CasePlan], length: int) -> list[CasePlan]:
    """Calls that are to be in flight together stay in one batch."""
    batch: list[CasePlan] = []
    while len(batch) < length or mode_of(batch[-1].case.mode).overlaps:
        plan = unsent.popleft() if unsent else next(fresh, None)
        if plan is None:
            break
        batch.append(plan)
        if _takes_any_message(plan):
            break
    return batch


def _connection(plan: CasePlan) -> Hashable:
    """Equal for calls that use the same communicators. Messages may need one for each pair."""
    case = plan.case
    if COLLECTIVES[case.collective].point_to_point:
        return case.group, case.collective, case.form, case.root
    return case.group


def _next_result(
    supervisor: Supervisor, size: int, sent: deque[CasePlan], timeout: float
) -> tuple[CasePlan, Records | WorldLostError]:
    rank_group, plan = supervisor.ensure_started(size), sent[0]
    result: Records | WorldLostError
    try:
        with restarts.if_interrupted(supervisor):
            more = plan.total_bytes // _BYTES_PER_DEADLINE + len(sent) // _CALLS_PER_DEADLINE
            deadline = timeout * (1 + more)
            if seconds_to_connect := supervisor.target.seconds_to_connect:
                # Calls in flight report together, so any of them may be the one that connects.
                is_new = any(_connection(each) not in rank_group.connections for each in sent)
                deadline += seconds_to_connect if is_new else 0
                rank_group.connections.add(_connection(plan))
            result = cast(Records, rank_group.collect(deadline, len(sent), plan.members))
            restarts.after_case(supervisor, plan, result)
            for rank, record in enumerate(result):
                if record and record.raised and supervisor.is_live:
                    rank_group.send(rank, Resume())
    except WorldLostError as loss:
        plan, result = sent[min(loss.steps_ahead, len(sent) - 1)], loss
    sent.remove(plan)
    return plan, result
