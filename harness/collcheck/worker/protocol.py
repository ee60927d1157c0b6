"""The messages between the supervisor and a rank."""

import msgspec

from collcheck.spec.records import ProgramStep, RankResult, RemoteError, Step
from collcheck.targets.target import Target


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


Command = RunSteps | Resume | RunFunction | WarmUp | ForgetGroups | Shutdown
Response = RankResult | Reply
