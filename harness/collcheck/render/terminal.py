"""The summary at the end of a run. It is meant to fit a screen."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from collcheck.render.measurements import measurement_lines
from collcheck.render.overview import Overview, TargetOverview
from collcheck.render.text import printable, show_breach
from collcheck.results.findings import Finding
from collcheck.results.folder import HTML
from collcheck.results.model import Report

_WIDTH = 120
_ROWS = 5  # of one list, shared among the targets
_ROWS_BESIDE_FAILURES = 2
_DIFFERENCE_ROWS = 8
_EVIDENCE_LINES = 10


def summary(report: Report, folder: Path) -> str:
    overview = Overview(report)
    failing = [target for target in overview.targets if target.new]
    rows = _ROWS_BESIDE_FAILURES if failing else max(4 * _ROWS // len(overview.targets), 2)
    lines: list[str] = []
    for target in overview.targets:
        lines += _heading(target)
        lines += measurement_lines([r for r in report.results if r.target == target.name])
        lines += _section("Known defects, seen again:", list(map(_known, target.known)), rows)
        stale = [
            [f"  {waiver.staleness}: {' '.join(waiver.reason.split())}"] for waiver in target.stale
        ]
        lines += _section("Known defects that are out of date:", stale, min(rows, _ROWS))
        gaps = [_row(cells, reason) for reason, cells in target.not_run]
        lines += _section("Not covered:", gaps, min(rows, _ROWS))
        if target.new:
            lines += _new_findings(overview, target, max(_ROWS // len(failing), 2))
        lines.append("")
    if len(overview.targets) > 1:
        lines += [*_differences(overview), ""]
    lines += [_clipped(f"Not covered: {limit}") for limit in overview.limits]
    lines += [f"Verdict: {report.verdict}. {overview.grounds}", f"Report: {folder / HTML}"]
    return printable("\n".join(lines))


def _heading(target: TargetOverview) -> Iterator[str]:
    yield f"{target.name}: {target.versions}"
    if target.caveat:
        yield f"  WARNING: {target.caveat}"
    counts = ", ".join(f"{count:,} {state}" for state, count in target.counts.items())
    yield f"  {target.size}: {counts}"


def _new_findings(overview: Overview, target: TargetOverview, rows: int) -> Iterator[str]:
    """Every finding gets a row, and the worst are shown in full."""
    yield from _section("New failures:", list(map(_new, target.new)), rows)
    has_room = len(overview.targets) == 1 and len(target.new) <= 2
    for finding in target.new[: 2 if has_room else 1]:
        yield "\n" + show_breach(*finding.example, overview.settings, _EVIDENCE_LINES)


def _new(finding: Finding) -> list[str]:
    row = _row(len(finding.cells), f"{finding.outcome.upper()} {', '.join(finding.rules)}")
    return row + [f"{'':18}{detail}" for detail in (finding.axes, finding.cause) if detail]


def _known(finding: Finding) -> list[str]:
    return _row(len(finding.cells), finding.known or "")


def _differences(overview: Overview) -> list[str]:
    rows = [
        _row(len(contrast.cells), f"{_by_target(contrast.outcomes)}: {contrast.axes}")
        for contrast in overview.contrasts
    ]
    rows += [
        [f"  {'behaviour':>12}  {name}: {_by_target(choices)}"]
        for name, choices in overview.behaviour_contrasts.items()
    ]
    return list(_section("Where the targets differ:", rows, _DIFFERENCE_ROWS))[1:] or [
        "The targets differ in no cell that more than one of them ran."
    ]


def _by_target(words: dict[str, str]) -> str:
    return ", ".join(f"{target} {word}" for target, word in words.items())


def _row(cells: int, text: str) -> list[str]:
    return [f"  {cells:6,} {'cells' if cells != 1 else 'cell '}  {' '.join(text.split())}"]


def _section(title: str, rows: Sequence[list[str]], most: int) -> Iterator[str]:
    if rows:
        yield from ("", title)
    shown = rows if len(rows) <= most + 1 else rows[:most]
    yield from (_clipped(line) for row in shown for line in row)
    if len(shown) < len(rows):
        yield f"  and {len(rows) - len(shown):,} more in the report"


def _clipped(line: str) -> str:
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."
