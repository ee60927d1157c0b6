"""Starting a target's ranks on this host, through a fork server of its own."""

import re
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from collcheck.common.endings import outside_cause
from collcheck.common.withholding import Secrets
from collcheck.ranks import head_start
from collcheck.ranks.fork_server import ForkServer, ServerLostError
from collcheck.ranks.hosted import forks_ranks, launch_command, launch_script
from collcheck.ranks.logs import Log
from collcheck.ranks.requests import (
    Inspect,
    Kill,
    Launch,
    Preload,
    Printed,
    Process,
    Request,
    State,
)
from collcheck.ranks.server_process import (
    ON_ONE_HOST,
    RANK_MODULE,
    SET_PATH,
    ServerProcess,
    environment_for,
    python_command,
)
from collcheck.targets.target import Target
from collcheck.worker.hosted import RANK_PID_FILE
from collcheck.worker.protocol import Assignment
from collcheck.worker.stacks import STACKS


class UnavailableError(Exception):
    """The target cannot run here."""


class TooSmallError(Exception):
    """The machine has too few devices for a world of this size."""


class RankPlacement(NamedTuple):
    """A rank's place in its world and on its host."""

    rank: int
    local_rank: int
    local_size: int
    store: str = ""  # an address, where the world spans hosts


class Launcher:
    """Holds at most one world at a time."""

    world_env: Mapping[str, str] = {}  # for the ranks of the next world, such as its devices
    survivors: Sequence[int] = ()  # the ranks that outlived the last kill

    def __init__(
        self,
        target: Target,
        logs: Path,
        group_timeout: float,
        interfaces: dict[str, str] = ON_ONE_HOST,
    ) -> None:
        self._target, self._group_timeout = target, group_timeout
        self._logs = logs / re.sub(r"[^\w.+-]|^\.", "_", target.name)
        self._environment = environment_for(target.env, interfaces)
        self._worlds = 0
        self._loaded: set[str] = set()

    @cached_property
    def _server(self) -> ForkServer:
        """Started on first use, where a failure to start can end the run in good order."""
        log = Log(self._logs / "server.log", Secrets(*self._target.secret_tables))
        server = head_start.take(self._environment) or ServerProcess(self._environment)
        return ForkServer(server, log)

    def preload(self, module: str, python_path: Sequence[str] = ()) -> bool:
        """Import a module in the server, for all later worlds. False if there is nothing to do."""
        if module in self._loaded or not forks_ranks(self._target):
            return False
        if error := self._ask(Preload(module, [*python_path])).error:
            raise UnavailableError(error)
        self._loaded.add(module)
        return True

    def launch(self, size: int, placement: RankPlacement | None = None) -> socket.socket:
        """Start the ranks, or only that of `placement`. Returns the socket that they connect to."""
        self.preload(RANK_MODULE)
        for module in self._target.options.get("preload", "").split():
            self.preload(module, self._target.python_path)
        self._worlds += 1
        folder = self._server.folder / str(self._worlds)
        with machine_errors("cannot start the ranks"), ExitStack() as on_failure:
            folder.mkdir()
            processes = self._processes(size, folder, free_port(), placement)
            for number, process in enumerate(processes):
                process.env[STACKS] = str(folder / f"stacks{number}")
            listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(folder / "control"))
            listener.listen(size)
            self._ask(Launch(processes, self._target.secret_tables))
            on_failure.pop_all()
        return listener

    def inspect(self, with_stacks: bool = False) -> State:
        return self._ask(Inspect(with_stacks))

    def kill(self) -> list[Printed]:
        """Returns the ranks' last output."""
        state = self._ask(Kill())
        self.survivors = state.survivors
        shutil.rmtree(self._server.folder / str(self._worlds), ignore_errors=True)
        return state.output

    def close(self) -> None:
        if "_server" in vars(self):
            self._server.close()

    def _processes(
        self, size: int, folder: Path, port: int, placement: RankPlacement | None
    ) -> list[Process]:
        target = self._target
        if placement and target.launcher in ("threads", "mpirun"):
            raise UnavailableError(f"launcher = {target.launcher!r} starts ranks on one host only")
        if placement:
            return [self._process(placement, size, folder, port)]
        hosts = [self._host(size, folder, port)] if target.launcher in ("threads", "mpirun") else []
        if hosts and not (target.launcher == "mpirun" and forks_ranks(target)):
            return hosts
        placements = [RankPlacement(rank, rank, size) for rank in range(size)]
        return [*(self._process(placement, size, folder, port) for placement in placements), *hosts]

    def _process(self, placement: RankPlacement, size: int, folder: Path, port: int) -> Process:
        rank, assignment = placement.rank, self._assignment(placement, size, folder)
        # What torchrun would set, for backends that read it.
        env = {"RANK": rank, "WORLD_SIZE": size}
        env |= {"LOCAL_RANK": placement.local_rank, "LOCAL_WORLD_SIZE": placement.local_size}
        variables = {name: str(value) for name, value in env.items()} | self._variables(port)
        process = Process([rank], str(self._logs / f"ranks={size}" / f"rank{rank}.log"), variables)
        if forks_ranks(self._target):
            process.assignment = assignment
        else:
            process.command = [*python_command("collcheck.worker"), _stored(assignment, folder)]
        return process

    def _host(self, size: int, folder: Path, port: int) -> Process:
        """The one process that starts all the ranks. They share its log."""
        assignment, options = (
            self._assignment(RankPlacement(0, 0, size), size, folder),
            self._target.options,
        )
        # A killed launcher leaves its files behind, so they go into the world's folder.
        variables = {RANK_PID_FILE: str(folder / "roll"), "TMPDIR": str(folder)} | self._variables(
            port
        )
        process = Process([*range(size)], str(self._logs / f"ranks={size}" / "all.log"), variables)
        if self._target.launcher == "threads":
            if ":" not in options.get("start", ""):
                raise UnavailableError(
                    'launcher = "threads" needs options.start = "MODULE:FUNCTION". That function'
                    " takes (size, serve), and calls serve(rank) in one thread for each rank"
                )
            self.preload(options["start"].partition(":")[0], self._target.python_path)
            process.assignment = assignment
            return process
        script = folder / "collcheck_rank.py"
        script.write_text(f"{SET_PATH}\n{launch_script(self._target, _stored(assignment, folder))}")
        try:
            process.command = launch_command(options.get("command"), size, str(port), script)
        except ValueError as error:
            raise UnavailableError(f"the launch command cannot run: {error}") from None
        return process

    def _assignment(self, placement: RankPlacement, size: int, folder: Path) -> Assignment:
        control, store = str(folder / "control"), placement.store or str(folder / "store")
        place = placement.rank, size, placement.local_rank, placement.local_size
        return Assignment(self._target, *place, control, store, self._group_timeout)

    def _variables(self, port: int) -> dict[str, str]:
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), **self.world_env}

    def _ask(self, request: Request) -> State:
        with machine_errors("cannot start the fork server"):
            server = self._server
        try:
            state = server.ask(request)
        except ServerLostError as error:
            raise UnavailableError(str(error)) from None
        if state.machine_error:
            raise UnavailableError(f"the machine cannot run the ranks: {state.machine_error}")
        return state


@contextmanager
def machine_errors(what: str) -> Iterator[None]:
    """An OSError here would come again with every later world, so it ends the run."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"the machine {what}: {outside_cause(error) or error}") from None


def _stored(assignment: Assignment, folder: Path) -> str:
    file = folder / f"rank{assignment.rank}.json"
    file.write_bytes(msgspec.json.encode(assignment))
    return str(file)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
