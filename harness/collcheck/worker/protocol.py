"""The messages between the supervisor and a rank."""

from typing import Literal

import msgspec

from collcheck.spec.cases import Case
from collcheck.spec.records import ProgramStep, RankResult, RemoteError, Step
from collcheck.targets.target import Target

STACKS_STAGE, NATIVE_STACK = "Python stacks", "native stack"
# "other_pdb": another rank runs under pdb. "batch_gdb": gdb only records the stack of a crash.
Debugging = Literal["gdb", "pdb", "other_pdb", "batch_gdb"]


class Assignment(msgspec.Struct):
    """All that a new process needs to become a rank."""

    target: Target
    rank: int
    size: int
    local_rank: int
    local_size: int
    supervisor: str  # the address of the control channel
    store: str  # where the ranks find each other: a file, or tcp://HOST:PORT
    group_timeout: float


class Place(msgspec.Struct, array_like=True, frozen=True, tag=True):
    """Where in the run a rank's output belongs. As a command, it holds until the next one."""

    world: int = 0  # counts the worlds of one target, from 1
    test: str = ""  # a cell's id, or the name of a user's test
    stage: str = "start-up"  # empty during the calls

    def heading(self, case: Case | None) -> str:
        parts = (self.world and f"world {self.world}", self.test, case, self.stage)
        return f"[collcheck] {' | '.join(str(part) for part in parts if part)}"


class Begin(msgspec.Struct, array_like=True, tag=True):
    """A rank's first command. It joins the world, and replies with its environment."""

    place: Place
    marks_cases: bool  # ranks that share one log cannot tell whose case a line belongs to
    debugging: Debugging | None = None  # for "gdb", the rank first sends its pid and awaits Resume
    supervisor_pid: int = 0


def greeting(rank: int, place: Place) -> str:
    """What a debugger says when it starts."""
    return (
        f"[collcheck] Rank {rank} of world {place.world} has not yet started the backend."
        " Set breakpoints, and then type `continue`."
    )


class RunSteps(msgspec.Struct, array_like=True, tag=True):
    """Answered by one record for each step. After an exception the rank waits for Resume."""

    steps: list[Step]
    poll_timeout: float  # seconds to poll a handle


class Resume(msgspec.Struct, array_like=True, tag=True):
    """Every rank refused the last step, so all can go on to the next."""


class RunFunction(msgspec.Struct, array_like=True, tag=True):
    """Call a function, and reply with its value."""

    pickled: bytes
    python_path: list[str]


class WarmUp(msgspec.Struct, array_like=True, tag=True):
    """Make the world's communicator, and reply."""


class ForgetGroups(msgspec.Struct, array_like=True, tag=True):
    """Use none of the groups again, make one call in the world, and reply."""


class Shutdown(msgspec.Struct, array_like=True, tag=True):
    """Destroy the process group, reply and exit."""


class Reply(msgspec.Struct, array_like=True, tag=True):
    pickled: bytes = b""
    raised: RemoteError | None = None
    steps: list[ProgramStep] = []  # those that a program completed
    groups: int = 0  # how many this process has made


Command = Begin | Place | RunSteps | Resume | RunFunction | WarmUp | ForgetGroups | Shutdown
Response = RankResult | Reply
