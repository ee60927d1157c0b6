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
@click.option("--html", metavar="FILE", type=PATH, help="Also write an HTML table of the runs.")
@click.option(
    "--all", "shows_all", is_flag=True, help="Print all changes, not only the first ones."
)
@click.option("--common-cells", is_flag=True, help="Compare only the cells that both runs ran.")
@click.option(
    "--select",
    "patterns",
    metavar="PATTERN",
    multiple=True,
    help="Compare only the cells that match, as in `run --select`. Can be repeated.",
)
@click.option("--grid-only", is_flag=True, help="Only write the --html table. Do not compare.")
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

    A and B can each be the folder of a run, a report.json or a snapshot.

    The exit status is 1 if a cell got worse, became unsupported or did not run. It is also 1 if a
    capability stopped working and both runs had the same cases.
    """
    if grid_only and (markdown or not html):
        raise UsageError("--grid-only needs --html FILE, and cannot be used with --markdown")
    if len(paths) < 2 and not grid_only:
        raise UsageError("diff: give at least two runs, with the oldest first")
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
