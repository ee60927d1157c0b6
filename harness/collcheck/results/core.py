"""Known defects that touch the core: the calls and facts without which a backend is of no use."""

from collections.abc import Iterable, Iterator
from functools import cache

from collcheck.results.model import Result
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import COLLECTIVES, is_core
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import OPS
from collcheck.spec.outcomes import Breach
from collcheck.spec.tiers import TIERS
from collcheck.targets.declarations import KnownDefect


def breaks_the_core(result: Result, breach: Breach) -> bool:
    """A defect that needs a NaN or the like to show does not."""
    if result.suite == "world" or breach.rule in ("refusal.core", "world.start"):
        return True
    case = breach.case
    if case is None or not is_core(case):
        return False
    has_ordinary_data = case.data in ("exact", "rounding") and case.fill == "finite"
    return has_ordinary_data and (case.values is None or result.suite == "examples")


def covers_the_core(defect: KnownDefect, sizes: Iterable[int]) -> bool:
    """Whether the entry would waive a failure in one of the core's own cells."""
    return any(
        defect.covers(cell, case)
        for size in sizes
        for cell, case in _core_cells(size, with_world=not defect.names_axes)
    )


@cache
def _core_cells(size: int, with_world: bool) -> list[tuple[Cell, Case | None]]:
    return [
        (Cell(f"{name}/ranks={size}", {}, size, TIERS["standard"], True), case)
        for name, case in _core_cases(with_world)
    ]


def _core_cases(with_world: bool) -> Iterator[tuple[str, Case | None]]:
    if with_world:
        yield from ((f"world/{fact}", None) for fact in ("identity", "device", "teardown"))
    for name, collective in COLLECTIVES.items():
        for dtype in DTYPES:
            if not is_core(Case(name, dtype)):
                continue
            if not collective.reduces:
                yield f"movement/{name}/{dtype}", Case(name, dtype)
            for op in OPS if collective.reduces else ():
                if is_core(case := Case(name, dtype, op)):
                    yield f"reductions/{name}/{dtype}/{op}", case
