"""Running a function on every rank."""

import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from collcheck.engine import restarts
from collcheck.engine.pickling import pickled_call
from collcheck.oracle.verdict import Rank
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import ranks_of
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.records import ProgramStep, RemoteError
from collcheck.worker.protocol import Reply, RunFunction

_HOLD = (0.1, 0.3)  # seconds at least, and at most for ranks that spin as they wait


class RankError(Exception):
    """The traceback of an exception on a rank."""


class Replies(NamedTuple):
    """A rank that is in neither mapping died, hung, or was left blocked by another's exception."""

    values: dict[int, Any]
    raised: dict[int, RemoteError]
    early: list[int]  # the ranks that returned while one was held back
    loss: WorldLostError | None
    ranks: list[Rank | RemoteError]
    steps: dict[int, list[ProgramStep]]  # those that each rank completed

    @property
    def is_whole(self) -> bool:
        return not self.raised and not self.loss


def run_function(
    supervisor: Supervisor,
    size: int,
    function: Callable[..., Any],
    args: Sequence[Any],
    timeout: float,
    held: int | None = None,
    may_skip: bool = False,
) -> Replies:
    """Call `function(rank, *args)`. A `held` rank starts only once the others can go no further.

    With `may_skip`, the others are awaited in full after a rank has skipped, as they may yet fail.
    """
    command = command_for(function, args)
    rank_group, early = supervisor.ensure_ready(size), []
    loss = None
    answers: Sequence[object]
    try:
        with restarts.if_interrupted(supervisor):
            for rank in range(size):
                if rank != held:
                    rank_group.send(rank, command)
            if held is not None:
                rank_group.settle(lambda: len(rank_group.answered()) == size - 1, *_HOLD)
                early = rank_group.answered()
                rank_group.send(held, command)
            answers = collected = rank_group.collect(
                timeout, is_harmless=lambda raised: may_skip and is_skip(raised)
            )
            ranks = ranks_of(collected)
    except WorldLostError as error:
        loss, answers, ranks = error, error.answers, ranks_of(error)
    replies = {rank: answer for rank, answer in enumerate(answers) if isinstance(answer, Reply)}
    raised = {rank: reply.raised for rank, reply in replies.items() if reply.raised}
    restarts.after_function(supervisor, size, raised)
    values = {rank: pickle.loads(r.pickled) for rank, r in replies.items() if not r.raised}
    steps = {rank: reply.steps for rank, reply in replies.items()}
    return Replies(values, raised, [rank for rank in early if rank in values], loss, ranks, steps)


def command_for(function: Callable[..., Any], args: Sequence[Any]) -> RunFunction:
    return RunFunction(pickled_call(function, args), [folder for folder in sys.path if folder])


def is_skip(raised: RemoteError) -> bool:
    """Whether the rank gave up on a user's test, by a skip or by `pytest.xfail`."""
    classes = set(raised.classes)
    return "SkipTest" in classes or (
        "OutcomeException" in classes and not classes.isdisjoint(("Skipped", "XFailed"))
    )


def exception_of(rank: int, raised: RemoteError) -> BaseException:
    """A rank's exception, with the rank's traceback as its cause."""
    origin = RankError(f"on rank {rank}:\n{raised.traceback}")
    error = None
    with suppress(Exception):
        error = pickle.loads(raised.pickled)
    if isinstance(error, BaseException) and not isinstance(error, KeyboardInterrupt | SystemExit):
        error.__cause__ = origin
        return error
    return origin
