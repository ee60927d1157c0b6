"""The shape of report.json."""

import datetime
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from collcheck.results.measurements import Loss, Pair, Point, Soak
from collcheck.results.settings import Settings
from collcheck.results.tallies import Tally
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import FAILURES, Breach, Outcome, defect_label, worst
from collcheck.spec.startup import Startup

SCHEMA = 1
Verdict = Literal["pass", "pass_with_known_defects", "fail", "incomplete"]
Status = Literal["works", "defective", "missing", "not_checked"]
WaiverStatus = Literal[
    "seen", "not_tried", "passes", "matches_nothing", "expired", "refused", "fails_otherwise",
    "escaped",
]  # fmt: skip
# Why a known defect does not count as fixed, although its failure was not seen.
DOUBTS = {"refused": "its calls are refused", "fails_otherwise": "its calls fail in another way"}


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
    curve: list[Point] = []
    pairs: list[Pair] = []
    soak: Soak | None = None
    unrecognized: dict[str, int] = {}  # cases by message, for exceptions only taken for refusals
    untried: dict[str, int] = {}  # cases by reason; `counts` has them under not_run
    ended_early: bool = False  # a failure ended a check that may have had further steps
    # Refusals that a mixed sequence allows; they are not in `counts`. None: they were not counted.
    passed_over: int | None = None
    suite_error: str = ""  # the traceback of an exception in collcheck's own code
    machine_error: str = ""  # the machine ran out of descriptors or disk
    inferred: int = 0  # cases that count as refused without a try, since their like was refused
    startup: Startup = Startup()  # of the worlds and groups that were made while it ran
    tallies: list[Tally] | None = None  # its cases by their own axes. None: they were not counted.
    lossy: list[Loss] = []

    @classmethod
    def planned(cls, target: str, cell: Cell) -> "Result":
        """The result of a cell that has not run."""
        axes = {axis: cell[axis] for axis in ("collective", "dtype", "op", "layout")}
        return cls(target=target, id=cell.id, suite=cell.suite, ranks=cell.ranks, **axes)

    def with_breaches(self, breaches: list[Breach]) -> "Result":
        """The first of them speaks for the cell."""
        if not breaches:
            return self
        known = all(breach.known is not None for breach in breaches)
        rule, message = breaches[0].rule, breaches[0].message
        return replace(self, breaches=breaches, rule=rule, message=message, known=known)

    @property
    def is_new_failure(self) -> bool:
        return self.outcome in FAILURES and not self.known

    @property
    def refused_cases(self) -> int:
        return self.counts.get("unsupported", 0) + (self.passed_over or 0)

    @property
    def outcome_of_cases(self) -> Outcome:
        """Cases that another case's outcome kept from running do not decide the cell's."""
        decided = Counter(self.counts) - Counter({"not_run": sum(self.untried.values())})
        return worst([*decided, *(breach.outcome for breach in self.breaches)] or ["not_run"])


class Waiver(msgspec.Struct, kw_only=True):
    """A known defect that was in force, and what the run made of it."""

    target: str
    entry: int  # its index among the target's known defects, which torch's follow
    id: str = ""
    reason: str
    link: str = ""
    ticket: str = ""
    expires: datetime.date | None = None
    status: WaiverStatus
    cells: int  # in which it was seen

    @property
    def label(self) -> str:
        return defect_label(self.id, self.reason)

    @property
    def staleness(self) -> str | None:
        """Why the entry should go or be renewed, if it should."""
        return {
            "passes": "now passes",
            "matches_nothing": "matches no cell",
            "expired": f"expired on {self.expires}",
        }.get(self.status)

    @property
    def doubt(self) -> str | None:
        return DOUBTS.get(self.status)


class Blocker(msgspec.Struct, frozen=True, omit_defaults=True):
    """A call, or else a workload, that keeps a capability from working."""

    outcome: Outcome
    collective: str | None = None
    dtype: str | None = None
    op: str | None = None
    form: str | None = None
    method: str | None = None  # of torch's `Backend` class, which serves the call
    cell: str | None = None
    reason: str | None = None  # with which the cell was refused


class Capability(msgspec.Struct):
    status: Status
    blocked_by: list[Blocker] = []
    caveats: list[str] = []  # other defects that touch its calls


class Run(msgspec.Struct, kw_only=True):
    """How and when the results came about."""

    collcheck: str
    suite: str = ""  # a digest of the source of the harness and the suites
    command: list[str]
    started: str
    finished: str | None = None
    resumed: list[str] = []  # when
    settings: Settings
    narrowed: list[str] = []  # each way in which it was asked for less than its tier
    system: str = ""
    libraries: dict[str, str] = {}
    variables: dict[str, str] = {}  # of the environment, those on the allow-list
    stopped: str | None = None  # why the run was cut short


class Report(msgspec.Struct, kw_only=True):
    schema: int = SCHEMA
    verdict: Verdict
    run: Run
    environment: dict[str, dict[str, Any]]  # by target
    behaviours: dict[str, dict[str, str]]  # by target
    capabilities: dict[str, dict[str, Capability]] = {}  # by target and name
    startup: dict[str, Startup] = {}  # by target; a run of the first release has none
    lossy: dict[str, list[Loss]] = {}  # by target, for those that declare any
    waivers: list[Waiver] = []
    results: list[Result]

    @property
    def stale_waivers(self) -> list[Waiver]:
        """These fail a strict run."""
        return [waiver for waiver in self.waivers if waiver.staleness]

    def unmet(self, required: Sequence[str]) -> list[tuple[str, str, Status]]:
        """Each target and capability that does not work, of these and those that it requires."""
        return [
            (target.name, name, status)
            for target in self.run.settings.targets
            for name in dict.fromkeys([*required, *target.requires])
            if (status := self.status_of(target.name, name)) != "works"
        ]

    def status_of(self, target: str, capability: str) -> Status:
        found = self.capabilities.get(target, {}).get(capability)
        return found.status if found else "not_checked"

    @property
    def exit_status(self) -> int:
        otherwise = 1 if self.unmet(self.run.settings.require) else 0
        return {"fail": 1, "incomplete": 2}.get(self.verdict, otherwise)
