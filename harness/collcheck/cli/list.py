"""`collcheck list`: the ids of the cells that a run would check."""

from typing import Any

import click

from collcheck.cli._files import print_listing
from collcheck.cli._options import run_options
from collcheck.engine.catalogue import check_selection, planned
from collcheck.engine.options import read_settings
from collcheck.engine.schedule import worlds_for
from collcheck.render.text import counted, printable
from collcheck.results.axes import listing

_MORE_WORLDS = """\
These numbers are for one worker. A run starts more worlds after a failure, after a call that only
some ranks refuse, and when the backend aborts its process at a timeout."""


@click.command("list")
@run_options("target", "env", "ranks", "tier", "select", "object_gather", "ddp_wrapper", "topology")
@click.option("--worlds", is_flag=True, help="Show only how many worlds the run would start.")
def command(worlds: bool, **given: Any) -> int:
    """List the cells that a run would check."""
    settings = read_settings(given, must_run=False)
    check_selection(settings)
    plan = planned(settings)
    if not worlds:
        return print_listing(dict.fromkeys(cell.id for _, cell, _ in plan))
    for target, sizes in settings.ranks.items():
        cells = [cell for name, cell, _ in plan if name == target]
        needed = f"{counted(sum(worlds_for(cells)), 'world')} for {counted(len(cells), 'cell')}"
        click.echo(printable(f"{target}: {needed}, on {listing(sizes)} ranks"))
    click.echo(_MORE_WORLDS)
    return 0
