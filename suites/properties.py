"""Running Hypothesis inside a cell: repeatable in qualification, random under --explore."""

from collections.abc import Callable
from typing import Any, TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from collcheck.spec.cells import Cell
from collcheck.world import CellWorld

T = TypeVar("T")


def for_all(
    world: CellWorld,
    cell: Cell,
    strategy: st.SearchStrategy[T],
    holds: Callable[[T], object],
    examples: int,
    shrinks: bool = True,
) -> None:
    """Call `holds` on drawn values. If it raises, raise what it raises on the smallest one."""

    def check(value: T) -> None:
        holds(value)

    settings = hypothesis.settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink] if shrinks else [Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    # Only exploring runs follow --seed, so that qualification draws the same cases for every seed.
    seed = f"{cell.id}/{world.settings.seed}" if world.settings.explore else cell.id
    with _without_local_constants():
        hypothesis.seed(seed)(settings(hypothesis.given(strategy)(check)))()


def _without_local_constants() -> Any:
    """Hypothesis mixes in literals from whichever modules are loaded, which differs by install."""
    empty = getattr(providers, "Constants", lambda: None)
    return mock.patch.object(providers, "_get_local_constants", empty, create=True)
