"""Where the targets of one run differ on the same cells."""

from dataclasses import dataclass

from collcheck.results.axes import shared_axes
from collcheck.results.model import Report, Result
from collcheck.results.reach import Evidence, Reach
from collcheck.spec.outcomes import OUTCOMES


@dataclass(frozen=True)
class TargetDifference:
    outcomes: dict[str, str]  # by target; one that did not run these cells is left out
    cells: list[str]
    axes: str
    reaches: list[Reach]


def contrasts(report: Report) -> list[TargetDifference]:
    """The worst outcome first. A listed defect counts by its true outcome."""
    if len(report.environment) < 2:
        return []
    by_cell: dict[str, list[Result]] = {}
    for result in report.results:
        if result.outcome != "not_run":
            by_cell.setdefault(result.id, []).append(result)
    compared = [results for results in by_cell.values() if len(results) > 1]
    groups: dict[tuple[tuple[str, str], ...], list[Result]] = {}
    for results in compared:
        if len({result.outcome for result in results}) > 1:
            outcomes = tuple((result.target, result.outcome) for result in results)
            groups.setdefault(outcomes, []).append(results[0])
    evidence = Evidence([results[0] for results in compared])
    found = []
    for key, cells in groups.items():
        reaches = evidence.reach_of_cells(cells)
        axes = shared_axes([(result, None) for result in cells], reaches)
        found.append(TargetDifference(dict(key), [result.id for result in cells], axes, reaches))
    severity: dict[str, int] = {outcome: place for place, outcome in enumerate(OUTCOMES)}
    return sorted(
        found, key=lambda c: (-max(severity[o] for o in c.outcomes.values()), -len(c.cells))
    )


def behaviour_contrasts(report: Report) -> dict[str, dict[str, str]]:
    """Each target's choice, for the behaviours in which two of them chose otherwise."""
    choices: dict[str, dict[str, str]] = {}
    for target, behaviours in report.behaviours.items():
        for name, choice in behaviours.items():
            choices.setdefault(name, {})[target] = choice
    return {name: made for name, made in sorted(choices.items()) if len(set(made.values())) > 1}
