"""The times of every pair of ranks, as lines of text and as heat maps."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from collcheck.render.text import show_bytes
from collcheck.results.measurements import Pair, PairTiming
from collcheck.results.suspects import place_of

_OUTLIERS_SHOWN = 8
_DARKEST = 4  # times the best pair's time; a shorter scale would make noise look like a finding


class Square(NamedTuple):
    state: Literal["timed", "slow", "damaged", "untimed"]
    text: str
    shade: float = 0  # from 0 for the quickest pair to 1


class HeatMap(NamedTuple):
    size_bytes: int | None  # None if no pair was timed
    unit: str
    squares: dict[tuple[int, int], Square]


def places(pairs: Sequence[Pair]) -> dict[int, str]:
    return {pair.source: place_of(pair.hosts[0], pair.devices[0]) for pair in pairs}


def pair_lines(pairs: Sequence[Pair], most: int | None = _OUTLIERS_SHOWN) -> Iterator[str]:
    damaged, slow = [p for p in pairs if p.damaged], [p for p in pairs if p.is_slow]
    untimed = sum(not pair.timings and not pair.damaged for pair in pairs)
    yield (
        f"{len(pairs):,} ordered pairs: {len(damaged):,} damaged, {len(slow):,} slow"
        + (f", {untimed:,} not timed" if untimed else "")
    )
    for size in _sizes(pairs):
        times = [timing.seconds for pair in pairs if (timing := _timing(pair, size))]
        best, median, worst = (_figure(size, f(times)) for f in (min, statistics.median, max))
        yield f"{show_bytes(size)}: median {median} {_unit(size)}, best {best}, worst {worst}"
    outliers = [*damaged, *slow]
    yield from map(_outlier_line, outliers[:most])
    if most is not None and len(outliers) > most:
        yield f"and {len(outliers) - most:,} more in the report"
    shared = set.intersection(*({p.source, p.destination} for p in slow)) if slow else set()
    if len(shared) == 1:
        (rank,) = shared
        yield f"every slow pair includes rank {rank} ({places(pairs).get(rank)})"


def _outlier_line(pair: Pair) -> str:
    source, destination = map(place_of, pair.hosts, pair.devices)
    route = f"rank {pair.source} ({source}) to rank {pair.destination} ({destination})"
    if pair.damaged:
        return f"DAMAGED  {route}: {pair.damaged} of {pair.checked} messages"
    times = [
        f"{t.slowdown:.1f} times as long at {show_bytes(t.size_bytes)}"
        for t in pair.timings
        if t.slowdown
    ]
    return f"SLOW  {route}: {' and '.join(times)}"


def heat_maps(pairs: Sequence[Pair]) -> Iterator[HeatMap]:
    """One for each size, the largest first."""
    for size in _sizes(pairs)[::-1] or [0]:
        timings = [_timing(pair, size) for pair in pairs]
        best = min((timing.seconds for timing in timings if timing), default=0)
        squares = {
            (pair.source, pair.destination): _square(pair, timing, best)
            for pair, timing in zip(pairs, timings, strict=True)
        }
        yield HeatMap(size or None, _unit(size), squares)


def _square(pair: Pair, timing: PairTiming | None, best: float) -> Square:
    if pair.damaged:
        return Square("damaged", f"{pair.damaged}/{pair.checked}")
    if timing is None:
        return Square("untimed", "no time")
    shade = min(math.log(timing.seconds / best, _DARKEST), 1) if best > 0 else 0
    figure = _figure(timing.size_bytes, timing.seconds)
    return Square("slow" if timing.slowdown else "timed", figure, round(shade, 2))


def _sizes(pairs: Sequence[Pair]) -> list[int]:
    return sorted({timing.size_bytes for pair in pairs for timing in pair.timings})


def _timing(pair: Pair, size: int) -> PairTiming | None:
    return next((timing for timing in pair.timings if timing.size_bytes == size), None)


def _is_large(size: int) -> bool:
    """Below this, the time of a message hardly depends on its size."""
    return size >= 1 << 16


def _unit(size: int) -> str:
    return "GB/s" if _is_large(size) else "us"


def _figure(size: int, seconds: float) -> str:
    value = size / max(seconds, 1e-12) / 1e9 if _is_large(size) else seconds * 1e6
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
