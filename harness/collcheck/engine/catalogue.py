"""The cells that the shipped suites hold, found without pytest or torch."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from collcheck.common.text import UsageError, suggestion
from collcheck.engine.applicable import exists_for
from collcheck.engine.schedule import in_running_order
from collcheck.engine.suites import suites_folder, suites_module
from collcheck.results.settings import Settings
from collcheck.spec import patterns
from collcheck.spec.cells import Cell, Grid
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.tiers import TIERS

Check = Callable[..., None]


@cache
def checks() -> list[Check]:
    modules = [suites_module(file.stem) for file in sorted(suites_folder().glob("test_*.py"))]
    return [value for module in modules for value in vars(module).values() if grid_of(value)]


def grid_of(check: object) -> Grid | None:
    grid = getattr(check, "__dict__", {}).get("grid")
    return grid if isinstance(grid, Grid) else None


def cells_of(check: Check, settings: Settings, target: str) -> Iterator[Cell]:
    """The check's cells that the settings ask for."""
    is_selected = patterns.matcher(map(patterns.from_selection, settings.select or ["*"]))
    return (cell for cell in _unselected(check, settings, target) if is_selected(cell.id))


def planned(settings: Settings) -> list[tuple[str, Cell, Check]]:
    """Every target's cells, in the order in which they run."""
    return [
        (target, cell, check)
        for target in settings.ranks
        for cell, check in in_running_order(in_any_order(settings, target), lambda found: found[0])
    ]


def in_any_order(settings: Settings, target: str) -> Iterator[tuple[Cell, Check]]:
    return ((cell, check) for check in checks() for cell in cells_of(check, settings, target))


def check_selection(settings: Settings) -> None:
    """Refuse a pattern that matches no cell."""
    if not settings.select:
        return
    ids = {c.id for t in settings.ranks for k in checks() for c in _unselected(k, settings, t)}
    for pattern in settings.select:
        if not any(patterns.matches(patterns.from_selection(pattern), each) for each in ids):
            raise UsageError(f"--select: {pattern!r} matches no cell; {_hint(pattern, ids)}")


def _unselected(check: Check, settings: Settings, target: str) -> Sequence[Cell]:
    grid = grid_of(check)
    if grid and (grid.option is None or getattr(settings, grid.option) is not None):
        cells = _sampled(grid, settings.tier, tuple(settings.ranks[target]))
        found = next((each for each in settings.targets if each.name == target), None)
        return [cell for cell in cells if exists_for(found, grid.name, cell)] if found else cells
    return ()


@cache
def _sampled(grid: Grid, tier: str, sizes: tuple[int, ...]) -> Sequence[Cell]:
    table = suites_module("sampling").TABLE
    suite = grid.name.partition("/")[0]
    rows = table.get(grid.name) or table.get(f"{suite}/*") or table["*"]
    return list(grid.cells(rows, TIERS[tier], sizes))


def _hint(pattern: str, ids: set[str]) -> str:
    words = {word for cell_id in ids for word in cell_id.split("/")}
    folded = {word.casefold() for word in words}
    for word in patterns.alternatives(pattern)[0].split("/"):
        if word not in folded and not re.search(r"[*?\[]", word):
            if word.startswith("ranks="):
                return f"this run has no {word}; see --ranks"
            return f"no id has the word {word!r}; {suggestion(word, words)}"
    from_start = pattern.strip().strip("/")
    joined = {name.replace("_", ""): name for name in COLLECTIVES if "_" in name}
    if from_start in joined:  # DDP's hook `allreduce` is seldom what is meant
        return f"did you mean {joined[from_start]!r}?"
    if any(patterns.matches(f"*/{from_start}", cell_id) for cell_id in ids):
        return f"a pattern matches from the start of an id; did you mean {'*/' + from_start!r}?"
    return f"{suggestion(pattern, ids)} (`collcheck list` shows the cells of this tier)"
