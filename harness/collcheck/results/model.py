"""The shape of report.json."""

from typing import Any, Literal

import msgspec

from collcheck.results.settings import Settings
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import FAILURES, Breach, Outcome

SCHEMA = 1
Verdict = Literal["pass", "pass_with_known_defects", "fail", "incomplete"]


class Result(msgspec.Struct, kw_only=True):
    """What became of one cell on one target."""

    target: str
    id: str
    suite: str
    collective: str | None
    dtype: str | None
    op: str | None
    layout: str | None
    ranks: int
    outcome: Outcome = "not_run"
    known: bool = False  # it failed, and the target lists every one of its breaches
    rule: str | None = None
    calls: int = 0
    message: str = "the run was cut short"
    counts: dict[Outcome, int] = {}  # of its cases
    breaches: list[Breach] = []
    behaviours: dict[str, str] = {}
    cut_short: bool = True  # left undone for a reason other than the machine's size
    seconds: float = 0

    @classmethod
    def planned(cls, target: str, cell: Cell) -> "Result":
        """The result of a cell that has not run."""
        axes = {axis: cell[axis] for axis in ("collective", "dtype", "op", "layout")}
        return cls(target=target, id=cell.id, suite=cell.suite, ranks=cell.ranks, **axes)

    @property
    def is_new_failure(self) -> bool:
        return self.outcome in FAILURES and not self.known


class Run(msgspec.Struct, kw_only=True):
    """How and when the results came about."""

    collcheck: str
    command: list[str]
    started: str
    finished: str | None = None
    settings: Settings
    libraries: dict[str, str] = {}
    stopped: str | None = None  # why the run was cut short


class Report(msgspec.Struct, kw_only=True):
    schema: int = SCHEMA
    verdict: Verdict
    run: Run
    environment: dict[str, dict[str, Any]]  # by target
    behaviours: dict[str, dict[str, str]]  # by target
    results: list[Result]

    @property
    def exit_status(self) -> int:
        return {"fail": 1, "incomplete": 2}.get(self.verdict, 0)
