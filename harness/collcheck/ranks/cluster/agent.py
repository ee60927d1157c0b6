"""An agent: it joins the hub, and does what the hub asks until the run is over."""

import asyncio
import socket
import time

from collcheck.ranks.cluster.job import Job
from collcheck.ranks.cluster.messages import Ask, Data, Done, Finish, FromHub, Hello, Open
from collcheck.ranks.cluster.post import Post
from collcheck.ranks.cluster.secret import REMEDY
from collcheck.ranks.cluster.tunnels import Tunnels, end_all
from collcheck.ranks.cluster.versions import own_versions
from collcheck.ranks.cluster.wire import SecretError, Wire, WireError
from collcheck.ranks.requests import State

_RETRY_INTERVAL = 0.2


async def serve(job: Job, secret: bytes) -> Finish:
    """How the run ended, for this process."""
    host, hub = socket.gethostname(), f"rank 0 at {job.address}"
    hello = Hello(job.name, job.rank, job.size, job.node, job.local_rank, host, own_versions())
    try:
        wire = await _join(job, secret)
    except SecretError:
        return Finish(2, f"host {host} and {hub} hold different secrets; {REMEDY}")
    except WireError as error:
        waited = f"within {job.join_timeout:g} s"
        return Finish(2, f"host {host} could not join {hub}, port {job.port}, {waited}: {error}")
    wire.send(hello)
    try:
        return await _Agent(job, secret, wire).run()
    except WireError as error:
        return Finish(2, f"host {host} lost {hub}, which holds the results: {error}")


async def _join(job: Job, secret: bytes) -> Wire:
    deadline, failure = time.monotonic() + job.join_timeout, "no answer"
    while (left := deadline - time.monotonic()) > 0:
        try:
            streams = await asyncio.wait_for(asyncio.open_connection(job.address, job.port), left)
        except (OSError, UnicodeError, asyncio.TimeoutError) as error:
            failure = str(error) or failure
        else:
            wire = Wire(*streams, job.host_timeout)
            try:
                await wire.authenticate(secret, is_hub=False)
            except WireError as error:
                wire.close()
                if isinstance(error, SecretError):
                    raise
                failure = str(error)
            else:
                return wire
        await asyncio.sleep(_RETRY_INTERVAL)
    raise WireError(failure)


class _Agent:
    def __init__(self, job: Job, secret: bytes, wire: Wire) -> None:
        self._job, self._secret, self._wire = job, secret, wire
        self._tunnels = Tunnels(wire)
        self._posts: dict[int, Post] = {}  # by launcher
        self._asks: asyncio.Queue[Ask] = asyncio.Queue()

    async def run(self) -> Finish:
        answering = asyncio.create_task(self._answer())
        try:
            while not isinstance(message := await self._wire.receive(FromHub), Finish):
                if isinstance(message, Data):
                    self._tunnels.deliver(message)
                else:
                    self._asks.put_nowait(message)
            return message
        finally:
            self._wire.close()  # first, or the hub would take the end of the rank for a crash
            await end_all([answering])
            for post in self._posts.values():
                await post.dismantle()

    async def _answer(self) -> None:
        while True:
            ask = await self._asks.get()
            try:
                done = await self._do(ask)
            except Exception as error:
                done = Done(State(error=repr(error)))
            self._wire.send(done)

    async def _do(self, ask: Ask) -> Done:
        if isinstance(ask.action, Open):
            self._posts[ask.launcher] = Post(
                ask.launcher, ask.action, self._job.rank, self._secret, self._wire, self._tunnels
            )
            return Done(State())
        return await self._posts[ask.launcher].do(ask.action)
