"""What a target says about its cells: which it supports, and which have known defects."""

import datetime
import fnmatch
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Literal

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from collcheck.spec import patterns
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import mode_of
from collcheck.spec.ops import meaning
from collcheck.spec.outcomes import Breach, defect_label
from collcheck.spec.sampling import main_size

# How `baseline` marks what people have yet to review: a reason, and a pattern in `refusals`.
UNEXPLAINED = "Not yet explained"
UNREVIEWED = "(?#Not yet reviewed)"

# Stored globs such as `forms/send` match these too, and were written without a thought of them.
_ONLY_BY_NAME = ("fan_in", "repeated", "adjacent")
AXES = {a: f"{a}s" for a in ("collective", "dtype", "op", "layout", "side", "form", "mode")}
AXES |= {"size_class": "shapes", "group_kind": "groups"}


class Scope(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Some cells or cases, on some versions. An empty list leaves its axis open."""

    cells: list[str] = []
    collectives: list[str] = []
    dtypes: list[str] = []
    ops: list[str] = []
    layouts: list[str] = []
    sides: list[str] = []
    forms: list[str] = []
    modes: list[str] = []
    shapes: list[str] = []
    groups: list[str] = []
    ranks: list[int] = []
    torch: str = ""
    device_names: list[str] = []

    def applies_to(self, environment: Mapping[str, str]) -> bool:
        is_on_device = is_named(environment.get("device_name", ""), self.device_names)
        return is_on_device and _in_range(environment.get("torch", ""), self.torch)

    @property
    def names_axes(self) -> bool:
        return any(getattr(self, key) for key in AXES.values())

    @property
    def is_unscoped(self) -> bool:
        """Whether it is about every call in every cell, on the versions to which it applies."""
        names_cells = self.cells and all(glob.strip("*/") for glob in self.cells)
        return not (names_cells or self.names_axes or self.ranks)

    def covers(self, cell: Cell, case: Case | None) -> bool:
        for axis, key in AXES.items():
            if listed := getattr(self, key):
                value = getattr(case, axis) if case else cell[axis]
                # Listing ops does not rule out the collectives that take none.
                if value not in listed and not (axis == "op" and value is None):
                    return False
        return self.reaches(cell)

    def reaches(self, cell: Cell) -> bool:
        """Whether any case of the cell could be covered."""
        if self.ranks and cell.ranks not in self.ranks:
            return False
        return not self.cells or any(patterns.matches(glob, cell.id) for glob in self.cells)


class Support(Scope, kw_only=True):
    """Calls that the target may not refuse."""

    # The tier in which the cells passed, at the sizes in `ranks`. Elsewhere they have other cases.
    tier: Literal["smoke", "standard", "full"] | None = None
    partly: bool = False  # each cell may refuse some of its cases

    def covers(self, cell: Cell, case: Case | None) -> bool:
        """Whether this case may not be refused."""
        return not self.partly and self.has_same_cases(cell) and self._is_about(cell, case)

    def needs_a_pass(self, cell: Cell, case: Case | None, states_limit: bool) -> bool:
        """Whether the cell, which refused this case, may not refuse all the others too."""
        if self.partly:
            return self.has_same_cases(cell) and self._is_about(cell, case)
        # Its cases here may all be larger than those that passed.
        return not (self.has_same_cases(cell) or states_limit) and self._is_about(cell, case)

    def has_same_cases(self, cell: Cell) -> bool:
        """A cell's cases depend on the tier, and on whether its world has the run's main size."""
        if self.tier is None:
            return True
        was_main_size = cell.ranks in main_size(self.ranks) if self.ranks else cell.is_main_size
        return (self.tier, was_main_size) == (cell.tier.name, cell.is_main_size)

    def _is_about(self, cell: Cell, case: Case | None) -> bool:
        if case and meaning(case.dtype, case.op) == "no":
            return False
        if case and case.form in _ONLY_BY_NAME and case.form not in self.forms and not self.tier:
            return False
        # A block is refused as a whole, which says nothing about any one of its calls.
        names_blocks = self.modes or self.tier or any("coalescing" in glob for glob in self.cells)
        if case and mode_of(case.mode).block and not names_blocks:
            return False
        names_the_unusual = self.cells or self.layouts or self.forms or self.modes or self.shapes
        if cell.suite == "pairs":  # a call has many unusual traits there, and any may be refused
            names_the_unusual = [glob for glob in self.cells if self.tier or "pairs" in glob]
        is_meant = names_the_unusual or (case and case.is_ordinary and case.shape)
        return bool(is_meant) and super().covers(cell, case)


class KnownDefect(Scope, kw_only=True):
    id: str = ""  # a short name; entries that have the same reason are one defect, and may share it
    outcome: list[str]
    rule: list[str] = []
    reason: str
    link: str = ""
    ticket: str = ""
    expires: datetime.date | None = None
    never_returns: bool = False  # confirmed, so no call need be given the whole deadline to show it

    def waives(self, cell: Cell, breach: Breach) -> bool:
        return (
            breach.outcome in self.outcome
            and (not self.rule or breach.rule in self.rule)
            and self.covers(cell, breach.case)
        )

    @property
    def label(self) -> str:
        return defect_label(self.id, self.reason)

    @property
    def is_unexplained(self) -> bool:
        return self.reason.startswith(UNEXPLAINED)

    @property
    def stalls(self) -> bool:
        """Whether seeing this defect means waiting for a deadline."""
        return "hang" in self.outcome or "handle.completes" in self.rule


class RuledOut(Scope, kw_only=True):
    """Calls that the vendor's manual rules out. One is tried, and speaks for the others."""

    reason: str

    @property
    def example(self) -> Case:
        """The call that has the first value of each list."""
        collective = [*self.collectives, "all_reduce" if self.ops else "broadcast"][0]
        layout = [*self.layouts, "contiguous"][0]
        return Case(
            collective,
            [*self.dtypes, "float32"][0],
            [*self.ops, "SUM"][0] if COLLECTIVES[collective].reduces else None,
            LAYOUTS[layout].shapes[0],
            [*self.forms, "plain"][0],
            layout,
            mode=[*self.modes, "sync"][0],
        )

    def covers(self, cell: Cell, case: Case | None) -> bool:
        has_an_op = case and (case.op or not self.ops)
        return bool(has_an_op) and super().covers(cell, case)


class Lossy(Scope, kw_only=True):
    """Calls that give up precision on purpose, as by quantizing. Integers stay exact."""

    # An element may be off by this times the sum of each rank's largest input magnitude.
    error: Annotated[float, msgspec.Meta(gt=0, lt=0.5)]

    def covers(self, cell: Cell, case: Case | None) -> bool:
        if case is None or not DTYPES[case.dtype].is_inexact:
            return False
        is_complex_product = (DTYPES[case.dtype].kind, case.op) == ("complex", "PRODUCT")
        has_a_bound = meaning(case.dtype, case.op) != "no" and not is_complex_product
        return has_a_bound and super().covers(cell, case)


def is_named(device_name: str, globs: Sequence[str]) -> bool:
    """No globs name every device."""
    name = device_name.casefold()
    return not globs or any(fnmatch.fnmatchcase(name, glob.casefold()) for glob in globs)


@cache
def _in_range(version: str, specifiers: str) -> bool:
    if not specifiers:
        return True
    try:
        # A vendor's 2.6.0a0+git counts as 2.6.0.
        return Version(version).base_version in SpecifierSet(specifiers)
    except InvalidVersion:
        return False
