"""A pytest item for each cell, and how its result shows in pytest's own terms."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from collcheck.common.endings import outside_cause
from collcheck.common.withholding import Secrets
from collcheck.engine.catalogue import Check
from collcheck.engine.runner import Runner
from collcheck.plugin.ending import CUT_SHORT
from collcheck.ranks.launcher import UnavailableError
from collcheck.render.text import printable, show_result
from collcheck.results.journal import Checked, Entry, Stopped
from collcheck.results.model import Result
from collcheck.results.texts import withheld
from collcheck.spec.cells import Cell

RUNNER = pytest.StashKey[Runner]()
SECRETS = pytest.StashKey[Secrets]()


def shows_output(config: pytest.Config) -> bool:
    """Whether -s was given."""
    return bool(config.getoption("capture", "no") == "no")


def print_line(config: pytest.Config, line: str) -> None:
    """As a test's own `print`. But under -s, only a worker's stderr reaches the terminal."""
    is_lost = hasattr(config, "workerinput") and shows_output(config)
    (sys.stderr if is_lost else sys.stdout).write(f"{line}\n")
    sys.stdout.flush()


def _live_output(config: pytest.Config) -> Callable[[str], object] | None:
    if not shows_output(config):
        return None
    if hasattr(config, "workerinput") or not config.pluginmanager.has_plugin("terminalreporter"):
        return partial(print_line, config)
    writer = config.get_terminal_writer()  # it ends the run in good order if it cannot write
    return lambda line: writer.write(
        "\n" * bool(writer.width_of_current_line) + f"{line}\n", flush=True
    )


class CellItem(pytest.Item):
    def __init__(self, *, target: str, cell: Cell, check: Check, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target, self.cell, self._check = target, cell, check
        self.is_last_of_its_world = False
        self._entries: list[Entry] = []

    @property
    def world_key(self) -> tuple[str, int]:
        return self.target, self.cell.ranks

    def runtest(self) -> None:
        runner = self.config.stash[RUNNER]
        try:
            supervisor = runner.supervisor(self.target)
            supervisor.transcript.echo_to(_live_output(self.config), with_headings=True)
            result = runner.run_cell(
                self.target, self.cell, self._check, self.is_last_of_its_world, self._record_early
            )
            supervisor.echo_output()
            entries = self._entries_of(result)
            if runner.stop_reason:
                entries.append(Stopped(runner.stop_reason))
        except (UnavailableError, OSError, MemoryError) as error:
            cause = str(error) if isinstance(error, UnavailableError) else outside_cause(error)
            entries = [Stopped(cause or str(error))]
        self._entries = [withheld(entry, self.config.stash[SECRETS]) for entry in entries]

    def _entries_of(self, result: Result) -> list[Entry]:
        environment = self.config.stash[RUNNER].new_environment(self.target)
        return [environment, Checked(result)] if environment else [Checked(result)]

    def _record_early(self, result: Result) -> None:
        """A report is the only way out of a worker, and one of a set-up counts for nothing."""
        shown = [withheld(entry, self.config.stash[SECRETS]) for entry in self._entries_of(result)]
        report = pytest.TestReport(self.nodeid, self.location, {}, "passed", None, "setup")
        report.__dict__["collcheck"] = msgspec.json.encode(shown).decode()
        self.config.hook.pytest_runtest_logreport(report=report)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._check.__code__.co_firstlineno - 1, self.name

    def complete(self, report: pytest.TestReport) -> None:
        """Give the report the cell's outcome, and the entries that go to the journal."""
        report.__dict__["collcheck"] = msgspec.json.encode(self._entries).decode()
        for entry in self._entries:
            if isinstance(entry, Stopped):
                self.session.shouldstop = CUT_SHORT
                if len(self._entries) == 1:
                    report.outcome, report.longrepr = "skipped", (str(self.path), 1, CUT_SHORT)
            if not isinstance(entry, Checked):
                continue
            result = entry.result
            shown = show_result(result, self.config.stash[RUNNER].settings)
            if result.known:
                report.outcome, report.longrepr = "skipped", shown
                report.wasxfail = printable(result.breaches[0].known or "")
            elif result.is_new_failure:
                report.outcome, report.longrepr = "failed", shown
            elif result.outcome != "pass":
                reason = f"{result.outcome}: {shown}"
                report.outcome, report.longrepr = "skipped", (str(self.path), 1, reason)
        self._entries = []
