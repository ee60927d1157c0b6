"""The hooks that every pytest process runs, xdist workers included."""

import gc
import os
import re
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from collcheck.common.endings import SIGNALS, handling_signals
from collcheck.common.text import UsageError
from collcheck.engine.catalogue import cells_of, grid_of
from collcheck.engine.options import OPTIONS
from collcheck.engine.request import Request, label_of, read_request
from collcheck.engine.runner import Runner
from collcheck.engine.schedule import in_running_order
from collcheck.engine.target_selection import parallel_workers
from collcheck.engine.world import World
from collcheck.plugin.ending import Ending
from collcheck.plugin.items import RUNNER, SECRETS, CellItem, print_line, shows_output
from collcheck.plugin.protocol import run_and_report, takes_one_report
from collcheck.plugin.recorder import Recorder
from collcheck.ranks.capacity import keep_to_own_cores
from collcheck.results import private_logs
from collcheck.results.folder import LOGS
from collcheck.results.texts import secrets_of
from collcheck.spec.tiers import MAX_RANKS

_REQUEST = pytest.StashKey[Request]()
_ENDING = pytest.StashKey[Ending]()
_RANKS = pytest.StashKey[ExitStack]()
_WORKER_SIGNALS = pytest.StashKey[ExitStack]()
_ONE_REPORT = pytest.StashKey[bool]()
_ALLOCATIONS_PER_COLLECTION = 20_000
_ACTIONS = {"value": "store", "repeated": "append", "switch": "store_true"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("collcheck")
    for option in OPTIONS:
        if option.flag == "--strict":  # pytest has this flag already, and it serves both
            continue
        metavar = {"metavar": option.metavar} if option.metavar else {}
        dest, action = f"collcheck_{option.name}", _ACTIONS[option.kind]
        group.addoption(option.flag, dest=dest, action=action, help=option.help, **metavar)


def _request(config: pytest.Config) -> Request:
    if _REQUEST not in config.stash:
        handed = getattr(config, "workerinput", {}).get("collcheck")
        given = {each.name: config.getoption(f"collcheck_{each.name}", None) for each in OPTIONS}
        given["strict"] = config.getoption("strict", False)
        workers = config.getoption("numprocesses", None)
        request = msgspec.json.decode(handed, type=Request) if handed else read_request(given)
        if request.settings.sweep and workers not in (None, 0, "auto"):
            raise UsageError("-n: a bandwidth sweep shares the machine with no other worker")
        if request.settings.debugger and workers not in (None, 0, "auto"):
            raise UsageError("-n: --debugger needs the terminal, so only one world runs at a time")
        if request.settings.debugger and not shows_output(config):
            raise UsageError("--debugger needs the terminal; add -s")
        config.stash[_REQUEST] = request
    return config.stash[_REQUEST]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    if hasattr(config, "workerinput"):
        return (yield)
    return (yield from config.stash.setdefault(_ENDING, Ending()).around(config))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    settings = _request(config).settings
    if shows_output(config):
        return 0  # the lines of several worlds would mix
    workers = parallel_workers(settings)
    return workers if workers > 1 else 0  # one worker would only add a process


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "ranks(*sizes): the sizes that the `world` fixture takes")
    request = _request(config)
    worker = getattr(config, "workerinput", {}).get("workerid")
    runner = config.stash[RUNNER] = Runner(request.settings, Path(request.logs, worker or "main"))
    config.stash[SECRETS] = secrets_of(request.settings)
    ranks = config.stash[_RANKS] = ExitStack()
    ranks.callback(runner.close)
    if request.settings.redact and not worker:
        config.add_cleanup(partial(private_logs.remove, Path(request.logs)))
    config.add_cleanup(ranks.close)
    if worker:
        workers = config.workerinput["workercount"]  # type: ignore[attr-defined]
        keep_to_own_cores(
            int(re.sub(r"\D", "", worker) or 0), workers, request.settings.largest_world
        )
        threading.Thread(target=_die_with_parent, args=[os.getppid()], daemon=True).start()
        signals = config.stash[_WORKER_SIGNALS] = ExitStack()
        signals.enter_context(handling_signals(partial(_leave, runner)))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    else:
        ending = config.stash.setdefault(_ENDING, Ending())
        config.pluginmanager.register(Recorder(config, request, ending, ranks.close))


