"""Reviewing a target's known defects after a run: which were seen, and which are stale."""

import datetime
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from collcheck.engine.catalogue import checks, grid_of
from collcheck.engine.expected_cells import cell_of, required, sizes_named
from collcheck.results.fixes import Refusals, is_fixed_by_refusing
from collcheck.results.model import Report, Result, Waiver, WaiverStatus
from collcheck.spec import patterns
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import REDUCING
from collcheck.spec.tiers import TIERS
from collcheck.targets.declarations import AXES, KnownDefect
from collcheck.targets.target import Target


def waivers_of(report: Report) -> list[Waiver]:
    settings = report.run.settings
    return [
        waiver
        for target in (settings.targets if settings.known_defects else [])
        for waiver in Review(report, target.name).waivers(target)
    ]


def reach(defect: KnownDefect, cells: Iterable[Cell]) -> list[Cell]:
    """The cells that an entry is about. If its axes are no cell's own, those whose cases may."""
    cells = list(cells)
    # A cell that takes its ops in turn may never make the call that the entry is about.
    with_ops = [c for c in cells if not defect.ops or c["op"] or c["collective"] not in REDUCING]
    if named := [cell for cell in with_ops if defect.covers(cell, None)]:
        return named
    return list(_within_reach(defect, cells))


def _within_reach(defect: KnownDefect, cells: Iterable[Cell]) -> Iterator[Cell]:
    """The cells that neither their id nor their own axes rule out."""
    axes = [
        (axis, {None, *listed}) for axis, key in AXES.items() if (listed := getattr(defect, key))
    ]
    for cell in filter(defect.reaches, cells):
        if all(cell[axis] in allowed for axis, allowed in axes):
            yield cell


def _ran_whole(result: Result) -> bool:
    """A defect may lie in the cases that were not tried, unless they were bound to be refused."""
    not_run = result.counts.get("not_run", 0)
    if result.refused_cases and not result.breaches:
        not_run -= sum(result.untried.values())
    return bool(result.calls) and not (
        not_run or result.inferred or result.ended_early or result.cut_short
    )


class Review:
    """Of one target's results."""

    def __init__(self, report: Report, target: str) -> None:
        self._settings, self._target = report.run.settings, target
        self._day = datetime.date.fromisoformat(report.run.started[:10])
        self.environment = report.environment[target]
        self.results = [result for result in report.results if result.target == target]
        self.run_ids = {result.id for result in self.results if _ran_whole(result)}

    @cached_property
    def cells(self) -> dict[str, Cell]:
        return required(self._settings, self._target)

    @cached_property
    def _own_cells(self) -> list[Cell]:
        return [cell_of(result, self.cells) for result in self.results]

    @cached_property
    def _deciding_cells(self) -> list[Cell]:
        """A smoke run cannot clear an entry that is also about cells of the standard tier."""
        if self._settings.tier != "smoke":
            return list(self.cells.values())
        return list(required(self._settings, self._target, "standard").values())

    @cached_property
    def _refusals(self) -> Refusals:
        return Refusals(self.results)

    def waivers(self, target: Target) -> list[Waiver]:
        own = len(target.known_defects)
        waivers = (
            self._waiver(entry, defect, is_in_torch=entry >= own)
            for entry, defect in enumerate(target.defects)
            if defect.applies_to(self.environment)
        )
        # An entry of torch's that this run says nothing about is no concern of the target's.
        return [waiver for waiver in waivers if waiver.entry < own or waiver.status != "not_tried"]

    def waived_by(self, defect: KnownDefect) -> set[str]:
        return {
            result.id
            for result in self.results
            for breach in result.breaches
            if defect.waives(cell_of(result, self.cells), breach)
        }

    def status(self, defect: KnownDefect) -> WaiverStatus:
        if self.waived_by(defect):
            return "seen"
        is_untouched = not any(_within_reach(defect, self._own_cells))
        if is_untouched and any(_within_reach(defect, self._deciding_cells)):
            return "not_tried"  # as below, but a rerun of one cell need not go through all cells
        reached = {cell.id for cell in reach(defect, self.cells.values())}
        results = [result for result in self.results if result.id in reached]
        if any(self._fails_in(defect, result) for result in results):
            return "fails_otherwise"
        ran = [result for result in results if result.calls]
        has_passed = any(self.shows_fixed(defect, result) for result in ran)
        if not has_passed and any(result.refused_cases for result in ran):
            return "refused"
        status = self._status_by_coverage(defect)
        if status == "passes" and any(self._refusals.may_hide(defect, result) for result in ran):
            return "refused"
        return status

    def shows_fixed(self, defect: KnownDefect, result: Result) -> bool:
        """Whether the cell's calls were all made, and now do what the entry says they did not."""
        if result.id not in self.run_ids or self._fails_in(defect, result):
            return False
        if result.refused_cases:
            return is_fixed_by_refusing(defect.rule)
        return bool(result.counts.get("pass")) or is_fixed_by_refusing(defect.rule)

    def _fails_in(self, defect: KnownDefect, result: Result) -> bool:
        """Whether a call in the entry's scope failed, in any way."""
        cell = cell_of(result, self.cells)
        return any(defect.covers(cell, breach.case) for breach in result.breaches)

    def _status_by_coverage(self, defect: KnownDefect) -> WaiverStatus:
        unrun = (cell for cell in self.cells.values() if cell.id not in self.run_ids)
        if any(defect.covers(cell, None) for cell in unrun):
            return "not_tried"
        if cells := reach(defect, self._deciding_cells):
            # One cell that passes says nothing of its neighbours, which may have been left out.
            return "passes" if all(cell.id in self.run_ids for cell in cells) else "not_tried"
        return "not_tried" if self._exists_elsewhere(defect) else "matches_nothing"

    def _exists_elsewhere(self, defect: KnownDefect) -> bool:
        alone = [[size] for size in {*defect.ranks, *sizes_named(defect.cells)}]
        # An entry may be inherited from a target that is not lossy, and has more cells.
        settings = replace(
            self._settings, targets=[replace(each, lossy=[]) for each in self._settings.targets]
        )
        return any(
            reach(defect, required(settings, self._target, "full", sizes).values())
            for sizes in (*alone, TIERS["full"].ranks)
        ) or self._is_for_an_option(defect)

    def _is_for_an_option(self, defect: KnownDefect) -> bool:
        """Some cells exist only in runs that are given a topology, a helper or a wrapper."""
        grids = filter(None, map(grid_of, checks()))
        names = {g.name for g in grids if g.option and getattr(self._settings, g.option) is None}
        globs = [glob for pattern in defect.cells for glob in patterns.alternatives(pattern)]
        return any(f"{glob}/".startswith(f"{name}/") for glob in globs for name in names)

    def _status_in_torch(self, defect: KnownDefect) -> WaiverStatus:
        """The target's author cannot remove such an entry, so it is never stale."""
        if self.waived_by(defect):
            return "seen"
        return "escaped" if self.status(defect) == "passes" else "not_tried"

    def _waiver(self, entry: int, defect: KnownDefect, is_in_torch: bool) -> Waiver:
        if is_in_torch:
            status = self._status_in_torch(defect)
        elif defect.expires is not None and defect.expires < self._day:
            status = "expired"
        else:
            status = self.status(defect)
        return Waiver(
            target=self._target,
            entry=entry,
            id=defect.id,
            reason=defect.reason,
            link=defect.link,
            ticket=defect.ticket,
            expires=defect.expires,
            status=status,
            cells=len(self.waived_by(defect)),
        )
