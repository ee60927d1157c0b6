"""The main process's part: the run's folder, its journal, progress, the report and exit status."""

import datetime
import os
import signal
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import pytest
from _pytest.terminal import TerminalReporter

import collcheck
from collcheck.plugin.catalogue import planned
from collcheck.plugin.items import item_label
from collcheck.plugin.progress import Progress
from collcheck.render.files import write_report
from collcheck.render.terminal import summary
from collcheck.render.text import printable
from collcheck.results import folder as run_folder
from collcheck.results.journal import Began, Checked, Ended, Entry, Journal, Stopped, report_of
from collcheck.results.model import Report, Result, Run
from collcheck.results.settings import Settings
from collcheck.spec.words import UsageError

_LIBRARIES = ("numpy", "ml_dtypes", "hypothesis", "pytest")
_decode_entries = msgspec.json.Decoder(list[Entry]).decode


class Recorder:
    """Inert in a session that holds no cells, such as one of a user's own tests."""

    def __init__(self, config: pytest.Config, settings: Settings, folder: Path) -> None:
        self._config, self._settings, self._folder = config, settings, folder
        self._journal: Journal | None = None
        self._progress: Progress | None = None
        self._report: Report | None = None
        self._worker_pids: list[int] = []

    def pytest_report_header(self) -> str:
        settings = self._settings
        targets = "; ".join(f"{name} on {sizes} ranks" for name, sizes in settings.ranks.items())
        return printable(
            f"collcheck {collcheck.__version__}: {targets} ({settings.target_choice}),"
            f" tier {settings.tier}, seed {settings.seed}"
        )

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self._config.option.collectonly:
            self._begin(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self._journal is None:
            self._begin(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        channel = gateway.remote_exec("import os; channel.send(os.getpid())")
        self._worker_pids.append(channel.receive())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._journal is None or "collcheck" not in report.__dict__:
            return
        for entry in _decode_entries(report.__dict__.pop("collcheck")):
            self._journal.append(entry)
            if self._progress and isinstance(entry, Checked):
                self._progress.add(entry.result)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """Thousands of dots and letters would bury the summary."""
        category, letter, word = yield
        return (category, "", "") if self._progress else (category, letter, word)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._journal is None:
            return
        self._journal.append(Stopped(str(excinfo.value) or "interrupted"))
        for pid in self._worker_pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._journal is None:
            return
        self._journal.append(Ended(_now()))
        self._journal.close()
        self._report = report_of(self._journal.entries)
        write_report(self._report, self._folder)
        if self._report.exit_status or session.exitstatus not in (0, 1):
            session.exitstatus = self._report.exit_status or 2

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._report:
            terminalreporter.write_sep("=", "collcheck")
            terminalreporter.write_line(summary(self._report, self._folder))

    def _begin(self, node_ids: Iterable[str]) -> None:
        labels = [node_id[node_id.find("[") :] for node_id in node_ids]
        if not any("/ranks=" in label for label in labels):
            return
        collected = set(labels)
        plan = [
            Result.planned(target, cell)
            for target, cell, _ in planned(self._settings)
            if item_label(target, cell) in collected
        ]
        if not plan:
            return
        try:
            run_folder.claim(self._folder, self._config.getoption("collcheck_overwrite"))
        except UsageError as error:
            pytest.exit(printable(str(error)), returncode=2)
        self._journal = Journal(self._folder)
        self._journal.append(Began(self._run(), plan))
        signal.signal(signal.SIGTERM, _interrupt)
        if len(plan) == len(labels):
            self._take_over_the_terminal(len(plan))

    def _run(self) -> Run:
        return Run(
            collcheck=collcheck.__version__,
            command=[Path(sys.argv[0]).name, *map(printable, sys.argv[1:])],
            started=_now(),
            settings=self._settings,
            libraries={name: version(name) for name in _LIBRARIES},
        )

    def _take_over_the_terminal(self, cells: int) -> None:
        """The summary replaces pytest's list of failures, unless -v asks for every cell."""
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal is None or self._config.option.verbose > 0:
            return
        self._progress = Progress(terminal, cells)
        terminal.showfspath = terminal._show_progress_info = False
        if self._config.option.tbstyle == "auto":
            self._config.option.tbstyle = "no"
        if self._config.option.reportchars == "fE":
            terminal.reportchars = ""


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt(f"ended by {signal.Signals(number).name}")


def _now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
