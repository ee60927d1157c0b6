"""The main process's part: the run's folder, its journal, progress, the report and exit status."""

import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import pytest
from _pytest.terminal import TerminalReporter

import collcheck
from collcheck.common.endings import SIGNALS, Interrupted, outside_cause
from collcheck.common.text import UsageError
from collcheck.engine.catalogue import planned
from collcheck.engine.request import Request, label_of
from collcheck.engine.run_writer import RunWriter
from collcheck.engine.schedule import worlds_for
from collcheck.plugin.ending import CUT_SHORT, Ending
from collcheck.plugin.progress import Progress
from collcheck.ranks import head_start
from collcheck.render.markup import compile_templates
from collcheck.render.terminal import summary
from collcheck.render.text import printable
from collcheck.results.journal import Checked, Entry, Stopped
from collcheck.results.model import Report, Result

_decode_entries = msgspec.json.Decoder(list[Entry]).decode


class Recorder:
    """Inert in a session that holds no cells, such as one of a user's own tests."""

    def __init__(
        self, config: pytest.Config, request: Request, ending: Ending, end_ranks: Callable[[], None]
    ) -> None:
        self._config, self._request, self._end_ranks = config, request, end_ranks
        self._ending = ending
        self._record: RunWriter | None = None
        self._progress: Progress | None = None
        self._report: Report | None = None
        self._has_stopped = False

    def pytest_report_header(self) -> str:
        settings = self._request.settings
        targets = "; ".join(f"{name} on {sizes} ranks" for name, sizes in settings.ranks.items())
        return printable(
            f"collcheck {collcheck.__version__}: {targets} ({settings.target_choice}),"
            f" tier {settings.tier}, seed {settings.seed}"
        )

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self._config.option.collectonly:
            self._begin(item.nodeid for item in session.items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """With workers, plan while they collect: later they would wait for it."""
        if self._ending.workers:
            planned(self._request.settings)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        head_start.discard()  # each worker has its own fork server

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self._record is None:
            self._begin(ids)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._progress:
            self._progress.begin(_label_in(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._record is None or "collcheck" not in report.__dict__:
            return
        for entry in _decode_entries(report.__dict__.pop("collcheck")):
            with self._noting_problems():
                self._record.add(entry)
            self._has_stopped |= isinstance(entry, Stopped)
            if self._ending.cause:
                break
            if self._progress and isinstance(entry, Checked) and report.when == "call":
                self._progress.add(_label_in(report.nodeid), entry.result)
        if report.when == "call" or self._ending.cause:  # a signal may be waiting for the cell
            self._ending.check()

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_logreport")
    def pytest_stop_every_worker(self, report: pytest.TestReport) -> Generator[None, None, None]:
        """After a stop, xdist would let the other workers finish their queues of many cells."""
        yield
        if self._record and self._ending.workers and report.when == "call":
            session: Any = self._config.pluginmanager.get_plugin("session")
            if session.shouldfail or self._has_stopped:
                raise Interrupted(session.shouldfail or CUT_SHORT)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """Thousands of dots and letters would bury the summary."""
        category, letter, word = yield
        return (category, "", "") if self._progress else (category, letter, word)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._record is None:
            return
        cause = self._ending.cause or excinfo.value
        with self._noting_problems():
            self._record.add(Stopped(outside_cause(cause) or str(cause)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._record is None:
            return
        if self._progress:
            self._progress.end()
        for number in SIGNALS:  # torchrun, for one, sends SIGTERM when a peer fails
            signal.signal(number, signal.SIG_IGN)
        self._end_ranks()
        with self._noting_problems():
            self._report = self._record.end()
        if self._report is None:
            return
        self._ending.has_summary = True
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:  # nothing was left to resume
            session.exitstatus = 0
        if self._report.exit_status or session.exitstatus not in (0, 1):
            session.exitstatus = self._report.exit_status or 2

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._report:
            terminalreporter.write_sep("=", "collcheck")
            folder, clips = Path(self._request.folder), bool(terminalreporter.isatty)
            terminalreporter.write_line(summary(self._report, folder, clips))

    def _begin(self, node_ids: Iterable[str]) -> None:
        labels = [*map(_label_in, node_ids)]
        cells = {label for label in labels if "/ranks=" in label}
        record = RunWriter(self._request)
        self._ending.check()
        if self._request.remaining is None and not cells:
            self._ending.leave_signals_alone()
            return
        with self._noting_problems():
            if self._request.remaining is not None:
                record.resume()
            elif not self._begin_afresh(record, cells):
                return
            self._record = record
        compile_templates()  # torch is still being imported
        self._ending.check()
        if len(cells) == len(labels):
            self._take_over_the_terminal(cells)

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except (UsageError, OSError) as error:
            self._ending.note(error)

    def _begin_afresh(self, record: RunWriter, labels: set[str]) -> bool:
        """False if none of the labels is a cell's after all."""
        asked = [(target, cell) for target, cell, _ in planned(self._request.settings)]
        plan = [Result.planned(t, cell) for t, cell in asked if label_of(t, cell.id) in labels]
        narrowed = self._request.narrowed
        if left_out := len(asked) - len(plan):
            narrowed = [
                *narrowed,
                f"pytest's -k, -m, --deselect or paths left out {left_out} cells",
            ]
        if plan:
            record.begin(plan, narrowed, self._config.getoption("collcheck_overwrite"))
        return bool(plan)

    def _take_over_the_terminal(self, labels: set[str]) -> None:
        """The summary replaces pytest's list of failures, unless -v asks for every cell."""
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal is None or self._config.option.verbose > 0:
            return
        cells = [(label_of(t, cell.id), cell) for t, cell, _ in planned(self._request.settings)]
        cells = [(label, cell) for label, cell in cells if label in labels]
        worlds = worlds_for([cell for _, cell in cells])
        self._progress = Progress(terminal, {c[0]: n for c, n in zip(cells, worlds, strict=True)})
        terminal.showfspath = terminal._show_progress_info = False
        if self._config.option.tbstyle == "auto":
            self._config.option.tbstyle = "no"
        if self._config.option.reportchars == "fE":
            terminal.reportchars = ""


def _label_in(node_id: str) -> str:
    return node_id[node_id.find("[") :]
