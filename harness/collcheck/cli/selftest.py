"""`collcheck selftest`: does the suite catch faults, explain them, and leave legal backends be?"""

import fnmatch
from collections.abc import Sequence
from typing import Any

import click

from collcheck.cli._files import print_listing
from collcheck.cli._options import run_options
from collcheck.common.text import UsageError, choose, suggestion
from collcheck.engine.catalogue import check_selection
from collcheck.engine.options import read_settings
from collcheck.selftest import score
from collcheck.selftest.faults import FAULTS, QUICK_FAULTS
from collcheck.selftest.mutations import Fault
from collcheck.selftest.runner import open_selftest_runner, reference_settings
from collcheck.selftest.search import Control, Coverage, FaultSearch, control, find_fault
from collcheck.selftest.variants import PROFILES
from collcheck.spec.tiers import TIERS

_TIER = "smoke|standard|full"
_QUICK_STEP = 23  # a prime, so that the sample does not fall in step with an axis


@click.command("selftest")
@click.option("--quick", is_flag=True, help="Try one fault of each kind, and fewer cells.")
@click.option(
    "--only", multiple=True, metavar="GLOB", help="Try only the faults and profiles that match."
)
@click.option(
    "--tier",
    default="standard",
    metavar=_TIER,
    help="Look for each fault up to this tier. Default: standard.",
)
@click.option(
    "--alarm-tier",
    default="smoke",
    metavar=_TIER,
    help="Look for false alarms in this tier. Default: smoke.",
)
@click.option("--exhaustive", is_flag=True, help="Run a whole tier before the next one.")
@click.option("--list", "lists", is_flag=True, help="Only list the faults and the variants.")
@run_options("select", "seed")
def command(
    quick: bool,
    exhaustive: bool,
    only: Sequence[str],
    tier: str,
    alarm_tier: str,
    lists: bool,
    **given: Any,
) -> int:
    """Check that collcheck finds known faults.

    It adds faults to a correct backend, one at a time. Each must be found. It also runs profiles:
    sets of unusual but legal variants, which must not fail.

    The exit status is 1 if a result is below its goal.
    """
    tier = choose(tier, list(TIERS), "tier", "--tier")
    alarm_tier = choose(alarm_tier, list(TIERS), "tier", "--alarm-tier")
    seed = read_settings({**given, "target": ["gloo"]}).seed
    scope = Coverage(tier, seed, tuple(given["select"]), likely_first=not exhaustive)
    check_selection(reference_settings(tier, scope.seed, scope.select))
    names = _named(only)
    faults = [f for f in (QUICK_FAULTS if quick and not only else FAULTS) if f.name in names]
    profiles = [name for name in PROFILES if name in names]
    if lists:
        return print_listing(_listing(faults, profiles))
    figures = []
    if faults:
        figures += score.search_figures(_hunts(faults, scope), tier, is_sample=not only)
    if profiles:
        step = _QUICK_STEP if quick else 1
        figures.append(score.control_figure(_controls(profiles, alarm_tier, scope, step)))
    if not profiles and all(fault.first_tier == "full" != tier for fault in faults):
        raise UsageError("--only: nothing was checked; these faults need --tier full")
    click.echo("\n".join(map(str, figures)))
    return 0 if all(figure.is_met for figure in figures) else 1


def _named(globs: Sequence[str]) -> set[str]:
    known = [*(fault.name for fault in FAULTS), *PROFILES]
    names: set[str] = set()
    for glob in globs or ["*"]:
        if not (found := fnmatch.filter(known, glob.strip().casefold())):
            raise UsageError(
                f"--only: {glob!r} matches no fault or profile; {suggestion(glob, known)}"
            )
        names.update(found)
    return names


def _listing(faults: Sequence[Fault], profiles: Sequence[str]) -> list[str]:
    rows = [(fault.name, f"kind {fault.kind}", fault.summary) for fault in faults]
    rows += [(v.name, f"profile {name}", v.summary) for name in profiles for v in PROFILES[name]]
    name_width, group_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    return [f"{name:{name_width}}  {group:{group_width}}  {text}" for name, group, text in rows]


def _hunts(faults: Sequence[Fault], scope: Coverage) -> list[FaultSearch]:
    searches = []
    with open_selftest_runner() as selftest_runner:
        click.echo(score.HEADING)
        for fault in faults:
            searches.append(find_fault(selftest_runner, fault, scope))
            click.echo(score.show_search(searches[-1]))
    click.echo()
    return searches


def _controls(profiles: Sequence[str], tier: str, scope: Coverage, step: int) -> list[Control]:
    controls = []
    for name in profiles:
        controls.append(control(name, PROFILES[name], tier, scope, step))
        click.echo(score.show_control(controls[-1]))
    click.echo()
    return controls
