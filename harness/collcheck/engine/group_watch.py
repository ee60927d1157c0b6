"""Calls that return, and leave the group broken. The calls after them are not to blame.

A healthy target pays nothing for this. Canaries follow a collective only once it has been seen to
break the group, or if the target lists that as a known defect.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from collcheck.engine import restarts
from collcheck.engine.caller import Caller
from collcheck.engine.result_builder import ResultBuilder
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case, Members
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import Breach, Outcome

KEEPS_WORKING = "group.keeps_working"

Canaries = tuple[Case, ...]
_Channel = tuple[str, Members | None]  # a collective, and the group that it is called in


class _Failure(NamedTuple):
    canary: Case
    outcome: Outcome
    message: str
    after: Case | None  # the call before the canaries, if it returned


@dataclass
class _Learnt:
    collectives: set[str] = field(default_factory=set)  # that have broken the group
    is_sound: dict[tuple[int, Canaries], bool] = field(default_factory=dict)  # by world size
    spares_itself: dict[tuple[int, _Channel], bool] = field(default_factory=dict)  # the same


_learnt: WeakKeyDictionary[Supervisor, _Learnt] = WeakKeyDictionary()


class GroupWatch:
    """For one cell."""

    def __init__(self, supervisor: Supervisor, builder: ResultBuilder, caller: Caller) -> None:
        self._supervisor, self._builder, self._caller = supervisor, builder, caller
        self._learnt = _learnt.setdefault(supervisor, _Learnt())
        self._listed = [
            defect
            for defect in supervisor.target.defects
            if KEEPS_WORKING in defect.rule and defect.applies_to(supervisor.environment)
        ]
        self._recorded: set[tuple[str, Outcome]] = set()  # by the collective that did the harm
        self._may_go_on: set[_Channel] = set()  # their harm is recorded, and is only to other calls

    @classmethod
    def of(cls, supervisor: Supervisor, settings: Settings, builder: ResultBuilder) -> "GroupWatch":
        return cls(supervisor, builder, Caller(supervisor, builder.cell.ranks, settings, builder))

    @property
    def is_active(self) -> bool:
        return bool(self._learnt.collectives or self._listed)

    def watches(self, case: Case) -> bool:
        return case.collective in self._learnt.collectives or any(
            defect.covers(self._builder.cell, case) for defect in self._listed
        )

    def parts(self, cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
        """The cases, cut wherever canaries are due."""
        start = 0
        for at, case in enumerate(cases[:-1] if self.is_active else ()):
            # Calls in flight stay together. So do those that may go on, to save worlds.
            may_go_on = _channel(case) in self._may_go_on or mode_of(case.mode).overlaps
            is_continued = may_go_on and _channel(cases[at + 1]) == _channel(case)
            if self.watches(case) and not is_continued:
                yield cases[start : at + 1]
                start = at + 1
        yield cases[start:]

    def check_after(self, case: Case) -> bool:
        """False if the call broke the group even for its own collective."""
        if not (failure := self._failure_now(case)):
            return True
        if (case.collective, failure.outcome) not in self._recorded:
            self._recorded.add((case.collective, failure.outcome))
            self._builder.add([_breach(case, failure)])
        if spares_itself := self._spares_itself(case):
            self._may_go_on.add(_channel(case))
        return spares_itself

    def check_after_cell(self) -> None:
        """A program, or a collective that is not yet watched, may do the same harm."""
        if self.is_active and not self._supervisor.is_unused and (found := self._failure_now(None)):
            self._builder.add([_breach(None, found)])
            self._learnt.collectives.update(filter(None, [self._builder.cell["collective"]]))

    def restart_if_broken(self, case: Case | None = None) -> None:
        """After trial calls like this one. Their harm is recorded only if it is of a new sort."""
        failure = self._failure_now(case)
        is_expected = failure and any(failure.outcome in each.outcome for each in self._listed)
        if failure and not is_expected and not self._learnt.collectives:
            self._builder.add([_breach(None, failure)])

    def earlier_harm(self, victim: Case | None, history: Sequence[Case]) -> Breach | None:
        """An earlier call after which a canary always fails. From now on it is watched."""
        unwatched = (case for case in history if not self.watches(case))
        suspects = list({(case.kind, case.root): case for case in unwatched}.values())
        for canaries in self._canaries(victim) if suspects else ():
            if not self._is_sound(canaries):
                continue
            failure = self._failure_afresh(suspects, canaries)
            if failure is None or failure.after is None:
                continue
            tries = range(1 if failure.outcome == "hang" else 2)
            if all(self._failure_afresh([failure.after], canaries) for _ in tries):
                self._learnt.collectives.add(failure.after.collective)
                return _breach(failure.after, failure)
        return None

    def _canaries(self, case: Case | None) -> list[Canaries]:
        """The usual one, and then the case's own: a call may break only its collective or group."""
        found = self._caller.canaries_after(case)
        in_its_group = [replace(each, group=case.group) for each in found] if case else found
        return [*dict.fromkeys(map(tuple, [found[:1], in_its_group[:1], in_its_group[::-1]]))]

    def _failure_now(self, case: Case | None) -> _Failure | None:
        """A failure costs the world."""
        supervisor, size = self._supervisor, self._builder.cell.ranks
        for canaries in self._canaries(case) if supervisor.is_live else ():
            is_usable = self._learnt.is_sound.get((size, canaries), True)
            if is_usable and (failure := self._first_failure([None], canaries)):
                return failure if self._is_sound(canaries) else None
        return None

    def _is_sound(self, canaries: Canaries) -> bool:
        """Whether they pass in a fresh world, also after themselves."""
        key = self._builder.cell.ranks, canaries
        if key not in self._learnt.is_sound:
            self._learnt.is_sound[key] = not self._failure_afresh([None, None], canaries)
        return self._learnt.is_sound[key]

    def _spares_itself(self, case: Case) -> bool:
        """Whether its collective still works after this call, which breaks the group."""
        key = self._builder.cell.ranks, _channel(case)
        if key not in self._learnt.spares_itself:
            own = self._canaries(case)[-1][:1]
            self._learnt.spares_itself[key] = not self._failure_afresh([case], own)
        return self._learnt.spares_itself[key]

    def _failure_afresh(self, calls: Sequence[Case | None], canaries: Canaries) -> _Failure | None:
        restarts.start_afresh(self._supervisor)
        failure = self._first_failure(calls, canaries)
        restarts.start_afresh(self._supervisor)
        return failure

    def _first_failure(self, calls: Sequence[Case | None], canaries: Canaries) -> _Failure | None:
        """Make each call, if there is one, and the canaries after it."""
        cases: list[Case] = []
        for turn, call in enumerate(calls, start=1):
            cases += [*filter(None, [call]), *(replace(each, draw=turn) for each in canaries)]
        suspects, returned = {id(call) for call in calls}, None
        with closing(self._caller.stream(cases)) as results:
            for plan, result in results:
                outcome = self._caller.verdict(plan, result).outcome
                if id(plan.case) in suspects:
                    returned = plan.case if outcome == "pass" else None
                elif message := self._caller.failure_of(plan, result):
                    break
            else:
                return None
        restarts.start_afresh(self._supervisor)
        if outcome not in ("hang", "crash"):
            outcome = "wrong" if outcome == "pass" else "error"
        return _Failure(plan.case, outcome, message, returned)


def _channel(case: Case) -> _Channel:
    return case.collective, case.group


def _breach(case: Case | None, failure: _Failure) -> Breach:
    calls = case.collective if case else "the cell's calls"
    message = f"{calls} returned, and the next {failure.canary.collective} failed:"
    return Breach(failure.outcome, KEEPS_WORKING, f"{message}\n{failure.message}", case)
