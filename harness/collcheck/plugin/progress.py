"""One line of progress: redrawn on a terminal, and printed now and then elsewhere."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Mapping

from _pytest.terminal import TerminalReporter

from collcheck.plugin.items import shows_output
from collcheck.render.text import counted
from collcheck.results.model import Result
from collcheck.spec.startup import Startup

_REDRAW_SECONDS, _PRINT_SECONDS = 0.2, 10


class Progress:
    """A thread shows it, since one cell can take minutes."""

    def __init__(self, terminal: TerminalReporter, worlds: Mapping[str, int]) -> None:
        """`worlds` has the label of each cell, and how many worlds it is expected to start."""
        self._terminal, self._expected = terminal, worlds
        self._worlds_left = sum(worlds.values())
        self._counts: Counter[str] = Counter()
        self._startup, self._seconds = Startup(), 0.0
        self._sizes: set[tuple[str, int]] = set()
        self._running: dict[str, None] = {}  # in the order in which they began
        self._start = time.monotonic()
        self._redraws = terminal.hasmarkup and not shows_output(terminal.config)
        self._lock, self._ended = threading.Lock(), threading.Event()
        if not terminal.config.getoption("collcheck_debugger"):  # it would write over the prompt
            threading.Thread(target=self._show_regularly, daemon=True).start()

    def begin(self, label: str) -> None:
        with self._lock:
            self._running[label] = None

    def add(self, label: str, result: Result) -> None:
        with self._lock:
            self._running.pop(label, None)
            self._counts["known" if result.known else result.outcome] += 1
            self._startup += result.startup
            self._seconds += max(result.seconds - result.startup.seconds, 0)
            self._worlds_left -= self._expected.get(label, 0)
            self._sizes.add((result.target, result.ranks))
        if self._counts.total() == len(self._expected):
            self._show()
            self.end()

    def end(self) -> None:
        with self._lock:
            self._ended.set()

    def _show_regularly(self) -> None:
        while not self._ended.wait(_REDRAW_SECONDS if self._redraws else _PRINT_SECONDS):
            self._show()

    def _show(self) -> None:
        with self._lock:
            if self._ended.is_set():
                return
            line = self._line()
            if self._redraws:  # a line that wraps cannot be drawn again
                line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
            self._terminal.write(line if self._redraws else f"{line}\n", flush=True)

    def _line(self) -> str:
        done, total = self._counts.total(), len(self._expected)
        elapsed = time.monotonic() - self._start
        line = f"{done}/{total} cells in {_duration(elapsed)}"
        if 0 < done < total:
            line += f", about {_duration(self._seconds_left(elapsed))} left"
        counts = [f"{count} {outcome}" for outcome, count in self._counts.items()]
        restarts = counted(max(self._startup.worlds - len(self._sizes), 0), "restart")
        # The cell that has run the longest is the one that a reader wonders about.
        now = [f"now {label.strip('[]')}" for label in list(self._running)[:1]]
        details = [restarts, *now, ", ".join(counts)]
        return f"{line}: {'; '.join(filter(None, details))}"

    def _seconds_left(self, elapsed: float) -> float:
        """Worlds are priced apart, as most of them start near the end."""
        done, startup = self._counts.total(), self._startup
        work = self._seconds / done * (len(self._expected) - done)
        work += startup.seconds / max(startup.worlds, 1) * self._worlds_left
        return elapsed * work / max(self._seconds + startup.seconds, 1e-3)


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 300 else f"{seconds / 60:.0f} min"
