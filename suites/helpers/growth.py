"""The rule for leaks: a resource leaks if it still grows late in a long run.

The run is cut into windows, each about as long as all before it. Caches and pools level off, so
only a resource that grows in both of the last two windows is a leak.
"""

from collections.abc import Sequence
from typing import NamedTuple

from collcheck.testing import CellWorld, current_rank, process_usage

Usage = dict[str, int]

ENOUGH_CALLS = 8000  # a cache of fewer than half as many entries has levelled off by then
# Less growth than this for each call is noise. These resources are counted exactly.
_LEAST = {
    "descriptors": 0,
    "threads": 0,
    "Python objects": 0.5,
    "heap bytes": 256,
    "device bytes in tensors": 256,
}
_LEAST_PAGED = 16 << 10  # all others are bytes that are handed out in pages or blocks
# A run ends early at this much growth, before the machine runs out.
_MOST = {"descriptors": 300, "threads": 300}
_MOST_BYTES = 768 << 20


class Sample(NamedTuple):
    repeats: int  # so far
    ranks: Sequence[Usage]


class Tolerance(NamedTuple):
    """Multiplies the growth that counts as noise."""

    exact: int = 1
    paged: int = 1

    def noise(self, resource: str) -> float:
        return _LEAST[resource] * self.exact if resource in _LEAST else _LEAST_PAGED * self.paged


def usage(rank: int) -> Usage:
    current_rank().adapter.synchronize()
    return process_usage() | current_rank().adapter.memory_in_use()


def growing(before: Sample, after: Sample, tolerance: Tolerance) -> set[tuple[int, str]]:
    """Each rank and resource."""
    calls = after.repeats - before.repeats
    return {
        (rank, name)
        for rank, (old, new) in enumerate(zip(before.ranks, after.ranks, strict=True))
        for name in new
        if new[name] - old[name] > tolerance.noise(name) * calls
    }


def is_running_out(first: Sample, last: Sample) -> bool:
    pairs = zip(first.ranks, last.ranks, strict=True)
    return any(new[n] - old[n] > _MOST.get(n, _MOST_BYTES) for old, new in pairs for n in new)


def require_levelling_off(
    world: CellWorld, samples: Sequence[Sample], unit: str, tolerance: Tolerance
) -> None:
    """`samples` ends with the edges of the last two windows."""
    first, middle, last = samples[-3:]
    leaks = sorted(growing(first, middle, tolerance) & growing(middle, last, tolerance))
    lines = [f"still growing after {last.repeats:,} {unit}s:"]
    for rank, name in leaks[:8]:
        rate = (last.ranks[rank][name] - middle.ranks[rank][name]) / (last.repeats - middle.repeats)
        lines.append(f"  rank {rank} gains {rate:,.2f} {name} for each {unit}")
    if is_running_out(samples[0], last):
        lines.append("Stopped early, before the machine runs out. A huge cache can look the same.")
    world.expect(not leaks, "resources.level_off", "\n".join(lines))
