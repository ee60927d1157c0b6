"""Choosing where a target's ranks are started: on this host, or across a job's."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from collcheck.ranks.launcher import Launcher
from collcheck.ranks.requests import Printed, State
from collcheck.targets.target import Target


class AnyLauncher(Protocol):
    world_env: Mapping[str, str]
    survivors: Sequence[int]

    def preload(self, module: str) -> bool: ...
    def launch(self, size: int) -> socket.socket: ...
    def inspect(self, with_stacks: bool = False) -> State: ...
    def kill(self) -> list[Printed]: ...
    def close(self) -> None: ...


_Factory = Callable[[Target, Path, float], AnyLauncher]
_job: tuple[int, _Factory] | None = None


def launcher_for(target: Target, logs: Path, group_timeout: float) -> AnyLauncher:
    factory: _Factory = _job[1] if _job else Launcher
    return factory(target, logs, group_timeout)


def job_size() -> int | None:
    """The number of processes in the job that this process leads, if it leads one."""
    return _job[0] if _job else None


@contextmanager
def spanning(size: int, factory: _Factory) -> Iterator[None]:
    global _job
    _job = size, factory
    try:
        yield
    finally:
        _job = None
