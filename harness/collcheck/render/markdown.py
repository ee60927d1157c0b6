"""The summary in Markdown, for CI pages and pull requests."""

from collections.abc import Iterator, Sequence
from itertools import chain

from collcheck.render.markup import markdown_block, markdown_table, markdown_text
from collcheck.render.measurements import measurement_lines
from collcheck.render.notices import Notice
from collcheck.render.overview import Overview, TargetOverview
from collcheck.render.text import counted, show_breach

# CI pages refuse long summaries, and report.html has the rest.
_MOST_FINDINGS = 10
_MOST_ROWS = 60
_MOST_CHARACTERS = 300
_EVIDENCE_LINES = 30


def markdown(overview: Overview) -> str:
    blocks = [
        f"# collcheck: {overview.verdict.lower()}",
        markdown_text(f"{overview.grounds} ({overview.scope})"),
        *(markdown_text(f"Not covered: {limit}") for limit in overview.limits),
        *_capabilities(overview),
        *_differences(overview),
    ]
    for target in overview.targets:
        blocks += _target(overview, target)
    return "\n\n".join(blocks) + "\n"


def _capabilities(overview: Overview) -> Iterator[str]:
    if overview.backends:
        yield from _capability_table(overview)
    for target in overview.targets:
        of = "" if len(overview.targets) == 1 else f" on {markdown_text(target.name)}"
        for kind, names in target.uses.collectives.items():
            yield f"**{kind}{of}:** {markdown_text(', '.join(names) or 'none')}"
        tasks = [[task.method, task.calls, ", ".join(task.blocks)] for task in target.uses.tasks]
        yield from _section(f"### Next{of}", ["Backend method", "Calls", "Blocks"], tasks)


def _capability_table(overview: Overview) -> Iterator[str]:
    targets = overview.backends
    is_alone = len(targets) == 1
    rows = [
        [name, *(target.uses.rows[name].capability.status for target in targets)]
        + ([row.note] if is_alone else [])
        for name, row in targets[0].uses.rows.items()
    ]
    heads = ["Capability", *(target.name for target in targets)] + (["Notes"] if is_alone else [])
    if overview.has_capabilities:
        yield from _section("## Capabilities", heads, rows)
    else:
        yield "Capabilities: not checked, as this run covered too little to say."


def _target(overview: Overview, target: TargetOverview) -> Iterator[str]:
    yield f"## {markdown_text(target.name)}"
    if target.caveat:
        yield f"> **Warning:** {markdown_text(target.caveat)}"
    yield markdown_text("; ".join(filter(None, [target.size, target.cost, target.versions])))
    yield markdown_table(list(target.counts), [[f"{n:,}" for n in target.counts.values()]])
    yield markdown_text(f"{target.refused}.")
    yield from (markdown_text(f"{line}.") for line in target.lossy)
    for notice in target.notices:
        yield from _notice(notice)
    yield from _section("### Not covered", ["Why", "Cells"], target.not_run)
    yield from _new_findings(overview, target)
    results = [result for result in overview.report.results if result.target == target.name]
    if measured := "\n".join(measurement_lines(results)).strip():
        yield from ("### Measurements", markdown_block(measured))
    known = []
    for finding in chain.from_iterable(target.known_by_reason.values()):
        listed = target.waiver_of(finding)
        see = [listed.ticket, listed.link] if listed else ["", ""]
        failed = [finding.outcome, ", ".join(finding.rules), finding.title]
        known.append([len(finding.cells), *failed, finding.known_label, *see])
    heads = ["Cells", "Outcome", "Rules", "What failed", "Listed as", "Ticket", "Link"]
    yield from _section("### Known defects", heads, known)
    stale = [[waiver.staleness, waiver.label] for waiver in target.stale]
    yield from _section("### Known defects that are out of date", ["Why", "Defect"], stale)
    doubtful = [[waiver.doubt, waiver.label] for waiver in target.doubtful]
    title = "### Known defects that were not seen, and not shown fixed"
    yield from _section(title, ["Why", "Defect"], doubtful)


def _notice(notice: Notice) -> Iterator[str]:
    """The title and the remedy are collcheck's own words."""
    rows = [[counted(row.number, row.unit), row.text] for row in notice.rows]
    title = f"### {notice.title}"
    yield from _section(title, ["Count", "What"], rows) if rows else [title]
    if notice.remedy:
        yield notice.remedy


def _new_findings(overview: Overview, target: TargetOverview) -> Iterator[str]:
    if target.new:
        yield "### New failures"
    for finding in target.new[:_MOST_FINDINGS]:
        yield f"#### {markdown_text(finding.headline)}"
        where = (
            f"{finding.outcome.upper()} in {counted(len(finding.cells), 'cell')}: {finding.axes}"
        )
        cause = f" Cause: {finding.cause}." if finding.cause else ""
        yield markdown_text(f"{where}. Breaks {', '.join(finding.rules)}.{cause}")
        yield markdown_block(show_breach(*finding.example, overview.settings, _EVIDENCE_LINES))
    rest = [[len(f.cells), f.outcome, ", ".join(f.rules), f.title] for f in target.new]
    heads = ["Cells", "Outcome", "Rules", "Where"]
    yield from _section("#### Further findings", heads, rest[_MOST_FINDINGS:])


def _differences(overview: Overview) -> Iterator[str]:
    names = [target.name for target in overview.targets]
    rows = [
        [len(contrast.cells), contrast.axes, *(contrast.outcomes.get(name, "") for name in names)]
        for contrast in overview.contrasts
    ]
    rows += [
        ["", f"behaviour {behaviour}", *(choices.get(name, "") for name in names)]
        for behaviour, choices in overview.behaviour_contrasts.items()
    ]
    yield from _section("## Where the targets differ", ["Cells", "Where", *names], rows)
    if len(names) > 1 and not rows:
        yield "The targets differ in no cell that more than one of them ran."


def _section(title: str, heads: list[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield title
        yield markdown_table(heads, [list(map(_cut, row)) for row in rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        yield f"And {len(rows) - _MOST_ROWS:,} more in report.html."


def _cut(entry: object) -> str:
    text = str(entry)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
