"""Reruns: is a new failure repeatable, dependent on earlier calls, or intermittent?"""

import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from collcheck.engine.caller import HarnessError
from collcheck.engine.group_watch import KEEPS_WORKING, GroupWatch
from collcheck.engine.history import CallHistory
from collcheck.engine.replay import Action, is_stall, provoking
from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import MachineError
from collcheck.results.model import Result
from collcheck.spec.cases import Case
from collcheck.spec.outcomes import DEPENDENT, INTERMITTENT, REPEATABLE, Breach

Replay = Callable[[Action], list[Breach]]  # runs an action in a fresh world

_COLLECTIVES_PER_KIND = 4  # of one rule and cause, one failure in each of so many collectives
_SECONDS = 60  # once reruns have taken this long, no more are started
_OF_THE_MACHINE = (MachineError, OSError, TooSmallError, UnavailableError)


class Reruns:
    """They only ever describe a breach, so none can turn a failure into a pass."""

    def __init__(self) -> None:
        self._tried: dict[tuple[str | None, ...], set[str | None]] = defaultdict(set)
        self._lingering: set[tuple[str | None, ...]] = set()  # kinds that a fresh world was free of
        self._searched_in_vain: set[tuple[str | None, ...]] = set()
        self._seconds = 0.0

    def marked(
        self, result: Result, call_history: CallHistory, replay: Replay, check: Action
    ) -> Result:
        """The result with the recurrence of each new breach, as far as the budget allows."""
        breaches = []
        for breach in result.breaches:
            if breach.known is None and not breach.recurrence and self._admits(result, breach):
                start, history = time.monotonic(), call_history.history(breach.case)
                try:  # the first try's verdict stands, whatever goes wrong
                    breach = replace(breach, recurrence=_recurrence(breach, history, replay, check))
                except _OF_THE_MACHINE:
                    pass
                except Exception:
                    result = replace(result, suite_error=traceback.format_exc().strip())
                self._seconds += time.monotonic() - start
            if breach.recurrence in (DEPENDENT, INTERMITTENT):
                self._lingering.add(_kind(result, breach))
            breaches.append(breach)
        return result.with_breaches(breaches)

    def suspects_the_world(self, result: Result) -> bool:
        """Whether an earlier call may have corrupted the world for later cells too."""
        new = (breach for breach in result.breaches if breach.known is None)
        return any(_kind(result, breach) in self._lingering for breach in new)

    def earlier_harm(
        self, result: Result, call_history: CallHistory, watch: GroupWatch
    ) -> Breach | None:
        """The breach of a call that came before a new failure, and had broken the group."""
        for breach in (b for b in result.breaches if b.known is None and b.rule != KEEPS_WORKING):
            kind = _kind(result, breach)
            is_suspect = watch.is_active or kind in self._lingering
            if not is_suspect or kind in self._searched_in_vain:
                continue
            if history := call_history.history(breach.case):
                with suppress(HarnessError, WorldLostError, *_OF_THE_MACHINE):
                    if harm := watch.earlier_harm(breach.case, history):
                        return harm
                self._searched_in_vain.add(kind)
        return None

    def _admits(self, result: Result, breach: Breach) -> bool:
        tried = self._tried[_kind(result, breach)]
        collective = breach.case.collective if breach.case else result.collective
        most = 1 if is_stall(breach) else _COLLECTIVES_PER_KIND
        if collective in tried or len(tried) >= most or self._seconds > _SECONDS:
            return False
        tried.add(collective)
        return True


def _kind(result: Result, breach: Breach) -> tuple[str | None, ...]:
    return result.target, breach.outcome, breach.rule, breach.cause_kind


def _recurrence(breach: Breach, history: Sequence[Case], replay: Replay, check: Action) -> str:
    def recurs(earlier: Sequence[Case]) -> bool:
        found = replay(provoking(breach, earlier, check))
        return any((each.rule, each.case) == (breach.rule, breach.case) for each in found)

    def recurs_again(earlier: Sequence[Case]) -> bool:
        """One recurrence may be luck, but a stall is not worth another deadline."""
        return is_stall(breach) or recurs(earlier)

    if recurs([]):
        return REPEATABLE if recurs_again([]) else INTERMITTENT
    return DEPENDENT if history and recurs(history) and recurs_again(history) else INTERMITTENT
