"""The hooks that every pytest process runs, xdist workers included."""

import os
import sys
import threading
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from collcheck.plugin.catalogue import cells_of, check_selection, grid_of
from collcheck.plugin.items import RUNNER, CellItem, item_label
from collcheck.plugin.options import OPTIONS, read_settings
from collcheck.plugin.recorder import Recorder
from collcheck.plugin.runner import Runner
from collcheck.ranks.capacity import parallel_worlds
from collcheck.render.text import printable
from collcheck.results.folder import LOGS, check_vacant, new_folder_name
from collcheck.results.settings import Settings
from collcheck.spec.words import UsageError
from collcheck.world import World

_REQUEST = pytest.StashKey[tuple[Settings, Path]]()
_ACTIONS = {"value": "store", "repeated": "append", "switch": "store_true"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("collcheck")
    for option in OPTIONS:
        metavar = {"metavar": option.metavar} if option.metavar else {}
        dest, action = f"collcheck_{option.name}", _ACTIONS[option.kind]
        group.addoption(option.flag, dest=dest, action=action, help=option.help, **metavar)


def _request(config: pytest.Config) -> tuple[Settings, Path]:
    """The run's settings and folder. The main process reads them, and hands them to workers."""
    if _REQUEST in config.stash:
        return config.stash[_REQUEST]
    if handed := getattr(config, "workerinput", {}).get("collcheck"):
        return msgspec.json.decode(handed[0], type=Settings), Path(handed[1])
    given = {option.name: config.getoption(f"collcheck_{option.name}") for option in OPTIONS}
    folder = Path(given["out"] or new_folder_name()).expanduser().absolute()
    try:
        settings = read_settings(given)
        check_selection(settings)
        check_vacant(folder, given["overwrite"])
    except UsageError as error:
        pytest.exit(printable(str(error)), returncode=2)
    return config.stash.setdefault(_REQUEST, (settings, folder))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    """Bad usage ends with status 2 also when it is met before the session starts."""
    try:
        return (yield)
    except pytest.exit.Exception as stop:
        print(f"Exit: {stop.msg}", file=sys.stderr)
        return stop.returncode


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    settings, _ = _request(config)
    workers = parallel_worlds(max(max(sizes) for sizes in settings.ranks.values()))
    return workers if workers > 1 else 0  # one worker would only add a process


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "ranks(*sizes): the sizes that the `world` fixture takes")
    settings, folder = _request(config)
    worker = getattr(config, "workerinput", {}).get("workerid")
    runner = config.stash[RUNNER] = Runner(settings, folder / LOGS / (worker or "main"))
    config.add_cleanup(runner.close)
    if worker:
        threading.Thread(target=_die_with_parent, args=[os.getppid()], daemon=True).start()
    else:
        config.pluginmanager.register(Recorder(config, settings, folder))


def _die_with_parent(parent: int) -> None:
    """Left alone, an orphaned worker and its ranks would go on for several seconds."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(2)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    settings, folder = _request(node.config)
    node.workerinput["collcheck"] = [msgspec.json.encode(settings), str(folder)]


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: Any
) -> list[CellItem] | None:
    if not name.startswith("test") or grid_of(obj) is None:
        return None
    settings = collector.config.stash[RUNNER].settings
    return [
        CellItem.from_parent(
            collector, name=name + item_label(target, cell), target=target, cell=cell, check=obj
        )
        for target in settings.ranks
        for cell in cells_of(obj, settings, target)
    ]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Cells of one world run together, so that it is started once."""
    targets = list(config.stash[RUNNER].settings.ranks)
    items.sort(
        key=lambda item: (
            (targets.index(item.target), item.cell.ranks) if isinstance(item, CellItem) else (-1, 0)
        )
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    if isinstance(item, CellItem) and isinstance(nextitem, CellItem):
        item.is_last_of_its_world = item.world_key != nextitem.world_key


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if isinstance(item, CellItem) and report.when == "call" and report.passed:
        item.complete(report)
    return report


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_collcheck_world" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("ranks")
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
def world(_collcheck_runner: Runner, _collcheck_world: tuple[str, int]) -> World:
    """Live ranks of the target. A test that takes it runs once for each world size."""
    target, size = _collcheck_world
    return World(_collcheck_runner.supervisor(target), size, _collcheck_runner.settings)
