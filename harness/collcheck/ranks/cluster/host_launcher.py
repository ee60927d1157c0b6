"""An agent's work for one target: a fork server, its one rank, and that rank's connections."""

import asyncio
import hmac
import itertools
import re
import shutil
import socket
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from collcheck.ranks.cluster import messages
from collcheck.ranks.cluster.connection import AuthenticatedConnection
from collcheck.ranks.cluster.messages import Action, Connected, Done, RankToStart, Service
from collcheck.ranks.cluster.network import interface_defaults, is_loopback
from collcheck.ranks.cluster.tunnels import Tunnels, end_all
from collcheck.ranks.launcher import Launcher, RankPlacement, UnavailableError
from collcheck.ranks.requests import State
from collcheck.worker import signing

_tunnel_numbers = itertools.count()


class HostLauncher:
    def __init__(
        self,
        number: int,
        opening: messages.Open,
        job_rank: int,
        secret: bytes,
        connection: AuthenticatedConnection,
        tunnels: Tunnels,
    ) -> None:
        self._number, self._job_rank, self._secret = number, job_rank, secret
        self._connection, self._tunnels = connection, tunnels
        self._logs = Path(tempfile.mkdtemp(prefix="collcheck-logs-"))
        self._tasks: list[asyncio.Task[None]] = []
        self._control: list[socket.socket] = []
        imports = ["collcheck.worker.signed_objects", *opening.target.imports]
        address = (
            opening.coordinator_address
            if is_loopback(connection.own_address)
            else connection.own_address
        )
        self._launcher = Launcher(
            msgspec.structs.replace(opening.target, imports=imports),
            self._logs,
            opening.group_timeout,
            interface_defaults(address),
        )

    async def do(self, action: Action) -> Done:
        try:
            return await self._do(action)
        except UnavailableError as error:
            here = re.escape(str(self._logs)) + r"\S*/server\.log"
            text = re.sub(here, f"server{self._job_rank}.log among the run's logs", str(error))
            return Done(State(error=text), logs=self._new_logs())

    async def dismantle(self) -> None:
        await asyncio.to_thread(self._launcher.close)
        await self._disconnect()
        shutil.rmtree(self._logs, ignore_errors=True)

    async def _do(self, action: Action) -> Done:
        if isinstance(action, messages.Load):
            return Done(State(), await asyncio.to_thread(self._launcher.preload, action.module))
        if isinstance(action, messages.Look):
            return Done(await self._look(action.with_stacks))
        if isinstance(action, messages.Start):
            await self._start(action.place)
            return Done(State())
        is_last = isinstance(action, messages.Close)
        output = await asyncio.to_thread(self._launcher.close if is_last else self._launcher.kill)
        await self._disconnect()
        return Done(State(output=output or []), logs=self._new_logs())

    def _new_logs(self) -> dict[str, bytes]:
        """Handed over once. The coordinator joins the pieces, under the same limit."""
        logs = {}
        for path in self._logs.rglob("*.log"):
            text = path.read_bytes()
            path.unlink()
            name = path.with_stem(f"server{self._job_rank}") if path.stem == "server" else path
            logs[str(name.relative_to(self._logs))] = text
        return logs

    async def _start(self, place: RankToStart) -> None:
        store = f"tcp://127.0.0.1:{place.store_port}"
        if place.rank:
            entrance = socket.create_server(("127.0.0.1", 0))
            store = f"tcp://127.0.0.1:{entrance.getsockname()[1]}"
            self._tasks.append(asyncio.create_task(self._relay(entrance, "store")))
        key = hmac.digest(self._secret, b"objects" + place.nonce, "sha256")
        self._launcher.world_env = place.env | {signing.KEY: key.hex()}
        placement = RankPlacement(place.rank, place.local_rank, place.local_size, store)
        listener = await asyncio.to_thread(self._launcher.launch, place.size, placement)
        self._tasks.append(asyncio.create_task(self._relay(listener, "control")))

    async def _look(self, with_stacks: bool) -> State:
        state = await asyncio.to_thread(self._launcher.inspect, with_stacks)
        for connection in self._control if state.exits else ():
            with suppress(OSError):  # a child of the dead rank may be holding it open
                connection.shutdown(socket.SHUT_RD)
        return state

    async def _relay(self, listener: socket.socket, service: Service) -> None:
        with listener:
            listener.setblocking(False)
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                number = next(_tunnel_numbers)
                self._connection.send(Connected(number, self._number, service))
                self._tasks.append(self._tunnels.open(number, partial(_given, connection)))
                if service == "control":
                    self._control.append(connection)

    async def _disconnect(self) -> None:
        tasks, self._tasks, self._control = self._tasks, [], []
        await end_all(tasks)


async def _given(connection: socket.socket) -> socket.socket:
    return connection
