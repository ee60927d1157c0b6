"""What limits the worth of a target's results. Every summary shows the same notices."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from collcheck.render.text import counted
from collcheck.results.axes import in_order, listing
from collcheck.results.core import breaks_the_core, covers_the_core
from collcheck.results.messages import Group, grouped, unrecognized
from collcheck.results.model import Result
from collcheck.targets.declarations import UNEXPLAINED, UNREVIEWED, KnownDefect

_MOST_UNGROUPED = 20
_MOST_VALUES = 6
_BUGS = ("AssertionError", "AttributeError", "IndexError", "KeyError", "RuntimeError", "TypeError")


class Row(NamedTuple):
    number: int
    unit: str
    text: str
    details: str = ""  # for the HTML page, which has room


class Notice(NamedTuple):
    kind: str
    title: str
    rows: list[Row]
    remedy: str = ""


def refused(results: Sequence[Result]) -> str:
    """Such as "12 cells refused, 3 of them in part"."""
    cells = [result for result in results if result.outcome == "unsupported"]
    parts = [f"{counted(len(cells), 'cell')} refused"]
    if in_part := sum(bool(result.counts.get("pass")) for result in cells):
        parts.append(f", {in_part:,} of them in part")
    if others := sum(r.outcome != "unsupported" and bool(r.refused_cases) for r in results):
        parts.append(f"; some calls were also refused in {counted(others, 'other cell')}")
    if inferred := sum(result.inferred for result in results):
        parts.append(f"; {counted(inferred, 'refusal')} inferred, not tried")
    return "".join(parts)


def broken_core(results: Sequence[Result]) -> Iterator[Notice]:
    """Only where known defects keep that from failing the run."""
    waived = [
        (result, breach)
        for result in results
        for breach in result.breaches
        if breach.known is not None and breaks_the_core(result, breach)
    ]
    rows = []
    for reason in dict.fromkeys(breach.known for _, breach in waived):
        own = [(result, breach) for result, breach in waived if breach.known == reason]
        calls = in_order({b.case.collective if b.case else "the world itself" for _, b in own})
        outcomes = ", ".join(sorted({breach.outcome for _, breach in own}))
        text = f"{outcomes} in {listing(calls)}, waived as: {reason}"
        rows.append(Row(len({result.id for result, _ in own}), "cell", text))
    if rows:
        title = "The core is broken: calls that every backend needs fail as known defects"
        yield Notice("core", title, rows)


def doubtful_waivers(
    defects: Sequence[KnownDefect], sizes: Sequence[int], results: Sequence[Result]
) -> Iterator[Notice]:
    """`defects` are the entries in force."""
    cells = Counter(reason for r in results for reason in {b.known for b in r.breaches})

    def rows(entries: list[KnownDefect]) -> list[Row]:
        return [
            Row(cells[reason], "cell", reason)
            for reason in dict.fromkeys(e.reason for e in entries)
        ]

    remedy = "Limit each entry with `cells`, or with axes such as `collectives` and `layouts`."
    if unscoped := [defect for defect in defects if defect.is_unscoped]:
        title = "Known defects with no scope, which waive failures anywhere, the core included"
        yield Notice("waivers", title, rows(unscoped), remedy)
    if broad := [d for d in defects if not d.is_unscoped and covers_the_core(d, sizes)]:
        yield Notice("waivers", "Known defects that cover the core", rows(broad))
    if unexplained := [defect for defect in defects if defect.is_unexplained]:
        title = f'{counted(len(unexplained), "known defect")} with the reason "{UNEXPLAINED}"'
        yield Notice(
            "unexplained", title, rows(unexplained), "Write the real reason in each entry."
        )


def unreviewed_refusals(patterns: Sequence[str]) -> Iterator[Notice]:
    if count := sum(pattern.startswith(UNREVIEWED) for pattern in patterns):
        title = f"{counted(count, 'pattern')} in `refusals` not yet reviewed"
        remedy = f"Delete each pattern that matches a bug. Remove {UNREVIEWED} from the others."
        yield Notice("unreviewed", title, [], remedy)
    rows = [
        Row(len(classes), "exception type", f"{pattern} matches every {listing(classes)}")
        for pattern in patterns
        if (classes := [name for name in _BUGS if re.search(pattern, f"{name}: ?")])
    ]
    if rows:
        title = "Patterns in `refusals` that would also match bugs"
        yield Notice("unreviewed", title, rows, "Match the words of the message, not its class.")


def unrecognized_messages(results: Sequence[Result]) -> Iterator[Notice]:
    messages = unrecognized(results)
    if len(messages) <= _MOST_UNGROUPED:
        rows = [Row(cases, "case", message) for message, cases in messages.items()]
    else:
        rows = list(map(_row_of, grouped(messages)))
    if rows:
        title = "Exceptions with unrecognized messages, counted as refusals"
        remedy = (
            "Check that each is a refusal, and not a bug. Then add a pattern for it to `refusals`"
            " in the target file. `collcheck baseline` proposes patterns."
        )
        yield Notice("unrecognized", title, rows, remedy)


def unfinished_cells(results: Sequence[Result]) -> Iterator[Notice]:
    """Gaps inside cells. A cell's outcome does not show them."""
    untried: Counter[str] = Counter()
    ended: Counter[str] = Counter()
    for result in results:
        untried.update(result.untried)
        has_outcome = result.outcome != "not_run"
        left = result.counts.get("not_run", 0) - sum(result.untried.values())
        if has_outcome and result.cut_short:
            ended["ended early, as the cell was cut short"] += 1
        elif result.ended_early:
            after = f"{result.outcome} ({result.rule})" if result.rule else "a failure"
            ended[f"ended early, after {after}"] += 1
        if has_outcome and left > 0 and not result.cut_short:
            untried["the machine or the device was too small, in cells that also failed"] += left
    rows = [Row(cases, "case", f"not tried: {why}") for why, cases in untried.most_common()]
    rows += [Row(cells, "cell", why) for why, cells in ended.most_common()]
    if rows:
        yield Notice("unfinished", "Cut off or not tried", rows)


