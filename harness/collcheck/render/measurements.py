"""Soak runs and bandwidth sweeps, as lines of text and as curves.

The page reaches the lines and maps of `damage` and `pairs` through this module too.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from collcheck.render.damage import damage_lines as damage_lines
from collcheck.render.pairs import heat_maps as heat_maps
from collcheck.render.pairs import pair_lines as pair_lines
from collcheck.render.pairs import places as places
from collcheck.render.text import show_bytes as show_bytes
from collcheck.results.measurements import Point, Soak
from collcheck.results.model import Result

_CORRUPTIONS_SHOWN = 8
PLOT_WIDTH, PLOT_HEIGHT = 260, 110


def measurement_lines(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        if result.soak:
            yield from ["", result.id, *(f"  {line}" for line in soak_lines(result.soak))]
        if result.curve:
            yield from ["", result.id, *curve_lines(result.curve)]
        if result.pairs:
            yield from ["", result.id, *(f"  {line}" for line in pair_lines(result.pairs))]
    if lines := damage_lines(results):
        yield from ["", "Damaged data", *(f"  {line}" for line in lines)]


def soak_lines(soak: Soak, most: int | None = _CORRUPTIONS_SHOWN) -> Iterator[str]:
    yield (
        f"{soak.calls:,} calls and {show_bytes(soak.bytes_checked)} checked in"
        f" {soak.seconds:.0f} s; {soak.corrupted_pieces} corrupted pieces"
    )
    for each in soak.corruptions[:most]:
        yield (
            f"call {each.call}, rank {each.rank} on {each.host}: {each.tensor}[{each.index}] has"
            f" bits {each.flipped_bits} flipped ({each.elements} wrong), in {each.case}"
            + ("" if each.source is None else f"; the data is from rank {each.source}")
        )
    for what in ("memory_bytes", "descriptors", "threads") if soak.growth else ():
        worst = max(soak.growth, key=lambda growth: getattr(growth, what))
        amount = getattr(worst, what)
        shown = f"{show_bytes(amount)} of memory" if what == "memory_bytes" else f"{amount} {what}"
        yield f"most growth: {shown}" + (
            f", on rank {worst.rank} on {worst.host}" if amount > 0 else ""
        )
    yield f"the supervisor's own memory grew by {show_bytes(soak.supervisor_growth_bytes)}"


def curve_lines(curve: Sequence[Point]) -> Iterator[str]:
    yield "     size (B)    time (us)  algbw (GB/s)  busbw (GB/s)  spread"
    for p in curve:
        algorithm, bus = p.algorithm_bytes_per_second / 1e9, p.bus_bytes_per_second / 1e9
        micros = p.seconds * 1e6
        yield f"{p.size_bytes:13} {micros:12.1f} {algorithm:13.4f} {bus:13.4f} {p.spread:7.0%}"


class Plot(NamedTuple):
    title: str
    points: list[tuple[float, float]]
    bottom: str
    top: str


def plots(curve: Sequence[Point]) -> list[Plot]:
    """Bus bandwidth on a linear axis and latency on a logarithmic one, over log size."""
    xs = _scaled([math.log(point.size_bytes) for point in curve], PLOT_WIDTH)
    bus = [point.bus_bytes_per_second / 1e9 for point in curve]
    micros = [point.seconds * 1e6 for point in curve]

    def points(heights: list[float]) -> list[tuple[float, float]]:
        return [(x, round(PLOT_HEIGHT - y, 1)) for x, y in zip(xs, heights, strict=True)]

    return [
        Plot(
            "Bus bandwidth, GB/s",
            points(_scaled([0, *bus], PLOT_HEIGHT)[1:]),
            "0",
            f"{max(bus):.3g}",
        ),
        Plot(
            "Latency, µs (log)",
            points(_scaled([*map(math.log, micros)], PLOT_HEIGHT)),
            f"{min(micros):.0f}",
            f"{max(micros):.0f}",
        ),
    ]


def _scaled(values: Sequence[float], length: int) -> list[float]:
    low, span = min(values), max(values) - min(values) or 1
    return [round((value - low) / span * length, 1) for value in values]
