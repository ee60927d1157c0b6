"""A fork server that imports torch while the main process still imports pytest and the suites."""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from collcheck.ranks.hosted import forks_ranks
from collcheck.ranks.server_process import RANK_MODULE, ServerProcess, environment_for
from collcheck.targets.target import Target

_waiting: list[ServerProcess] = []  # at most one


@contextmanager
def offering(target: Target | None) -> Iterator[None]:
    """Start a server for the target now. If no launcher takes it, it ends with the block."""
    try:
        if target and forks_ranks(target):
            with suppress(OSError):  # the launcher will try again, and say why it cannot
                _waiting.append(ServerProcess(environment_for(target.env), [RANK_MODULE]))
        yield
    finally:
        discard()


def take(environment: Mapping[str, str]) -> ServerProcess | None:
    """The waiting server, if a new one would get the same variables. The caller must end it."""
    if _waiting and _lasting(_waiting[0].environment) == _lasting({**os.environ, **environment}):
        return _waiting.pop()
    discard()
    return None


def discard() -> None:
    while _waiting:
        server = _waiting.pop()
        with server.held:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(server.process.pid, signal.SIGKILL)
            server.process.wait()


def _lasting(environment: Mapping[str, str]) -> dict[str, str]:
    """pytest changes its own variables as it runs."""
    return {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
