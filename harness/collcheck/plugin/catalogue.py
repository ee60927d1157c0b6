"""The cells that the shipped suites hold, found without pytest or torch."""

import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import collcheck
from collcheck.results.settings import Settings
from collcheck.spec import patterns
from collcheck.spec.cells import Cell, Grid
from collcheck.spec.tiers import TIERS
from collcheck.spec.words import UsageError, suggestion

Check = Callable[..., None]
_PACKAGE = "collcheck_suites"  # a user's project may have a `suites` of its own


def suites_folder() -> Path:
    package = Path(collcheck.__file__).parent
    shipped = package / "suites"
    return shipped if shipped.is_dir() else package.parent.parent / "suites"


@cache
def checks() -> list[Check]:
    folder = suites_folder()
    spec = importlib.util.spec_from_file_location(_PACKAGE, folder / "__init__.py")
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    names = [found.name for found in pkgutil.iter_modules([str(folder)])]
    modules = [importlib.import_module(f"{_PACKAGE}.{n}") for n in names if n.startswith("test_")]
    return [value for module in modules for value in vars(module).values() if grid_of(value)]


def grid_of(check: object) -> Grid | None:
    grid = getattr(check, "__dict__", {}).get("grid")
    return grid if isinstance(grid, Grid) else None


def cells_of(check: Check, settings: Settings, target: str) -> Iterator[Cell]:
    """The check's cells that the settings ask for."""
    select = settings.select
    for cell in _unselected(check, settings, target):
        if not select or any(patterns.matches(pattern, cell.id) for pattern in select):
            yield cell


def place_of(cell: Cell) -> tuple[int, bool, bool]:
    """A world's own facts come first, and its teardown last."""
    return cell.ranks, cell.id.startswith("world/teardown/"), cell.suite != "world"


def planned(settings: Settings) -> list[tuple[str, Cell, Check]]:
    """Every target's cells, in the order in which they run."""
    return [
        (target, cell, check)
        for target in settings.ranks
        for cell, check in sorted(
            ((cell, check) for check in checks() for cell in cells_of(check, settings, target)),
            key=lambda found: place_of(found[0]),
        )
    ]


def check_selection(settings: Settings) -> None:
    """Refuse a pattern that matches no cell."""
    if not settings.select:
        return
    ids = {c.id for t in settings.ranks for k in checks() for c in _unselected(k, settings, t)}
    for pattern in settings.select:
        if not any(patterns.matches(pattern, cell_id) for cell_id in ids):
            raise UsageError(f"--select: {pattern!r} matches no cell; {_hint(pattern, ids)}")


def _unselected(check: Check, settings: Settings, target: str) -> Iterator[Cell]:
    grid = grid_of(check)
    if grid and (grid.option is None or getattr(settings, grid.option) is not None):
        yield from grid.cells(TIERS[settings.tier], settings.ranks[target])


def _hint(pattern: str, ids: set[str]) -> str:
    words = {word for cell_id in ids for word in cell_id.split("/")}
    folded = {word.casefold() for word in words}
    for word in patterns.alternatives(pattern)[0].split("/"):
        if word not in folded and not re.search(r"[*?\[]", word):
            if word.startswith("ranks="):
                return f"this run has no {word}; see --ranks"
            return f"no id has the word {word!r}; {suggestion(word, words)}"
    return f"`collcheck list` shows this tier's cells; {suggestion(pattern, ids)}"
