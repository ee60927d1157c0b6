"""The calls that make a failure happen in a fresh world, and trying one out."""

import dataclasses
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from collcheck.engine.fitting import Fitter
from collcheck.engine.replay import is_stall, replay
from collcheck.engine.world import CellWorld
from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.outcomes import Breach
from collcheck.spec.rules import VALUE_RULES

_STALL_TIMEOUT = 5.0  # every smaller case that still hangs costs this much
_SECONDS = 90
# An exception's class and the first words of its message, before it comes to shapes and sizes.
_EXCEPTION = re.compile(r"\w*(Error|Exception)\b(: [A-Za-z_ ]{,30})?")


class CallSequence(NamedTuple):
    ranks: int
    cases: tuple[Case, ...]  # the last is the one that failed
    rounds: int = 1  # how often to go through them

    def changed(self, **fields: object) -> "CallSequence":
        """With the same change to every case."""
        return self._replace(cases=tuple(msgspec.structs.replace(c, **fields) for c in self.cases))


class Replayer:
    """Tries sequences for one failure, until its time is up."""

    def __init__(
        self, supervisor: Supervisor, cell: Cell, settings: Settings, breach: Breach
    ) -> None:
        self.breach, self.settings = breach, settings
        self._supervisor, self._cell = supervisor, cell
        if is_stall(breach):
            timeout = float(supervisor.target.options.get("stall_timeout", _STALL_TIMEOUT))
            timeout = min(timeout, settings.case_timeout)
            self.settings = msgspec.structs.replace(settings, case_timeout=timeout)
        self._deadline = time.monotonic() + _SECONDS

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def failure(self, sequence: CallSequence) -> tuple[Breach, int] | None:
        """The same failure as the original, and the round by which it had shown."""
        found: list[Breach] = []
        started = 0

        def act(world: CellWorld) -> None:
            """Ever more rounds at a time, so that calls come as closely as in a run."""
            nonlocal started
            while started < sequence.rounds and not any(same()):
                rounds = min(max(started // 2, 1), sequence.rounds - started)
                started += rounds
                world.check(sequence.cases * rounds, may_refuse=True)

        def same() -> Iterator[Breach]:
            return filter(self._is_the_same, found)

        cell = dataclasses.replace(self._cell, ranks=sequence.ranks)
        try:
            replay(self._supervisor, cell, self.settings, act, found)
        except (TooSmallError, UnavailableError):
            return None  # some targets have worlds of one size only
        return next(((breach, started) for breach in same()), None)

    def fitted(self, sequence: CallSequence) -> CallSequence | None:
        """As the target would be asked it, so that a script makes the calls that were tried."""
        cell = dataclasses.replace(self._cell, ranks=sequence.ranks)
        fitter = Fitter(self._supervisor.target, cell, self._supervisor.environment)
        cases = tuple(filter(None, map(fitter.fitted, sequence.cases)))
        return sequence._replace(cases=cases) if len(cases) == len(sequence.cases) else None

    def canaries(self, sequence: CallSequence) -> list[Case]:
        """Which calls a communicator gets after a refusal depends on those that it takes."""
        found: list[Case] = []
        cell = dataclasses.replace(self._cell, ranks=sequence.ranks)

        def ask(world: CellWorld) -> None:
            found.extend(world.canaries_after(self.breach.case))

        replay(self._supervisor, cell, self.settings, ask)
        return found

    def fails_reliably(self, sequence: CallSequence, tries: int = 2) -> bool:
        return all(self.failure(sequence) for _ in range(1 if is_stall(self.breach) else tries))

    def _is_the_same(self, breach: Breach) -> bool:
        """A plainer call may meet another defect, which breaks the same rule."""
        return _symptoms(breach) == _symptoms(self.breach)


def _symptoms(breach: Breach) -> tuple[object, ...]:
    """What a defect keeps while its case shrinks. Simpler values change the rule about values."""
    rule = None if breach.rule in VALUE_RULES else breach.rule
    # A short tensor may be all unwritten by chance. With a lazy view, torch itself is the cause.
    is_lazy = breach.case and LAYOUTS[breach.case.layout].lazy_bit
    exception = _EXCEPTION.search(breach.message) if breach.outcome == "error" else None
    return (
        breach.outcome,
        rule,
        breach.known,
        bool(is_lazy and breach.unwritten),
        exception and exception[0],
    )
