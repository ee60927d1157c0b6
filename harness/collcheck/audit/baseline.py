"""What a target should declare, in the light of a run."""

import itertools
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from collcheck.audit.globs import describe
from collcheck.audit.pins import new_pins
from collcheck.audit.refusals import proposed_refusals
from collcheck.engine.expected_cells import cell_of, required
from collcheck.engine.waivers import Review
from collcheck.render.text import printable
from collcheck.results.model import Report
from collcheck.spec.behaviours import MIXED
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import OUTCOMES, Breach
from collcheck.spec.tiers import TIERS
from collcheck.targets.declarations import UNEXPLAINED, KnownDefect, Scope
from collcheck.targets.target import Target

# These promise nothing, and a run may by chance see their opposite.
_NO_PROMISE = (MIXED, "varies", "dependent", "changed", "waits")
_SUBJECT_LENGTH = 28  # leaves room in an id for the outcome and a number


class Baseline(Review):
    def __init__(self, report: Report, name: str, target: Target) -> None:
        """`target` is the file as it is now, which may have changed since the run of `name`."""
        super().__init__(report, name)
        self._declared = target

    @cached_property
    def _ids(self) -> set[str]:
        """No pattern may reach a cell of which the run says nothing, on any tier or size."""
        usual = required(self._settings, self._target, sizes=TIERS["full"].ranks)
        return {*usual, *self._every_cell, *(result.id for result in self.results)}

    def new_defects(self, reason: str | None) -> Iterator[dict[str, Any]]:
        """An entry for each outcome and set of cells, with the rules that those cells break so."""
        # Entries that are given one reason are one defect, and share its id.
        shared_id = next((d.id for d in self._declared.defects if d.reason == reason), "")
        taken = {defect.id.casefold() for defect in self._declared.defects}
        failing: dict[tuple[str, str], dict[str, Breach]] = defaultdict(dict)
        defects = [d for d in self._declared.defects if d.applies_to(self.environment)]
        for result in self.results:
            cell = cell_of(result, self.cells)
            for breach in result.breaches:
                if not any(defect.waives(cell, breach) for defect in defects):
                    failing[breach.outcome, breach.rule].setdefault(result.id, breach)
        alike = defaultdict(list)
        for (outcome, _), breaches in sorted(failing.items()):
            alike[outcome, frozenset(breaches)].append(breaches[min(breaches)])
        for (outcome, ids), examples in sorted(
            alike.items(), key=lambda a: -OUTCOMES.index(a[1][0].outcome)
        ):
            evidence = printable(examples[0].cause or examples[0].message.partition("\n")[0])
            unexplained = textwrap.shorten(f"{UNEXPLAINED}. In {min(ids)}: {evidence}", 200)
            defect_id = shared_id or _free_id(min(ids), outcome, taken)
            taken.add(defect_id)
            if reason:
                shared_id = defect_id
            yield {
                "id": defect_id,
                "reason": reason or unexplained,
                "cells": describe(ids, self._ids),
                "outcome": outcome,
                "rule": [example.rule for example in examples],
            }

    def narrowed_cells(self, defect: KnownDefect) -> list[str] | None:
        """For an entry that goes by cells alone, its patterns less the cells that now pass."""
        scope = Scope(cells=defect.cells)
        if not defect.cells or defect.names_axes or defect.ranks:
            return None
        if self._settings.tier == "smoke":  # its few cases cannot show that a cell is fixed
            return None
        known = {r.id: cell_of(r, self.cells) for r in self.results} | self._every_cell
        covered = {cell.id for cell in known.values() if scope.covers(cell, None)}
        fixed = {r.id for r in self.results if r.id in covered and self.shows_fixed(defect, r)}
        return describe(covered - fixed, self._ids) if fixed else None

    def new_supports(self) -> Iterator[dict[str, Any]]:
        supports = [s for s in self._declared.supports if s.applies_to(self.environment)]
        return new_pins(self._settings, self._target, self.results, supports)

    def new_refusals(self) -> list[str]:
        return proposed_refusals(self.results, self._declared.refusals)

    def new_behaviours(self) -> dict[str, str]:
        """Those on which every dtype and world size agreed."""
        seen = defaultdict(set)
        for result in self.results:
            for name, choice in result.behaviours.items():
                seen[name.partition("/")[0]].add(choice if result.outcome == "pass" else MIXED)
        agreed = {name: min(choices) for name, choices in seen.items() if len(choices) == 1}
        return {
            name: choice
            for name, choice in sorted(agreed.items())
            if choice not in _NO_PROMISE and name not in self._declared.behaviours
        }

    @cached_property
    def _every_cell(self) -> dict[str, Cell]:
        sizes = {*TIERS["full"].ranks, *self._settings.ranks[self._target]}
        return required(self._settings, self._target, "full", sizes) | self.cells


def _free_id(cell_id: str, outcome: str, taken: set[str]) -> str:
    """Such as `reductions-all_reduce-wrong`, with a number if that is taken."""
    words = [word for word in cell_id.casefold().split("/")[:2] if "=" not in word]
    subject = re.sub(r"[^a-z0-9_]+", "-", "-".join(words))[:_SUBJECT_LENGTH]
    plain = f"{subject.strip('-_')}-{outcome}"
    numbered = (f"{plain}-{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([plain], numbered) if each not in taken)
