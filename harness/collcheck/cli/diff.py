"""`collcheck diff`: what changed between runs."""

from pathlib import Path

import click

from collcheck.cli._files import PATH, write_text
from collcheck.common.text import UsageError
from collcheck.render.diff import diff_markdown, diff_text
from collcheck.render.diff_grid import grid
from collcheck.results.diff import compare, load_runs, selected, shared
from collcheck.results.store import locate


@click.command("diff")
@click.argument("paths", metavar="A B...", nargs=-1, required=True, type=PATH)
@click.option("--markdown", metavar="FILE", type=PATH, help="Also write the changes as Markdown.")
@click.option("--html", metavar="FILE", type=PATH, help="Also write a grid of the runs.")
@click.option("--all", "shows_all", is_flag=True, help="Print every change, however many.")
@click.option("--common-cells", is_flag=True, help="Compare only the cells that both runs ran.")
@click.option(
    "--select",
    "patterns",
    metavar="PATTERN",
    multiple=True,
    help="Compare only these cells: a whole id, or a pattern as for `run`. May repeat.",
)
@click.option("--grid-only", is_flag=True, help="Write --html, and compare nothing.")
def command(
    paths: tuple[Path, ...],
    markdown: Path | None,
    html: Path | None,
    shows_all: bool,
    common_cells: bool,
    patterns: tuple[str, ...],
    grid_only: bool,
) -> int:
    """Compare later runs with the first.

    Each is a run's folder, its report.json or a snapshot. The exit status is 1 if a cell has
    regressed, lost its support or is no longer run, or if the same cases show a capability lost.
    """
    if grid_only and (markdown or not html):
        raise UsageError("--grid-only goes with --html FILE, and not with --markdown")
    if len(paths) < 2 and not grid_only:
        raise UsageError("diff: name two runs or more, the earlier one first")
    outputs = [path for path in (markdown, html) if path]
    if {path.resolve() for path in outputs} & {locate(path).resolve() for path in paths}:
        raise UsageError("diff: --markdown or --html would overwrite one of the runs")
    runs = load_runs(paths)
    if patterns:
        runs = selected(runs, patterns)
    comparisons = [] if grid_only else compare(runs, common_cells)
    if common_cells:
        runs = shared(runs)
    if markdown:
        write_text(markdown, diff_markdown(comparisons))
    if html:
        write_text(html, grid([column for run in runs for column in run], comparisons))
    if not grid_only and Path("-") not in outputs:
        click.echo(diff_text(comparisons, shows_all))
    return int(any(comparison.is_bad for comparison in comparisons))
