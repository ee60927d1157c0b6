"""What the terminal, Markdown and HTML all say about a run, worked out once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import astuple

from collcheck.render import notices
from collcheck.render.capabilities import Uses
from collcheck.render.lossy import lossy_lines
from collcheck.render.notices import Notice
from collcheck.render.text import counted
from collcheck.results.axes import listing
from collcheck.results.findings import Finding, findings
from collcheck.results.model import Report, Result, Waiver
from collcheck.results.settings import Settings
from collcheck.results.target_differences import behaviour_contrasts, contrasts
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.startup import Startup
from collcheck.targets.declarations import KnownDefect
from collcheck.targets.target import Target

# What became of a cell, with listed defects set apart from new failures.
STATES = ("pass", "unsupported", "not_run", "known", *FAILURES)

_NOT_IN_A_HEADLINE = ("backend", "host", "torch_commit", "caveat")
_NO_CAPABILITIES = "cannot be had from a communicator"


def state_of(result: Result) -> str:
    return "known" if result.known else result.outcome


@dataclass
class TargetOverview:
    target: Target
    environment: dict[str, Any]
    results: list[Result]
    findings: list[Finding]
    waivers: list[Waiver]
    settings: Settings
    uses: Uses
    startup: Startup | None
    lossy: list[str]  # a sentence for each entry

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def new(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.known is None]

    @property
    def known(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.known is not None]

    @property
    def known_by_reason(self) -> dict[str, list[Finding]]:
        by_reason: dict[str, list[Finding]] = {}
        for finding in self.known:
            by_reason.setdefault(finding.known or "", []).append(finding)
        return by_reason

    @property
    def versions(self) -> str:
        facts = [
            f"{key} {value}"
            for key, value in self.environment.items()
            if isinstance(value, str) and key not in _NOT_IN_A_HEADLINE
        ]
        kind = "communicator" if self.target.communicator else "backend"
        return ", ".join([f"{kind} {self.target.backend}", *facts])

    @property
    def caveat(self) -> str:
        """What a reader must know before believing the target's results."""
        return self.target.caveat

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(map(state_of, self.results))
        return {state: counts[state] for state in STATES if counts[state]}

    @property
    def size(self) -> str:
        calls = sum(result.calls for result in self.results)
        return f"{counted(len(self.results), 'cell')}, {counted(calls, 'call')}"

    @property
    def cost(self) -> str:
        """Nothing for a run that did not count it."""
        if self.startup is None:
            return ""
        worlds, groups, seconds, retries = astuple(self.startup)
        made = f"{counted(worlds, 'world')} and {counted(groups, 'group')}"
        again = f"; {counted(retries, 'failure')} tried again in a new world" if retries else ""
        return f"{made}, {seconds:,.1f} s of start-up{again}"

    @cached_property
    def not_run(self) -> list[tuple[str, int]]:
        """Each reason, with the number of cells that it kept from running."""
        left = (result for result in self.results if result.outcome == "not_run")
        return Counter(map(_why_not_run, left)).most_common()

    @property
    def refused(self) -> str:
        return notices.refused(self.results)

    @cached_property
    def notices(self) -> list[Notice]:
        """The gravest first."""
        sizes = self.settings.ranks[self.name]
        has_core = not self.target.communicator
        return [
            *(notices.broken_core(self.results) if has_core else ()),
            *notices.own_errors(self.results),
            *notices.doubtful_waivers(
                self._defects_in_force, sizes if has_core else [], self.results
            ),
            *notices.unrecognized_messages(self.results),
            *notices.unreviewed_refusals(self.target.refusals),
            *notices.unfinished_cells(self.results),
        ]

    @property
    def has_broken_core(self) -> bool:
        is_waived = any(notice.kind == "core" for notice in self.notices)
        return is_waived or self.uses.rows["core"].capability.status in ("defective", "missing")

    @property
    def _defects_in_force(self) -> list[KnownDefect]:
        defects = self.target.defects if self.settings.known_defects else []
        return [defect for defect in defects if defect.applies_to(self.environment)]

    @property
    def doubtful(self) -> list[Waiver]:
        return [waiver for waiver in self.waivers if waiver.doubt]

    @property
    def stale(self) -> list[Waiver]:
        return [waiver for waiver in self.waivers if waiver.staleness]

    def waiver_of(self, finding: Finding) -> Waiver | None:
        seen = (waiver for waiver in self.waivers if waiver.cells)
        return next((waiver for waiver in seen if waiver.reason == finding.known), None)


