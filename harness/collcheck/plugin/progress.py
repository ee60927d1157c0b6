"""One line of progress: redrawn on a terminal, and printed now and then elsewhere."""

import time
from collections import Counter

from _pytest.terminal import TerminalReporter

from collcheck.results.model import Result


class Progress:
    def __init__(self, terminal: TerminalReporter, total: int) -> None:
        self._terminal, self._total = terminal, total
        self._counts: Counter[str] = Counter()
        self._start = self._shown = time.monotonic()
        self._redraws = terminal.hasmarkup

    def add(self, result: Result) -> None:
        self._counts["known" if result.known else result.outcome] += 1
        now, done = time.monotonic(), self._counts.total()
        if now - self._shown < (0.2 if self._redraws else 10) and done < self._total:
            return
        self._shown = now
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._counts.items())
        line = f"{done}/{self._total} cells in {now - self._start:.0f} s: {counts}"
        self._terminal.write(f"\r{line}\x1b[K" if self._redraws else f"{line}\n", flush=True)
