"""What a rank is told to do for a case, and what it reports back. Ranks judge nothing."""

import msgspec

from collcheck.spec.calls import Alias, Invocation
from collcheck.spec.cases import Case, Shape

GUARD_BYTES = 256


class RunLengthRows(msgspec.Struct, array_like=True, frozen=True):
    """Bytes cut into rows of one block's length, less each row that repeats the one before."""

    starts: list[int]  # the row at which each of `rows` begins
    rows: list[bytes]
    is_cut: bool  # more rows differed than the step's limit allows


# Plain bytes stand for themselves repeated to the length of the segment.
PackedBytes = bytes | RunLengthRows


class TensorPlan(msgspec.Struct, array_like=True, gc=False):
    name: str
    shape: Shape
    layout: str
    blocks: list[bytes]  # for each segment, the bytes that it repeats
    sizes: list[int]  # for each segment, its length in bytes
    guard: bytes  # repeated before, between and after the elements
    returned: bool
    reused: bool


class Step(msgspec.Struct, array_like=True):
    case: Case
    tensors: list[TensorPlan]
    invocations: list[Invocation]
    aliases: list[Alias]
    batched: bool
    row_limit: int | None


class TensorState(msgspec.Struct, array_like=True, gc=False):
    """A tensor after the call."""

    segments: list[PackedBytes]
    guard_bytes: PackedBytes  # the rest of its buffer
    metadata_change: str = ""  # how its shape, dtype, device, strides or storage changed
    replaced: bool = False  # another tensor took its place in the caller's list
    overran: bool = False  # stray writes reached an end of the buffer, and may have left it
    # What it holds, if a communicator returned another tensor and left this one changed too.
    left_behind: list[PackedBytes] | None = None


class ProgramStep(msgspec.Struct, array_like=True, frozen=True):
    """A part of a program. Steps of one kind make the same calls, perhaps at other sizes."""

    kind: str
    size: int = 0  # any number that is equal where the sizes are


class RemoteError(msgspec.Struct, array_like=True):
    summary: str  # the exception's class and message
    traceback: str = ""
    classes: list[str] = []  # the names of its class and of the classes above that
    is_missing_api: bool = False
    is_harness_error: bool = False
    has_spare_descriptors: bool = False  # the process had, when the message said otherwise
    step: ProgramStep | None = None  # what the program was doing
    pickled: bytes = b""


class RankResult(msgspec.Struct, array_like=True, tag=True):
    tensors: list[TensorState]
    raised: RemoteError | None = None
    bad_return: str = ""  # a return value other than the documented one
    never_completed: bool = False  # is_completed() stayed False
    under_way: bool = False  # the exception came after the backend had accepted a call
    groups: int = 0  # how many this process has made
    no_result: str = ""  # what a communicator returned in place of a tensor

    @property
    def raised_late(self) -> bool:
        """Whether the exception came only when the results were read."""
        return self.under_way and not self.tensors