class Overview:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.settings = report.run.settings
        self.targets = [_target_overview(report, target) for target in self.settings.targets]
        # Only these have capabilities, since torch's programs cannot call a communicator.
        self.backends = [each for each in self.targets if not each.target.communicator]
        self.contrasts = contrasts(report)
        self.behaviour_contrasts = behaviour_contrasts(report)

    @property
    def verdict(self) -> str:
        return self.report.verdict.replace("_", " ").capitalize()

    @property
    def grounds(self) -> str:
        """Why the verdict is what it is."""
        new = sum(len(target.new) for target in self.targets)
        known = sum(len(target.known_by_reason) for target in self.targets)
        failed = sum(result.is_new_failure for result in self.report.results)
        sentences = [self.incompleteness] if self.report.verdict == "incomplete" else []
        sentences += [*self.warnings, *self.unmet(self.settings.require)]
        if new:
            sentences.append(f"{counted(new, 'new finding')} in {counted(failed, 'cell')}.")
        else:
            sentences.append("No new failure.")
        if known:
            sentences.append(f"{counted(known, 'known defect')} seen again.")
        if stale := len(self.report.stale_waivers):
            effect = ", which --strict does not allow" if self.settings.strict else ""
            sentences.append(f"{counted(stale, 'known defect')} out of date{effect}.")
        if self.report.verdict != "incomplete":
            sentences += self._disturbances
        return " ".join(sentences)

    @property
    def warnings(self) -> list[str]:
        """What the verdict must never be quoted without."""
        broken = [target.name for target in self.targets if target.has_broken_core]
        where = f" on {listing(broken)}" if broken and len(self.targets) > 1 else ""
        return [f"The core is broken{where}."] if broken else []

    @property
    def has_capabilities(self) -> bool:
        """Whether the run covered enough to say anything about one."""
        rows = (row for target in self.targets for row in target.uses.rows.values())
        return any(row.capability.status != "not_checked" for row in rows)

    def unmet(self, required: Sequence[str]) -> list[str]:
        """A sentence for each required capability that does not work."""
        backends = {each.name for each in self.backends}
        return [
            f"{name} is required, and "
            + (f"is {status.replace('_', ' ')}" if target in backends else _NO_CAPABILITIES)
            + (f" on {target}." if len(self.targets) > 1 else ".")
            for target, name, status in self.report.unmet(required)
        ]

    @property
    def _disturbances(self) -> list[str]:
        cells = {
            "in collcheck itself": sum(bool(r.suite_error) for r in self.report.results),
            "of the machine": sum(bool(r.machine_error) for r in self.report.results),
        }
        return [f"An error {of} ended {counted(n, 'cell')}." for of, n in cells.items() if n]

    @property
    def incompleteness(self) -> str:
        if self.report.run.stopped:
            stopped = f"Stopped: {self.report.run.stopped.rstrip('.')}."
            return " ".join([stopped, *self._disturbances])
        sentences = self._disturbances
        if self.settings.debugger:
            sentences.append("A run under --debugger has no deadlines, so it cannot pass.")
        undisturbed = (r for r in self.report.results if not (r.suite_error or r.machine_error))
        if undone := sum(result.cut_short for result in undisturbed):
            sentences.append(f"{counted(undone, 'cell')} left undone.")
        nothing = "Nothing was checked: every cell of a target was refused or could not run."
        if len(self.backends) < len(self.targets):
            nothing = "No call of a target passed: each was refused, failed or could not run."
        return " ".join(sentences) or nothing

    @property
    def scope(self) -> str:
        sizes = sorted({size for sizes in self.settings.ranks.values() for size in sizes})
        ranks = f", {listing(sizes)} rank{'s' if sizes != [1] else ''}" if sizes else ""
        return f"{self.settings.tier} tier{ranks}, seed {self.settings.seed}"

    @property
    def limits(self) -> list[str]:
        """What the run's own options left out."""
        limits = []
        if narrowed := self.report.run.narrowed:
            limits.append(f"the rest of the tier, as the run was narrowed ({'; '.join(narrowed)})")
        if self.settings.tier == "smoke":
            limits.append("what the standard tier adds to the smoke tier")
        return limits


def _target_overview(report: Report, target: Target) -> TargetOverview:
    results = [result for result in report.results if result.target == target.name]
    largest_world = max(report.run.settings.ranks[target.name], default=1)
    return TargetOverview(
        target,
        report.environment.get(target.name, {}),
        results,
        findings(report, target.name),
        [waiver for waiver in report.waivers if waiver.target == target.name],
        report.run.settings,
        Uses(target, report.capabilities.get(target.name, {}), results),
        report.startup.get(target.name),
        lossy_lines(target.lossy, report.lossy.get(target.name, []), largest_world),
    )


def _why_not_run(result: Result) -> str:
    if result.suite_error:
        return "an error in collcheck itself"
    if result.machine_error:
        return "an error of the machine"
    # A traceback says why in its last line.
    first, *rest = result.message.strip().split("\n")
    return f"{first} {rest[-1].strip()}" if rest else first
