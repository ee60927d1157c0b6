"""Ordering a target's cells so that they need few worlds, and counting those worlds."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import groupby, zip_longest
from typing import TypeVar

from collcheck.engine.suites import suites_module
from collcheck.spec import patterns
from collcheck.spec.cells import Cell

T = TypeVar("T")
MOST_SHARERS = 8  # of one world: each leaves groups, and these hold memory on a device


def needs_a_new_world(cell: Cell) -> bool:
    return cell.is_main_size and _is_in("NEED_A_NEW_WORLD", cell)


def shares_a_used_world(cell: Cell) -> bool:
    return _is_in("SHARE_A_USED_WORLD", cell)


def ends_its_world(cell: Cell) -> bool:
    return _is_in("END_THEIR_WORLD", cell) and not shares_a_used_world(cell)


def in_running_order(items: Iterable[T], cell_of: Callable[[T], Cell]) -> list[T]:
    """By world size. A world's own facts come first, and its teardown after its long use."""
    by_size = sorted(items, key=lambda item: cell_of(item).ranks)
    ordered: list[T] = []
    for _, of_one_size in groupby(by_size, key=lambda item: cell_of(item).ranks):
        kinds = ("facts", "usual", "ending", "new", "sharing", "teardown")
        found: dict[str, list[T]] = {kind: [] for kind in kinds}
        for item in of_one_size:
            found[_kind(cell_of(item))].append(item)
        # The world that one cell has to start is the one that the next cell ends.
        turns = zip_longest(found["new"], found["ending"])
        alternating = [item for turn in turns for item in turn if item is not None]
        ordered += [*found["facts"], *found["usual"], *found["teardown"]]
        ordered += [*alternating, *found["sharing"]]
    return ordered


def worlds_for(cells: Sequence[Cell]) -> list[int]:
    """How many worlds each cell starts, in one process, if nothing fails and no rank aborts."""
    counts, size, sharers = [], 0, 0
    for cell in cells:
        is_spent = sharers >= MOST_SHARERS or (sharers and not shares_a_used_world(cell))
        starts = bool(size != cell.ranks or is_spent or needs_a_new_world(cell))
        counts.append(int(starts))
        sharers = (0 if starts else sharers) + shares_a_used_world(cell)
        size = 0 if ends_its_world(cell) else cell.ranks
    return counts


def _kind(cell: Cell) -> str:
    if cell.suite == "world":
        return "teardown" if cell.id.startswith("world/teardown/") else "facts"
    if ends_its_world(cell):
        return "ending"
    if needs_a_new_world(cell):
        return "new"
    return "sharing" if shares_a_used_world(cell) else "usual"


def _is_in(table: str, cell: Cell) -> bool:
    return patterns.matches(_pattern(table), cell.id)


@cache
def _pattern(table: str) -> str:
    return "{" + ",".join(getattr(suites_module("worlds"), table)) + "}"