def pytest_sessionfinish(session: pytest.Session) -> None:
    """A worker's logs must be complete before the main process takes their checksums."""
    session.config.stash[_RANKS].close()


def _leave(runner: Runner, number: int, frame: object) -> None:
    """On a signal, a worker ends its ranks and goes in silence. The main process says why."""
    for each in SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    try:
        runner.close()
    finally:
        os._exit(2)


def _die_with_parent(parent: int) -> None:
    """Left alone, an orphaned worker and its ranks would go on for several seconds."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(2)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["collcheck"] = msgspec.json.encode(_request(node.config))
    node.workerinput["collcheck_one_report"] = takes_one_report(node.config)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: Any
) -> list[CellItem] | None:
    if not name.startswith("test") or grid_of(obj) is None:
        return None
    request = _request(collector.config)
    return [
        CellItem.from_parent(
            collector, name=name + label_of(target, cell.id), target=target, cell=cell, check=obj
        )
        for target in request.settings.ranks
        for cell in cells_of(obj, request.settings, target)
        if request.remaining is None or label_of(target, cell.id) in request.remaining
    ]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Cells of one world run together, so that it is started once."""
    cells = [item for item in items if isinstance(item, CellItem)]
    items[:] = [item for item in items if not isinstance(item, CellItem)]
    for target in config.stash[RUNNER].settings.ranks:
        own = (item for item in cells if item.target == target)
        items += in_running_order(own, lambda item: item.cell)


def pytest_collection_finish(session: pytest.Session) -> None:
    config, cells = session.config, [item for item in session.items if isinstance(item, CellItem)]
    for item in {item.world_key: item for item in cells}.values():
        item.is_last_of_its_world = True
    suits_main = getattr(config, "workerinput", {}).get("collcheck_one_report", True)
    has_only_cells = len(cells) == len(session.items)
    config.stash[_ONE_REPORT] = suits_main and has_only_cells and takes_one_report(config)
    if cells:
        gc.freeze()  # thousands of items would be visited by every later collection
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    elif _WORKER_SIGNALS in config.stash:
        config.stash[_WORKER_SIGNALS].close()  # a user's own tests get the usual handlers


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> bool | None:
    is_marked = any(item.iter_markers())  # a mark such as `skip` acts in the set-up
    if is_marked or not isinstance(item, CellItem) or not item.config.stash[_ONE_REPORT]:
        return None
    run_and_report(item)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if isinstance(item, CellItem) and report.when == "call" and report.passed:
        item.complete(report)
    elif report.failed and "world" in getattr(item, "fixturenames", ()):
        shown = item.config.stash[SECRETS].withhold(report.longreprtext)
        if shown != report.longreprtext:
            report.longrepr = shown
    return report


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_collcheck_world" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("ranks")
    if marker and not (marker.args and all(n in range(1, MAX_RANKS + 1) for n in marker.args)):
        message = f"ranks takes whole numbers from 1 to {MAX_RANKS}, not {marker.args}"
        pytest.fail(f"{metafunc.definition.nodeid}: {message}", pytrace=False)
    ranks = metafunc.config.stash[RUNNER].settings.ranks
    worlds = [(name, size) for name in ranks for size in (marker.args if marker else ranks[name])]
    ids = [f"{name}-ranks={size}" for name, size in worlds]
    metafunc.parametrize("_collcheck_world", worlds, ids=ids)


@pytest.fixture(scope="session")
def _collcheck_runner(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Runner]:
    """A user's own tests are no run, and leave no folder in the project unless --out asks."""
    runner = pytestconfig.stash[RUNNER]
    if not pytestconfig.getoption("collcheck_out"):
        runner = Runner(runner.settings, tmp_path_factory.mktemp(LOGS))
    yield runner
    runner.close()


@pytest.fixture
def world(
    request: pytest.FixtureRequest, _collcheck_runner: Runner, _collcheck_world: tuple[str, int]
) -> World:
    """Live ranks of the target. A test that takes it runs once for each world size."""
    target, size = _collcheck_world
    supervisor = _collcheck_runner.supervisor(target)
    devices = supervisor.target.devices
    if devices and size > devices and supervisor.target.leasing != "shared":
        pytest.skip(f"too few devices: needs {size}, and sees {devices}")
    supervisor.transcript.begin(request.node.nodeid)
    supervisor.transcript.echo_to(partial(print_line, request.config))
    return World(supervisor, size, _collcheck_runner.settings)
