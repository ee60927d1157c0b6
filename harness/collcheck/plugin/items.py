"""A pytest item for each cell, and how its result shows in pytest's own terms."""

from pathlib import Path
from typing import Any

import msgspec
import pytest

from collcheck.plugin.catalogue import Check
from collcheck.plugin.runner import Runner
from collcheck.render.text import printable, show_result
from collcheck.results.journal import Checked, Entry, Stopped
from collcheck.spec.cells import Cell

RUNNER = pytest.StashKey[Runner]()


def label_of(target: str, cell_id: str) -> str:
    return f"[{printable(target)}:{cell_id}]"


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
        self._entries = runner.run(self.target, self.cell, self._check, self.is_last_of_its_world)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._check.__code__.co_firstlineno - 1, self.name

    def complete(self, report: pytest.TestReport) -> None:
        """Give the report the cell's outcome, and the entries that go to the journal."""
        report.__dict__["collcheck"] = msgspec.json.encode(self._entries).decode()
        for entry in self._entries:
            if isinstance(entry, Stopped):
                self.session.shouldstop = "collcheck cut the run short"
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
