"""A fork server that imports torch while the main process is still importing pytest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from collcheck.ranks.fork_server import ForkServer

_waiting: list[tuple[Mapping[str, str], ForkServer]] = []


@contextmanager
def offering(server: ForkServer, environment: Mapping[str, str]) -> Iterator[None]:
    """`environment` has the variables that the server got on top of this process's own."""
    _waiting.append((environment, server))
    try:
        yield
    finally:
        discard()


def take(environment: Mapping[str, str]) -> ForkServer | None:
    """The waiting server, if it has these variables. The caller must close it."""
    if _waiting and _waiting[0][0] == environment:
        return _waiting.pop()[1]
    discard()
    return None


def discard() -> None:
    while _waiting:
        _waiting.pop()[1].close()
