"""How long a cell's calls may take. A listed hang need not be waited for in full each time."""

from collcheck.engine.result_builder import ResultBuilder
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.debugger import PATIENCE
from collcheck.targets.declarations import KnownDefect
from collcheck.targets.target import Target

_SHORT_SECONDS = 0.5
_MARGIN = 4  # over the slowest call that did return


class Deadlines:
    """Of one cell, so that no outcome depends on other cells. A case of None is a program."""

    def __init__(
        self, target: Target, size: int, settings: Settings, builder: ResultBuilder
    ) -> None:
        self.whole = settings.case_timeout
        self._is_debugged = settings.debugger is not None
        self._builder = builder
        short = float(target.options.get("stall_timeout", _SHORT_SECONDS))
        self._short = min(short * max(size / 4, 1), self.whole)
        self._have_hung: set[str | None] = set()  # collectives
        self._slowest = 0.0

    def of(self, case: Case | None) -> float:
        """A call that is only slow must be judged, so a hang is first seen under the whole one."""
        hangs = self._listed_hangs(case)
        if any(defect.never_returns for defect in hangs):
            return self._short
        if hangs and (case.collective if case else None) in self._have_hung:
            return min(max(self._short, _MARGIN * self._slowest), self.whole)
        return self.whole

    def for_polling(self, case: Case) -> float:
        """How long a rank polls is_completed(), before it calls wait() instead."""
        stalls = self._builder.expected_stalls(case)
        if any("handle.completes" in defect.rule for defect in stalls):
            return self._short / 5  # the flag is known to stay False, so this is only idle time
        return PATIENCE if self._is_debugged else self.of(case) / 2

    def note_hang(self, case: Case | None) -> None:
        self._have_hung.add(case.collective if case else None)

    def note_return(self, seconds: float) -> None:
        self._slowest = max(self._slowest, seconds)

    def _listed_hangs(self, case: Case | None) -> list[KnownDefect]:
        return [
            defect for defect in self._builder.expected_stalls(case) if "hang" in defect.outcome
        ]
