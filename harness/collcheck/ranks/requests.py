"""The messages between the supervisor and a fork server."""

import msgspec

from collcheck.spec.cases import Case
from collcheck.worker.protocol import Assignment, Place


class Process(msgspec.Struct):
    """One process to start. It may hold several ranks, as threads or as its own children."""

    ranks: list[int]
    log: str
    env: dict[str, str]
    assignment: Assignment | None = None  # forked, if given
    command: list[str] = []  # executed otherwise


class Preload(msgspec.Struct, tag=True):
    module: str
    python_path: list[str] = []  # more folders to look in


class Launch(msgspec.Struct, tag=True):
    processes: list[Process]
    secrets: list[dict[str, str]] = []  # tables whose secret values stay out of the logs


class Inspect(msgspec.Struct, tag=True):
    with_stacks: bool = False


class Kill(msgspec.Struct, tag=True):
    pass


class Exit(msgspec.Struct):
    ranks: list[int]
    status: int  # negative for a signal
    last_output: str
    stack: str = ""  # what faulthandler wrote, if the process crashed


class Printed(msgspec.Struct):
    """A piece of a process's output, with its secrets withheld."""

    ranks: list[int]
    place: Place
    case: Case | None
    text: str


class State(msgspec.Struct):
    """The answer to every request."""

    exits: list[Exit] = []  # in the order of death
    is_idle: bool = False  # no thread of any rank can run
    stacks: dict[int, str] = {}
    output: list[Printed] = []  # since the last Inspect or Kill
    survivors: list[int] = []  # ranks that outlived SIGKILL
    error: str = ""
    machine_error: str = ""  # the server could not start a process or store a log


Request = Preload | Launch | Inspect | Kill
