"""Comparisons of runs, for a terminal and as Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from collcheck.render.markup import markdown_table, markdown_text
from collcheck.render.text import counted, printable
from collcheck.results.axes import listing
from collcheck.results.changes import Comparison, Section

_ROWS_SHOWN = 12
_MARKDOWN_ROWS = 40  # CI pages limit a summary's size


def conclusion(comparisons: Sequence[Comparison]) -> str:
    bad = dict.fromkeys(s.title.lower() for c in comparisons for s in c.sections if s.is_bad)
    return f"Worse: {', '.join(bad)}." if bad else "No regression, and no coverage lost."


def ranking(comparison: Comparison) -> str:
    """Which of the two runs is worse, and in how much."""
    before, after = comparison.before.title, comparison.after.title
    worse_before, worse_after = _worse_in(comparison, "before"), _worse_in(comparison, "after")
    if worse_before and worse_after:
        return f"{after} is worse in {worse_after}; {before} is worse in {worse_before}."
    if worse_after:
        return f"{after} is worse than {before} in {worse_after}."
    if worse_before:
        return f"{before} is worse than {after} in {worse_before}."
    return f"Neither {before} nor {after} is worse in what both ran."


def _worse_in(comparison: Comparison, run: str) -> str:
    sizes: Counter[str] = Counter()
    for section in comparison.sections:
        if section.worse_run == run:
            sizes[section.unit] += section.size
    amounts = [counted(n, unit).replace("capabilitys", "capabilities") for unit, n in sizes.items()]
    return listing(amounts) if amounts else ""


def diff_text(comparisons: Sequence[Comparison], shows_all: bool) -> str:
    lines = []
    for comparison in comparisons:
        lines += [comparison.title, *(f"  {note}" for note in comparison.notes)]
        lines += [] if comparison.sections else ["  no change"]
        for section in comparison.sections:
            rows = list(_lines(section))
            most = len(rows) if shows_all or section.unit == "capability" else _ROWS_SHOWN
            lines += ["", f"{section.title}: {section.size}"]
            lines += [f"  {section.note}"] if section.note else []
            lines += rows[:most]
            if len(rows) > most:
                lines.append(f"  and {len(rows) - most} more lines; --all shows them")
        lines.append("")
    return printable("\n".join([*lines, *map(ranking, comparisons), conclusion(comparisons)]))


def diff_markdown(comparisons: Sequence[Comparison]) -> str:
    blocks = ["## collcheck diff", f"**{conclusion(comparisons)}**"]
    for comparison in comparisons:
        blocks += [f"### {markdown_text(comparison.title)}"]
        blocks += [f"**{markdown_text(ranking(comparison))}**"]
        blocks += map(markdown_text, comparison.notes)
        blocks += [] if comparison.sections else ["No change."]
        for section in comparison.sections:
            rows = [
                (subject, count, change.before, change.after)
                for change in section.changes
                for subject, count in change.subjects.items()
            ]
            table = markdown_table(
                ["What", "Count", "Before", "After"], islice(rows, _MARKDOWN_ROWS)
            )
            blocks += [f"#### {markdown_text(section.title)}: {section.size}"]
            blocks += [section.note, table] if section.note else [table]
            if len(rows) > _MARKDOWN_ROWS:
                blocks.append(f"And {len(rows) - _MARKDOWN_ROWS} more rows.")
    return "\n\n".join(blocks) + "\n"


def _lines(section: Section) -> Iterator[str]:
    for change in section.changes:
        move = f"{change.before} -> {change.after}"
        if list(change.subjects.values()) == [1]:
            yield f"  {next(iter(change.subjects))}: {move}"
        else:
            yield f"  {move}"
            yield from (f"  {count:6}  {subject}" for subject, count in change.subjects.items())
