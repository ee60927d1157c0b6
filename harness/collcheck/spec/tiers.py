"""The tiers: how much of the space of cases a run covers."""

from dataclasses import dataclass

MAX_RANKS = 4096


@dataclass(frozen=True)
class Tier:
    name: str
    ranks: tuple[int, ...]  # the default world sizes
    effort: int  # scales the number of cases in a cell
    largest_bytes: int  # of a tensor in the sweeps of sizes


TIERS = {
    tier.name: tier
    for tier in (
        Tier("smoke", ranks=(3,), effort=1, largest_bytes=2 << 20),
        Tier("standard", ranks=(1, 2, 3, 4), effort=3, largest_bytes=4 << 20),
        Tier("full", ranks=(1, 2, 3, 4), effort=9, largest_bytes=16 << 20),
    )
}
