"""The summary at the end of a run. It is meant to fit a screen."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from collcheck.render.text import printable, show_breach
from collcheck.results.model import Report, Result
from collcheck.spec.outcomes import OUTCOMES, Breach

_WIDTH = 110
_FAILURES_SHOWN = 3
_ROWS_SHOWN = 16


def summary(report: Report, folder: Path) -> str:
    lines = []
    for target, environment in report.environment.items():
        results = [result for result in report.results if result.target == target]
        versions = (f"{k} {v}" for k, v in environment.items() if isinstance(v, str))
        lines += [f"{target}: {', '.join(v for v in versions if not v.startswith('torch_commit'))}"]
        lines += [f"  {_counts(results)}", *_new_failures(results), *_known_defects(results)]
        lines += _not_covered(results)
    if report.run.stopped:
        lines += ["", f"Stopped: {report.run.stopped}"]
    elif report.verdict == "incomplete" and not any(r.cut_short for r in report.results):
        lines += ["", "Nothing was checked: every cell of a target was refused or could not run."]
    lines += ["", f"Verdict: {report.verdict}. Report: {folder / 'report.json'}"]
    return printable("\n".join(lines))


def _counts(results: list[Result]) -> str:
    new = Counter(result.outcome for result in results if not result.known)
    known = Counter(result.outcome for result in results if result.known)
    parts = [f"{new[outcome]} {outcome}" for outcome in OUTCOMES if new[outcome]]
    parts += [f"{known[outcome]} known {outcome}" for outcome in OUTCOMES if known[outcome]]
    return f"{len(results)} cells, {sum(r.calls for r in results)} calls: {', '.join(parts)}"


def _new_failures(results: list[Result]) -> Iterator[str]:
    by_rule: dict[str, list[tuple[Result, Breach]]] = {}
    for result in results:
        for breach in result.breaches:
            if breach.known is None:
                by_rule.setdefault(breach.rule, []).append((result, breach))
    groups = sorted(by_rule.values(), key=lambda found: -OUTCOMES.index(found[0][1].outcome))
    for found in groups[:_FAILURES_SHOWN]:
        yield f"\n{show_breach(*found[0])}"
    if groups:
        yield "\nNew failures, by rule:"
    for found in groups:
        result, breach = found[0]
        yield f"  {len(found):5} cells  {breach.rule:22} such as {result.id}"


def _known_defects(results: list[Result]) -> Iterator[str]:
    reasons = Counter(
        reason for result in results for reason in {b.known for b in result.breaches} if reason
    )
    yield from _table("Known defects, seen again:", reasons)


def _not_covered(results: list[Result]) -> Iterator[str]:
    reasons = Counter(result.message for result in results if result.outcome == "not_run")
    yield from _table("Not covered:", reasons)


def _table(title: str, cells_by_reason: Counter[str]) -> Iterator[str]:
    if cells_by_reason:
        yield f"\n{title}"
    for reason, cells in cells_by_reason.most_common(_ROWS_SHOWN):
        yield f"  {cells:5} cells  {textwrap.shorten(reason, _WIDTH - 15, placeholder=' ...')}"
    if len(cells_by_reason) > _ROWS_SHOWN:
        yield f"  and {len(cells_by_reason) - _ROWS_SHOWN} more in the report"
