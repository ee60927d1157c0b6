"""The summary at the end of a run. It is meant to fit a screen."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from collcheck.render.capability_table import capability_lines
from collcheck.render.measurements import measurement_lines
from collcheck.render.notices import Notice
from collcheck.render.overview import Overview, TargetOverview
from collcheck.render.text import counted, printable, show_breach
from collcheck.results.findings import Finding
from collcheck.results.folder import HTML
from collcheck.results.model import Report

_WIDTH = 120
_ROWS = 5  # of one list, shared among the targets
_ROWS_BESIDE_FAILURES = 2
_CORE_ROWS = 3  # the capabilities have said what is broken
_DIFFERENCE_ROWS = 8
_EVIDENCE_LINES = 10
_FINDINGS_OF_A_REASON = 3
_MESSAGE_ROWS = 50
_LINES_OF_A_MESSAGE = 4
_INDENT = 16


class _Clippable(NamedTuple):
    """A line whose text a terminal shows only as far as it fits. The ending is always shown."""

    text: str
    ending: str = ""

    def shown(self, clips: bool) -> str:
        room = _WIDTH - len(self.ending)
        fits = not clips or len(self.text) <= room
        return (self.text if fits else f"{self.text[: room - 3]}...") + self.ending


_Line = str | _Clippable


def summary(report: Report, folder: Path, clips: bool = True) -> str:
    """`clips` is for a terminal. A pipe or a file gets long lines in full."""
    overview = Overview(report)
    failing = [target for target in overview.targets if target.new]
    rows = _ROWS_BESIDE_FAILURES if failing else max(4 * _ROWS // len(overview.targets), 2)
    lines: list[_Line] = [*capability_lines(overview.targets, clips), ""]
    for target in overview.targets:
        lines += _heading(target)
        lines += measurement_lines([r for r in report.results if r.target == target.name])
        lines += _known_defects(target, rows)
        stale = [
            [f"  {waiver.staleness}: {' '.join(waiver.label.split())}"] for waiver in target.stale
        ]
        lines += _section("Known defects that are out of date:", stale, min(rows, _ROWS))
        doubtful = [[f"  {w.doubt}: {' '.join(w.label.split())}"] for w in target.doubtful]
        lines += _section("Known defects that were not seen, and not shown fixed:", doubtful, _ROWS)
        gaps = [_row(cells, reason) for reason, cells in target.not_run]
        lines += _section("Not covered:", gaps, min(rows, _ROWS))
        for notice in target.notices:
            lines += _notice(notice)
        if target.new:
            lines += _new_findings(overview, target, max(_ROWS // len(failing), 2))
        lines.append("")
    if len(overview.targets) > 1:
        lines += [*_differences(overview), ""]
    lines += [_Clippable(f"Not covered: {limit}") for limit in overview.limits]
    lines += [f"Verdict: {report.verdict}. {overview.grounds}", f"Report: {folder / HTML}"]
    shown = (line if isinstance(line, str) else line.shown(clips) for line in lines)
    return printable("\n".join(shown))


def _heading(target: TargetOverview) -> Iterator[str]:
    yield f"{target.name}: {target.versions}"
    if target.caveat:
        yield f"  WARNING: {target.caveat}"
    counts = ", ".join(f"{count:,} {state}" for state, count in target.counts.items())
    yield f"  {target.size}: {counts}"
    yield f"  {target.refused}"
    if target.cost:
        yield f"  {target.cost}"
    for line in target.lossy:
        yield from _wrapped(f"  {line}", 4)


def _new_findings(overview: Overview, target: TargetOverview, rows: int) -> Iterator[_Line]:
    """Every finding gets a row, and the worst are shown in full."""
    yield from _section("New failures:", list(map(_new, target.new)), rows)
    has_room = len(overview.targets) == 1 and len(target.new) <= 2
    for finding in target.new[: 2 if has_room else 1]:
        yield "\n" + show_breach(*finding.example, overview.settings, _EVIDENCE_LINES)


def _new(finding: Finding) -> list[str]:
    failed = f"{finding.outcome.upper()} {', '.join(finding.rules)}: {finding.axes}"
    row = _row(len(finding.cells), finding.headline)
    return row + [f"{'':18}{detail}" for detail in (failed, finding.detail) if detail]


def _known_defects(target: TargetOverview, rows: int) -> Iterator[_Line]:
    """Each reason, and under it what failed. The fewer the reasons, the more of that fits."""
    by_reason = target.known_by_reason
    most_findings = max(rows // max(len(by_reason), 1), min(rows, _FINDINGS_OF_A_REASON))
    entries: list[list[_Line]] = []
    for findings in by_reason.values():
        cells = {cell for finding in findings for cell in finding.cells}
        *shown, last = (_known(f, is_alone=len(findings) == 1) for f in findings[:most_findings])
        left = len(findings) - most_findings
        ending = f" (and {left} more in the report)" if left > 0 else ""
        entries.append(
            [*_row(len(cells), findings[0].known_label), *shown, _Clippable(last, ending)]
        )
    return _section("Known defects, seen again:", entries, rows)


def _known(finding: Finding, is_alone: bool) -> str:
    share = "" if is_alone else f" in {counted(len(finding.cells), 'cell')}"
    rule = finding.rules[0] + (f" +{len(finding.rules) - 1}" if finding.rules[1:] else "")
    return f"{'':18}{finding.outcome}{share}, {rule}: {' '.join(finding.title.split())}"


def _notice(notice: Notice) -> Iterator[_Line]:
    """A backend's messages are wrapped and not cut, since they often differ only at the end."""
    is_grave = notice.kind in ("core", "waivers")
    title = f"WARNING: {notice.title}:" if is_grave else f"{notice.title}:"
    rows = [_row(row.number, row.text, row.unit) for row in notice.rows]
    if notice.kind in ("unrecognized", "errors"):
        rows = [_wrapped(line, _INDENT) for (line,) in rows]
    most = _MESSAGE_ROWS if notice.kind in ("unrecognized", "waivers") else _ROWS
    most = _CORE_ROWS if notice.kind == "core" else most
    yield from _section(title, rows, most) if rows else ("", title)
    yield from _wrapped(f"  {notice.remedy}", 2)


def _wrapped(line: str, indent: int) -> list[str]:
    return textwrap.wrap(
        line,
        _WIDTH,
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
        max_lines=_LINES_OF_A_MESSAGE,
        placeholder=" ...",
    )


def _differences(overview: Overview) -> list[_Line]:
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


def _row(count: int, text: str, unit: str = "cell") -> list[str]:
    units = f"{unit} " if count == 1 else f"{unit}s"
    return [f"  {count:6,} {units}  {' '.join(text.split())}"]


def _section(title: str, rows: Sequence[Sequence[_Line]], most: int) -> Iterator[_Line]:
    if rows:
        yield from ("", title)
    shown = rows if len(rows) <= most + 1 else rows[:most]
    for line in (line for row in shown for line in row):
        yield _Clippable(line) if isinstance(line, str) else line
    if len(shown) < len(rows):
        yield f"  and {len(rows) - len(shown):,} more in the report"
