"""What the terminal, Markdown and HTML all say about a run, worked out once."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from collcheck.render.text import counted
from collcheck.results.axes import listing
from collcheck.results.contrasts import behaviour_contrasts, contrasts
from collcheck.results.findings import Finding, findings
from collcheck.results.model import Report, Result, Waiver
from collcheck.spec.outcomes import FAILURES
from collcheck.targets.target import Target

# What became of a cell, with listed defects set apart from new failures.
STATES = ("pass", "unsupported", "not_run", "known", *FAILURES)

_NOT_IN_A_HEADLINE = ("backend", "host", "torch_commit", "caveat")


def state_of(result: Result) -> str:
    return "known" if result.known else result.outcome


@dataclass
class TargetOverview:
    target: Target
    environment: dict[str, Any]
    results: list[Result]
    findings: list[Finding]
    waivers: list[Waiver]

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
    def versions(self) -> str:
        facts = [
            f"{key} {value}"
            for key, value in self.environment.items()
            if isinstance(value, str) and key not in _NOT_IN_A_HEADLINE
        ]
        return ", ".join([f"backend {self.target.backend}", *facts])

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

    @cached_property
    def not_run(self) -> list[tuple[str, int]]:
        """Each reason, with the number of cells that it kept from running."""
        left = (result for result in self.results if result.outcome == "not_run")
        return Counter(_gist(result.message) for result in left).most_common()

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
        self.targets = [
            TargetOverview(
                target,
                report.environment.get(target.name, {}),
                [result for result in report.results if result.target == target.name],
                findings(report, target.name),
                [waiver for waiver in report.waivers if waiver.target == target.name],
            )
            for target in self.settings.targets
        ]
        self.contrasts = contrasts(report)
        self.behaviour_contrasts = behaviour_contrasts(report)

    @property
    def verdict(self) -> str:
        return self.report.verdict.replace("_", " ").capitalize()

    @property
    def grounds(self) -> str:
        """Why the verdict is what it is."""
        new = sum(len(target.new) for target in self.targets)
        known = sum(len(target.known) for target in self.targets)
        failed = sum(result.is_new_failure for result in self.report.results)
        sentences = [self.incompleteness] if self.report.verdict == "incomplete" else []
        if new:
            sentences.append(f"{counted(new, 'new finding')} in {counted(failed, 'cell')}.")
        else:
            sentences.append("No new failure.")
        if known:
            sentences.append(f"{counted(known, 'known defect')} seen again.")
        if stale := len(self.report.stale_waivers):
            effect = ", which --strict does not allow" * self.settings.strict
            sentences.append(f"{counted(stale, 'known defect')} out of date{effect}.")
        return " ".join(sentences)

    @property
    def incompleteness(self) -> str:
        if self.report.run.stopped:
            return f"Stopped: {self.report.run.stopped.rstrip('.')}."
        if undone := sum(result.cut_short for result in self.report.results):
            return f"{counted(undone, 'cell')} left undone."
        return "Nothing was checked: every cell of a target was refused or could not run."

    @property
    def scope(self) -> str:
        sizes = sorted({size for sizes in self.settings.ranks.values() for size in sizes})
        ranks = f", {listing(sizes)} rank{'s' * (sizes != [1])}" if sizes else ""
        return f"{self.settings.tier} tier{ranks}, seed {self.settings.seed}"

    @property
    def limits(self) -> list[str]:
        """What the run's own options left out."""
        limits = []
        if narrowed := self.report.run.narrowed:
            limits.append(f"the rest of the tier, as the run was narrowed ({'; '.join(narrowed)})")
        if self.settings.tier == "smoke":
            limits.append("the standard tier's further cells and cases, as this is the smoke tier")
        return limits


def _gist(message: str) -> str:
    """A traceback says why in its last line."""
    first, *rest = message.strip().split("\n")
    return f"{first} {rest[-1].strip()}" if rest else first
