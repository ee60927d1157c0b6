"""Starting a target's ranks on a job's hosts. To the supervisor it looks like any launcher."""

import asyncio
import itertools
import secrets
import shutil
import signal
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from collcheck.ranks.cluster import messages
from collcheck.ranks.cluster.coordinator import AgentHandle, Coordinator
from collcheck.ranks.cluster.messages import Action, Ask, Connected, Done, RankToStart
from collcheck.ranks.cluster.tunnels import end_all
from collcheck.ranks.launcher import TooSmallError, UnavailableError, free_port
from collcheck.ranks.logs import append_to_log
from collcheck.ranks.requests import Printed, State
from collcheck.ranks.server_process import short_temp_dir
from collcheck.targets.target import Target

_numbers = itertools.count()
_SHUTDOWN_STATUSES = (-signal.SIGKILL, -signal.SIGTERM)
_SHUTDOWN_TIME = 0.5


class ClusterLauncher:
    """Holds at most one world at a time. The coroutines run in the coordinator's thread."""

    world_env: Mapping[str, str] = {}  # unused: the job's launcher has dealt out the devices
    survivors: Sequence[int] = ()

    def __init__(
        self,
        coordinator: Coordinator,
        loop: asyncio.AbstractEventLoop,
        target: Target,
        logs: Path,
        timeout: float,
    ) -> None:
        self._coordinator, self._loop, self._logs = coordinator, loop, logs
        self._number = next(_numbers)
        self._opening = messages.Open(target, timeout, coordinator.address)
        self._control = Path(tempfile.mkdtemp(prefix="collcheck-", dir=short_temp_dir()), "control")
        self._store_port = 0
        self._opened: list[AgentHandle] = []
        self._world: list[AgentHandle] = []  # by rank
        self._tunnels: list[asyncio.Task[None]] = []
        self._talking: set[int] = set()  # ranks whose control channel is still open
        self._silenced: list[int] = []  # the others, in the order in which theirs closed
        self._chunks_moved = 0
        coordinator.on_connected[self._number] = self._connect

    def preload(self, module: str) -> bool:
        self._open()
        answers = self._ask(dict.fromkeys(self._opened, messages.Load(module)))
        return any(answer.has_loaded for answer in answers)

    def launch(self, size: int) -> socket.socket:
        job, members = self._coordinator.job, list(self._coordinator.members.values())
        if size > job.size:
            raise TooSmallError(f"needs {size} ranks, and the job has {job.size}")
        self._open()
        # A world smaller than the job still spans as many hosts as it can.
        chosen = sorted(members, key=lambda member: member.hello.local_rank)[:size]
        self._world = sorted(chosen, key=lambda member: member.hello.rank)
        self._store_port, self._silenced = free_port(), []
        self._control.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(str(self._control))
            listener.listen(size)
            self._ask(dict(zip(self._world, map(messages.Start, self._places()), strict=True)))
        except BaseException:
            listener.close()
            raise
        return listener

    def inspect(self, with_stacks: bool = False) -> State:
        state = self._look(with_stacks)
        if any(death.status in _SHUTDOWN_STATUSES for death in state.exits):
            time.sleep(_SHUTDOWN_TIME)  # if its host is going down, the backend is not to blame
            earlier, state = state, self._look(with_stacks)
            state.output[:0] = earlier.output
        return state

    def kill(self) -> list[Printed]:
        answers = []
        with suppress(UnavailableError):  # the next request reports it
            answers = self._ask(dict.fromkeys(self._world, messages.Stop()))
        self._end_tunnels()
        return [piece for answer in answers for piece in answer.state.output]

    def close(self) -> None:
        with suppress(UnavailableError):
            self._ask(dict.fromkeys(self._opened, messages.Close()))
        self._end_tunnels()
        self._opened = []
        shutil.rmtree(self._control.parent, ignore_errors=True)

    def _open(self) -> None:
        if self._opened:
            return
        if (kind := self._opening.target.launcher) not in ("fork", "spawn"):
            launcher = self._coordinator.job.launcher
            raise UnavailableError(f"its launcher is {kind!r}, which cannot run under {launcher}")
        self._opened = list(self._coordinator.members.values())
        self._ask(dict.fromkeys(self._opened, self._opening))

    def _places(self) -> list[RankToStart]:
        nodes = [member.hello.node for member in self._world]
        sizes, nonce = Counter(nodes), secrets.token_bytes(16)
        groups = {node: str(index) for index, node in enumerate(sizes)}
        master = {"MASTER_ADDR": self._coordinator.address, "MASTER_PORT": str(free_port())}
        return [
            RankToStart(
                rank,
                len(nodes),
                member.hello.local_rank,
                sizes[node],
                self._store_port,
                nonce,
                env=master | {"GROUP_RANK": groups[node], "GROUP_WORLD_SIZE": str(len(groups))},
            )
            for rank, (member, node) in enumerate(zip(self._world, nodes, strict=True))
        ]

    def _look(self, with_stacks: bool) -> State:
        answers = self._ask(dict.fromkeys(self._world, messages.Look(with_stacks)))
        states = [answer.state for answer in answers]
        # A death is told only after the rank's last words have been passed on, as on one host.
        exits = [e for state in states for e in state.exits if e.ranks[0] not in self._talking]
        order = {rank: index for index, rank in enumerate(self._silenced)}
        exits.sort(key=lambda death: order.get(death.ranks[0], -1))
        moved = sum(member.tunnels.chunks_moved for member in self._world)
        is_quiet, self._chunks_moved = moved == self._chunks_moved, moved
        stacks = {rank: stack for state in states for rank, stack in state.stacks.items()}
        is_idle = is_quiet and all(state.is_idle for state in states)
        return State(exits, is_idle, stacks, output=[p for state in states for p in state.output])

    def _ask(self, actions: Mapping[AgentHandle, Action]) -> list[Done]:
        asks = {member: Ask(self._number, action) for member, action in actions.items()}
        answers = asyncio.run_coroutine_threadsafe(self._coordinator.ask(asks), self._loop).result()
        for name, text in (item for answer in answers for item in answer.logs.items()):
            append_to_log(self._logs / name, text)
        for member, answer in zip(asks, answers, strict=True):
            if answer.state.error:
                raise UnavailableError(f"on host {member.hello.host}, {answer.state.error}")
        return answers

    def _end_tunnels(self) -> None:
        tunnels, self._tunnels = self._tunnels, []
        asyncio.run_coroutine_threadsafe(end_all(tunnels), self._loop).result()

    def _connect(self, member: AgentHandle, connected: Connected) -> None:
        is_control = connected.service == "control"
        address = str(self._control) if is_control else ("127.0.0.1", self._store_port)
        tunnel = member.tunnels.open(connected.tunnel, partial(_connection_to, address))
        self._tunnels.append(tunnel)
        if is_control:
            rank = self._world.index(member)
            self._talking.add(rank)
            tunnel.add_done_callback(lambda _: self._silence(rank))

    def _silence(self, rank: int) -> None:
        self._silenced.append(rank)
        self._talking.discard(rank)


async def _connection_to(address: str | tuple[str, int]) -> socket.socket:
    """Rank 0 may not have opened the store yet."""
    while True:
        local = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        local.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(local, address)
        except BaseException as error:
            local.close()
            if not isinstance(error, ConnectionRefusedError):
                raise
            await asyncio.sleep(0.01)
        else:
            return local
