"""The times that `collcheck bench` reports, against a bare timing loop on the same ranks."""

import statistics

from calls import bare_loop, gloo_world

from collcheck.bench.sweep import sweep_sizes
from collcheck.results.settings import Sweep
from collcheck.spec.cells import Cell
from collcheck.spec.tiers import TIERS

RANKS, ROUNDS = 2, 31


def ratio(world, size, calls):
    cell = Cell("benchmark", {"collective": "all_reduce"}, RANKS, TIERS["standard"], True)
    (point,) = sweep_sizes(world, cell, Sweep(size, size, 2, calls, 5, "float32", "SUM"))
    bare = [statistics.mean(world.run(bare_loop, [size // 4] * calls)) / calls for _ in range(3)]
    return point.seconds / statistics.median(bare)


if __name__ == "__main__":
    with gloo_world(RANKS) as world:
        for size, calls in ((1 << 10, 200), (1 << 20, 50), (16 << 20, 10)):
            median = statistics.median(ratio(world, size, calls) for _ in range(ROUNDS))
            print(f"all_reduce of {size} bytes: {median:.2f}x the bare loop's time")
