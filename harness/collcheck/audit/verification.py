"""The checks of a submitted run. Each yields a sentence for every fault that it finds."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import collcheck
from collcheck.common.text import UsageError
from collcheck.engine.expected_cells import cell_of, required, suite_digest
from collcheck.engine.waivers import waivers_of
from collcheck.render.overview import Overview, TargetOverview
from collcheck.render.text import counted
from collcheck.results.checksums import broken_checksums
from collcheck.results.journal import JOURNAL, verdict_of
from collcheck.results.model import Report, Result
from collcheck.results.store import load_report
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.tiers import TIERS
from collcheck.targets.declarations import KnownDefect

CANNOT_PROVE = """\
Checksums show damage and careless edits. They are no signature: whoever edits a run can make new
ones. This cannot prove that the results came from the hardware, libraries or suite that the run
names, that it was the only try, or that a known defect's reason is true. For that, run it again."""


def verify(report: Report, folder: Path) -> dict[str, list[str]]:
    """The faults, under the claim that each speaks against."""
    settings = report.run.settings
    cells = {target: required(settings, target) for target in settings.ranks}
    return {
        "the checksums hold": list(broken_checksums(folder)),
        "the report agrees with the journal": list(_journal_faults(report, folder)),
        "the suite is the one installed here": list(_suite_faults(report)),
        "no filter narrowed the run": list(_filters(report)),
        f"every cell of the {settings.tier} tier was run": list(_gaps(report, cells)),
        "the verdict follows from the results": list(_verdict_faults(report, cells)),
    }


def caveats(overview: Overview) -> Iterator[str]:
    """What is no fault, and limits what the run shows. Details begin with spaces."""
    report = overview.report
    settings = report.run.settings
    for target, sizes in settings.ranks.items():
        if missing := sorted(set(TIERS[settings.tier].ranks) - set(sizes)):
            yield f"{target} ran in no world of {', '.join(map(str, missing))} ranks"
    skipped = Counter(
        r.message for r in report.results if r.outcome == "not_run" and not r.cut_short
    )
    yield from (f"{cells} cells were not covered: {why}" for why, cells in skipped.most_common())
    if waived := sum(result.known for result in report.results):
        yield f"{waived} cells failed, and the target lists them as known defects"
    yield from (f"a known defect {w.staleness}: {w.label}" for w in report.stale_waivers)
    if report.run.resumed:
        yield f"the run was resumed at {', '.join(report.run.resumed)}"
    for each in overview.targets:
        yield from _caveats_of(each)


def core_warnings(overview: Overview) -> Iterator[str]:
    """A run can be whole and consistent, and its backend of no use."""
    for target in overview.backends:
        core = target.uses.rows["core"]
        if core.capability.status in ("defective", "missing"):
            yield f"WARNING: core does not work on {target.name}. {core.note}"
        elif core.capability.status == "not_checked":
            yield f"WARNING: this run does not show that core works on {target.name}."


def _caveats_of(target: TargetOverview) -> Iterator[str]:
    yield f"{target.name}: {target.refused}"
    yield from (f"{target.name}: {line}" for line in target.lossy)
    for notice in target.notices:
        yield f"{target.name}: {notice.title}"
        yield from (f"  {counted(row.number, row.unit)}: {row.text}" for row in notice.rows)
        if notice.remedy:
            yield f"  {notice.remedy}"
    for waiver in target.doubtful:
        yield f"{target.name}: a known defect was not seen, but {waiver.doubt}: {waiver.label}"
    for findings in target.known_by_reason.values():
        yield f"{target.name}: known defect: {findings[0].known_label}"
        for finding in findings:
            cells, rules = counted(len(finding.cells), "cell"), ", ".join(finding.rules)
            yield f"  {cells}: {finding.outcome}, {rules}: {finding.title}"


def _journal_faults(report: Report, folder: Path) -> Iterator[str]:
    try:
        replayed = load_report(folder / JOURNAL)
    except UsageError as error:
        yield str(error)
        return
    recorded = {(result.target, result.id): result for result in replayed.results}
    for result in report.results:
        if recorded.pop((result.target, result.id), None) != result:
            yield f"{_name(result)} is not as the journal has it"
    yield from (f"{_name(result)} is in the journal only" for result in recorded.values())
    for field in Report.__struct_fields__:
        if field != "results" and getattr(report, field) != getattr(replayed, field):
            yield f"`{field}` is not as the journal has it"


def _suite_faults(report: Report) -> Iterator[str]:
    if report.run.suite != suite_digest():
        yield (
            f"the run was made by collcheck {report.run.collcheck} ({report.run.suite}), and this"
            f" is {collcheck.__version__} ({suite_digest()}); verify it with the same release"
        )


def _filters(report: Report) -> Iterator[str]:
    selected = [f"--select {pattern}" for pattern in report.run.settings.select]
    yield from dict.fromkeys([*report.run.narrowed, *selected])


def _gaps(report: Report, cells: dict[str, dict[str, Cell]]) -> Iterator[str]:
    if report.run.stopped:
        yield f"the run stopped: {report.run.stopped}"
    for target in report.run.settings.ranks:
        if not any(r.target == target and r.ranks > 1 and r.calls for r in report.results):
            yield f"{target} ran on one rank only, so no communication was checked"
    present = {(result.target, result.id) for result in report.results}
    for target, ids in cells.items():
        yield from (f"{target}:{cell} is missing" for cell in ids if (target, cell) not in present)
    yield from (f"{_name(result)} was cut short" for result in report.results if result.cut_short)


def _verdict_faults(report: Report, cells: dict[str, dict[str, Cell]]) -> Iterator[str]:
    settings = report.run.settings
    in_force = {
        target.name: [d for d in target.defects if d.applies_to(report.environment[target.name])]
        for target in (settings.targets if settings.known_defects else [])
    }
    for result in report.results:
        cell = cell_of(result, cells.get(result.target, {}))
        if fault := _result_fault(result, cell, in_force.get(result.target, [])):
            yield f"{_name(result)} {fault}"
    waivers = waivers_of(report)
    if report.run.finished and waivers != report.waivers:
        yield "the waivers are not those that the results give"
    if (verdict := verdict_of(report.results, report.run, waivers)) != report.verdict:
        yield f"the results give {verdict}, and the report says {report.verdict}"


def _result_fault(result: Result, cell: Cell, defects: list[KnownDefect]) -> str | None:
    outcome = result.outcome_of_cases
    if outcome != result.outcome:
        return f"says {result.outcome}, and its cases give {outcome}"
    is_listed = all(any(d.waives(cell, breach) for d in defects) for breach in result.breaches)
    if result.known and not (outcome in FAILURES and result.breaches and is_listed):
        return "is marked as known, and no known defect covers it"
    return None


def _name(result: Result) -> str:
    return f"{result.target}:{result.id}"
