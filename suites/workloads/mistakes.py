"""Calls that are the caller's mistake. What the backend makes of each is a behaviour."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import Cell, CellWorld, current_rank, dist_fn, on_device, on_host

from .endings import report, seconds_until_stuck


def ones(length: int, dtype: str = "float32") -> Any:
    return on_device(np.ones(length, dtype))


class Mistake(NamedTuple):
    description: str
    collective: str
    arguments: Callable[[int, int], list[Any]]  # for a rank and a world size


DISAGREEMENTS = {
    "shape": Mistake(
        "Rank 0's tensor is shorter than the others.",
        "all_reduce",
        lambda rank, n: [ones(16 if rank else 8)],
    ),
    "dtype": Mistake(
        "Rank 0's tensor has another dtype than the others.",
        "all_reduce",
        lambda rank, n: [ones(16, "float32" if rank else "int32")],
    ),
}
BAD_ARGUMENTS = {
    "indivisible": Mistake(
        "The world size does not divide the length of the tensors.",
        "all_to_all_single",
        lambda rank, n: [ones(2 * n + 1), ones(2 * n + 1)],
    ),
    "splits": Mistake(
        "The split sizes do not add up to the length of the tensors.",
        "all_to_all_single",
        lambda rank, n: [ones(2 * n), ones(2 * n), [1] * n, [1] * n],
    ),
    "long_output": Mistake(
        "The output of a gather is one element too long.",
        "all_gather_single",
        lambda rank, n: [ones(2 * n + 1), ones(2)],
    ),
    "long_input": Mistake(
        "The input of a reduce-scatter is one element too long.",
        "reduce_scatter_single",
        lambda rank, n: [ones(2), ones(2 * n + 1)],
    ),
    "long_list": Mistake(
        "The list of outputs has one tensor too many.",
        "all_gather",
        lambda rank, n: [[ones(2) for _ in range(n + 1)], ones(2)],
    ),
    "dtypes": Mistake(
        "The input and the output have different dtypes.",
        "all_gather_single",
        lambda rank, n: [ones(2 * n, "int32"), ones(2)],
    ),
    "root": Mistake(
        "The root is not a rank of the world.", "broadcast", lambda rank, n: [ones(2), n]
    ),
}
_MISTAKES = DISAGREEMENTS | BAD_ARGUMENTS


def make_the_mistake(rank: int, name: str) -> None:
    _, collective, arguments = _MISTAKES[name]
    first, *others = arguments(rank, current_rank().size)
    dist_fn(collective)(first, *others)
    on_host(first[0])


def report_mistake(world: CellWorld, cell: Cell, behaviour: str) -> None:
    (right,) = cell.cases(collective=_MISTAKES[cell["of"]].collective)
    world.check_or_stop(right)
    world.restart_after_cell()
    timeout = seconds_until_stuck(world, behaviour)
    outcomes = world.outcomes(make_the_mistake, cell["of"], timeout=timeout)
    report(world, behaviour, outcomes, cell["of"])
