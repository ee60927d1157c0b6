"""Setting a run's cells beside the catalogue: what it should hold, and what it left out."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

import collcheck
from collcheck.common.text import UsageError
from collcheck.engine.catalogue import in_any_order
from collcheck.engine.suites import suites_folder
from collcheck.results.model import Result
from collcheck.results.settings import Settings
from collcheck.spec.cells import Cell
from collcheck.spec.tiers import MAX_RANKS, TIERS


def suite_digest() -> str:
    """Of the harness's and the suites' source. A checkout and its wheel give the same."""
    package, suites = Path(collcheck.__file__).parent, suites_folder()
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    files |= {
        f"suites/{path.relative_to(suites).as_posix()}": path for path in suites.rglob("*.py")
    }
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode() + b"\0" + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


def required(
    settings: Settings, target: str, tier: str = "", sizes: Iterable[int] = ()
) -> dict[str, Cell]:
    """The cells that the run would hold with no filter, or on another tier or other sizes."""
    if settings.tier not in TIERS or not settings.ranks[target]:
        raise UsageError(f"the run's tier, {settings.tier!r}, or its world sizes are unknown here")
    ranks = {target: sorted(set(sizes)) or settings.ranks[target]}
    whole = msgspec.structs.replace(settings, select=[], tier=tier or settings.tier, ranks=ranks)
    return {cell.id: cell for cell, _ in in_any_order(whole, target)}


def cell_of(result: Result, cells: dict[str, Cell]) -> Cell:
    """The catalogue's cell or, for one of another release, as much of it as the result keeps."""
    if result.id in cells:
        return cells[result.id]
    axes = {axis: getattr(result, axis) for axis in ("collective", "dtype", "op", "layout")}
    return Cell(result.id, axes, result.ranks, TIERS["standard"], is_main_size=False)


def sizes_named(globs: Iterable[str]) -> set[int]:
    lists = re.findall(r"ranks=\{?([\d, ]+)", " ".join(globs), re.IGNORECASE)
    return {int(size) for size in re.findall(r"\d+", " ".join(lists)) if 0 < int(size) <= MAX_RANKS}