def own_errors(results: Sequence[Result]) -> Iterator[Notice]:
    if rows := _error_rows({r.id: r.suite_error for r in results if r.suite_error}):
        remedy = "Please report this. report.html and junit.xml have the traceback."
        yield Notice("errors", "Errors in collcheck itself, not in the backend", rows, remedy)
    if rows := _error_rows({r.id: r.machine_error for r in results if r.machine_error}):
        remedy = "Free some space or raise the limit, then finish the run with --resume."
        yield Notice("errors", "Errors of the machine, not of the backend", rows, remedy)


def last_line(traceback: str) -> str:
    return traceback.strip().rpartition("\n")[2].strip()


def _error_rows(errors: Mapping[str, str]) -> list[Row]:
    cells: dict[str, list[str]] = {}
    for cell, error in errors.items():
        cells.setdefault(last_line(error), []).append(cell)
    return [
        Row(len(ids), "cell", f"{error} (first in {ids[0]})", errors[ids[0]])
        for error, ids in cells.items()
    ]


def _row_of(group: Group) -> Row:
    gaps = [*map(_choices, group.values), ""]
    text = "".join(part + gap for part, gap in zip(group.template, gaps, strict=True))
    each = [f"{counted(cases, 'case')}: {message}" for message, cases in group.messages.items()]
    return Row(group.cases, "case", text, "\n".join(each) if len(each) > 1 else "")


def _choices(values: list[str]) -> str:
    if len(values) == 1:
        return values[0]
    if len(values) > _MOST_VALUES:
        values = [*values[: _MOST_VALUES - 1], f"{len(values) - _MOST_VALUES + 1} more"]
    return "{" + ", ".join(values) + "}"
