"""Running a function on every rank, where some ranks may raise, die or never return."""

import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from collcheck.engine import restarts
from collcheck.engine.functions import command_for, exception_of
from collcheck.ranks.postmortem import describe_death
from collcheck.ranks.requests import Exit
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.records import RemoteError
from collcheck.worker.protocol import Reply


@dataclass(frozen=True)
class RankOutcome:
    """What became of one rank. All fields but `raised` are public."""

    state: Literal["returned", "raised", "died", "hung"]
    seconds: float  # from the start until the state was seen
    value: Any = None
    exception: BaseException | None = None
    exit_status: int | None = None  # negative for a signal
    message: str = ""  # the exception, how the rank died, or its stack
    raised: RemoteError | None = field(default=None, repr=False)


def run_to_the_end(
    supervisor: Supervisor,
    size: int,
    function: Callable[..., Any],
    args: Sequence[Any],
    timeout: float,
) -> list[RankOutcome]:
    """Unless every rank returns, the next call gets a fresh world."""
    command, processes = command_for(function, args), supervisor.ensure_ready(size)
    start = time.monotonic()  # before any rank starts, so that no time is measured too short
    with restarts.if_interrupted(supervisor):
        for rank in range(size):
            processes.send(rank, command)
        endings = processes.await_each(start, timeout)
        hung = [rank for rank in range(size) if rank not in endings]
        stacks = processes.stacks_of(hung, timeout) if hung else ""
    outcomes = [
        _outcome(rank, *endings[rank])
        if rank in endings
        else RankOutcome("hung", timeout, message=stacks)
        for rank in range(size)
    ]
    if any(outcome.state != "returned" for outcome in outcomes):
        restarts.start_afresh(supervisor)
    return outcomes


def _outcome(rank: int, ending: object, seconds: float) -> RankOutcome:
    if isinstance(ending, Exit):
        return RankOutcome(
            "died", seconds, exit_status=ending.status, message=describe_death(ending)
        )
    assert isinstance(ending, Reply)
    if raised := ending.raised:
        exception = exception_of(rank, raised)
        return RankOutcome("raised", seconds, None, exception, None, raised.summary, raised)
    return RankOutcome("returned", seconds, pickle.loads(ending.pickled))
