"""Where a run's damaged data came from, over all of its cells."""

from collections.abc import Iterator, Sequence

from collcheck.results.model import Result
from collcheck.results.suspects import (
    by_world,
    kernels_that_passed,
    singled_out,
    source_of,
    total_of,
)
from collcheck.spec.damage import Damage

_RANKS_SHOWN = 8
_TO_CONFIRM = (
    "to confirm: a bug that depends on the rank number would look the same, so run again with the"
    " devices in another order"
)


def damage_lines(results: Sequence[Result]) -> list[str]:
    tallies = [each for result in results for breach in result.breaches for each in breach.damage]
    return [line for world in by_world(tallies) for line in _world_lines(world, results)]


def _world_lines(tallies: Sequence[Damage], results: Sequence[Result]) -> Iterator[str]:
    total = total_of(tallies)
    passed = kernels_that_passed(results, len(total.places))
    yield f"source of the damage at {len(total.places)} ranks: {source_of(tallies, passed)}"
    for side, calls in (("source", total.sent), ("receiver", total.received)):
        ranks = sorted((r for r in range(len(calls)) if calls[r]), key=lambda r: -calls[r])
        shown = [f"rank {rank}: {calls[rank]:,}" for rank in ranks[:_RANKS_SHOWN]]
        more = [f"{len(ranks) - _RANKS_SHOWN} more ranks"] if len(ranks) > _RANKS_SHOWN else []
        if shown:
            yield f"damaged calls by {side}: {', '.join([*shown, *more])}"
    if singled_out(tallies, passed)[1]:
        yield _TO_CONFIRM
