"""What a soak run and a bandwidth sweep measure, besides their cells' outcomes."""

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


class Pair(msgspec.Struct):
    """Messages from one rank to another."""

    source: int
    destination: int


class Measured(msgspec.Struct):
    curve: list[Point] = []
    pairs: list[Pair] = []
    soak: Soak | None = None
