"""The messages between the supervisor and a fork server."""

import msgspec

from collcheck.worker.protocol import Assignment


class Process(msgspec.Struct):
    """One process to start. It may hold several ranks, as threads or as its own children."""

    ranks: list[int]
    log: str
    env: dict[str, str]
    assignment: Assignment | None = None  # forked, if given
    command: list[str] = []  # executed otherwise


class Preload(msgspec.Struct, tag=True):
    module: str


class Launch(msgspec.Struct, tag=True):
    processes: list[Process]


class Inspect(msgspec.Struct, tag=True):
    with_stacks: bool = False


class Kill(msgspec.Struct, tag=True):
    pass


class Exit(msgspec.Struct):
    ranks: list[int]
    status: int  # negative for a signal
    last_output: str


class State(msgspec.Struct):
    """The answer to every request."""

    exits: list[Exit] = []  # in the order of death
    is_idle: bool = False  # no thread of any rank can run
    stacks: dict[int, str] = {}
    survivors: list[int] = []  # ranks that outlived SIGKILL
    error: str = ""


Request = Preload | Launch | Inspect | Kill
