"""The report as one HTML file. Summaries are plain markup; a script pages through the cells."""

import shlex
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from collcheck.render import measurements
from collcheck.render.markup import html_page, script_json
from collcheck.render.matrix import (
    LEGEND,
    has_unplaced_failures,
    outcome_counts,
    panels,
    tallies_by_place,
)
from collcheck.render.overview import STATES, Overview, TargetOverview, state_of
from collcheck.render.text import counted, printable, repro_command, show_breach, show_result
from collcheck.results.axes import in_order
from collcheck.results.model import Report, Result
from collcheck.results.tallies import Tally
from collcheck.spec.behaviours import BEHAVIOURS
from collcheck.spec.rules import RULES


def html(overview: Overview) -> str:
    return html_page(
        "report.html",
        scripts=["page.js", "copy.js", "cells.js"],
        overview=overview,
        report=overview.report,
        cells=script_json(_cells(overview)),
        behaviours=_behaviours(overview.report),
        run_facts=_run_facts(overview.report),
        target_facts=_target_facts,
        panels={target.name: panels(target.results) for target in overview.targets},
        in_order=in_order,
        measurements=measurements,
        link=_link,
        counted=counted,
        show_breach=show_breach,
        repro_command=repro_command,
        LEGEND=LEGEND,
        RULES=RULES,
        BEHAVIOURS=BEHAVIOURS,
    )


def _link(**filters: object) -> str:
    """To the list of cells. cells.js reads these names."""
    return "#" + urlencode({k: printable(str(v)) for k, v in filters.items() if v}, safe="/=")


def _cells(overview: Overview) -> dict[str, Any]:
    """A short row for each cell. Its words and its text are places in one table of strings."""
    strings: dict[str, int] = {}

    def number(text: str | None) -> int:
        return strings.setdefault(text or "", len(strings))

    groups: dict[tuple[str, str], list[int]] = {}
    titles: dict[str, dict[str, str]] = {}  # by group and target
    for target in overview.targets:
        for place, finding in enumerate(target.findings, start=1):
            titles.setdefault(f"finding-{place}", {})[printable(target.name)] = finding.headline
            for cell in finding.cells:
                groups.setdefault((target.name, cell), []).append(number(f"finding-{place}"))
    for place, contrast in enumerate(overview.contrasts, start=1):
        for key in ((name, cell) for name in contrast.outcomes for cell in contrast.cells):
            groups.setdefault(key, []).append(number(f"difference-{place}"))
    rows = [
        [
            printable(result.id),
            number(result.target),
            number(state_of(result)),
            number(result.outcome),
            [[*map(number, place)] for place in _places(result)],
            number(", ".join(f"{count} {outcome}" for outcome, count in result.counts.items())),
            number(show_result(result, overview.settings)),
            groups.get((result.target, result.id), []),
        ]
        for result in overview.report.results
    ]
    return {
        "states": STATES,
        "strings": list(map(printable, strings)),
        "rows": rows,
        "titles": titles,
    }


def _places(result: Result) -> Iterator[tuple[str | None, ...]]:
    """Each collective, dtype and op that the cell is in, with the state and counts of its cases."""
    places = tallies_by_place(result)
    for place, tallies in places.items():
        if len(places) > 1 and tallies and result.tallies is not None:
            yield *place, _state(tallies), outcome_counts(tallies)
        else:
            yield place
    if has_unplaced_failures(result):
        yield tuple(value or "*" for value in (result.collective, result.dtype, result.op))


def _state(tallies: list[Tally]) -> str:
    states = ("known" if each.known else each.outcome for each in tallies)
    return max(states, key=STATES.index)


def _behaviours(report: Report) -> dict[str, dict[str, dict[str, list[str]]]]:
    """By behaviour, target and choice: the dtypes for which it was made."""
    table: dict[str, dict[str, dict[str, list[str]]]] = {}
    for target, behaviours in report.behaviours.items():
        for key, choice in behaviours.items():
            name, _, detail = key.partition("/")
            made = table.setdefault(name, {}).setdefault(target, {}).setdefault(choice, [])
            made += [detail] if detail else []
    return table


def _run_facts(report: Report) -> dict[str, str]:
    run, settings = report.run, report.run.settings
    waivers = "in force" if settings.known_defects else "ignored (--no-known-defects)"
    return {
        "collcheck": run.collcheck,
        "suite digest": run.suite,
        "command": shlex.join(run.command),
        "tier": settings.tier,
        "seed": str(settings.seed),
        "started": run.started,
        "resumed": ", ".join(run.resumed),
        "finished": run.finished or "never",
        "case timeout": f"{settings.case_timeout:g} s",
        "known defects": waivers,
        "system": run.system,
        "libraries": _fact(run.libraries),
        "variables": "\n".join(f"{name}={value}" for name, value in run.variables.items()),
    }


def _target_facts(target: TargetOverview) -> Iterator[tuple[str, str]]:
    yield "description", target.target.description
    for key, value in target.environment.items():
        yield key, _fact(value)
    yield "variables", "\n".join(f"{name}={value}" for name, value in target.target.env.items())


def _fact(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_fact(each)}" for key, each in value.items())
    if isinstance(value, list):
        return "\n".join(f"{place}: {_fact(each)}" for place, each in enumerate(value))
    return str(value)
