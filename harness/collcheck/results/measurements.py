"""What a soak run and a bandwidth sweep measure, besides their cells' outcomes."""

from collections.abc import Sequence

import msgspec


class Corruption(msgspec.Struct):
    """The first wrong element of one piece of one rank's tensor."""

    call: int  # counted from the start of the soak
    case: str
    rank: int
    host: str
    tensor: str
    index: int  # in the flattened tensor
    flipped_bits: str  # expected XOR actual, in hexadecimal
    elements: int  # how many of the piece's are wrong
    source: int | None = None  # the rank whose data the piece is; None for a reduction


class Growth(msgspec.Struct):
    """What a rank's process gained between the end of the warm-up and the end of the soak."""

    rank: int
    host: str
    memory_bytes: int
    descriptors: int
    threads: int


class Soak(msgspec.Struct):
    seconds: float = 0
    calls: int = 0
    bytes_checked: int = 0
    corrupted_pieces: int = 0
    corruptions: list[Corruption] = []  # the first thousand
    growth: list[Growth] = []
    supervisor_growth_bytes: int = 0


class Point(msgspec.Struct):
    """One size of a sweep. Sizes and bandwidths are as nccl-tests defines them."""

    size_bytes: int
    seconds: float  # of one call
    spread: float  # the range of the repeated timings, over their median
    algorithm_bytes_per_second: float
    bus_bytes_per_second: float


class PairTiming(msgspec.Struct):
    size_bytes: int
    seconds: float  # for each message of a stream, in the best timing
    slowdown: float | None = None  # only of an outlier: its time over that of a usual pair


class Pair(msgspec.Struct):
    """Messages from one rank to another."""

    source: int
    destination: int
    hosts: tuple[str, str] = ("", "")  # of the source and the destination
    devices: tuple[str, str] = ("", "")
    checked: int = 0  # messages
    damaged: int = 0
    timings: list[PairTiming] = []  # the smallest size first; none if a message was damaged

    @property
    def is_slow(self) -> bool:
        return any(timing.slowdown for timing in self.timings)

    def add_timing(self, size_bytes: int, seconds: float, slowdown: float | None) -> None:
        self.timings.append(PairTiming(size_bytes, seconds, slowdown))


class Loss(msgspec.Struct):
    """The error of the calls that one `lossy` entry covers."""

    entry: int  # its index among the target's
    declared: float
    measured: float | None = None  # the largest, in the same unit and less the dtype's rounding
    calls: int = 0

    def including(self, measured: float | None, calls: int) -> "Loss":
        largest = max((e for e in (self.measured, measured) if e is not None), default=None)
        return Loss(self.entry, self.declared, largest, self.calls + calls)


class Measured(msgspec.Struct):
    curve: list[Point] = []
    pairs: list[Pair] = []
    soak: Soak | None = None

    def add_pair(
        self, source: int, destination: int, hosts: Sequence[str], devices: Sequence[str]
    ) -> Pair:
        """`hosts` and `devices` are those of all ranks."""
        ends = (hosts[source], hosts[destination]), (devices[source], devices[destination])
        self.pairs.append(Pair(source, destination, *ends))
        return self.pairs[-1]
