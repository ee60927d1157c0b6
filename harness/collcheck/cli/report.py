"""`collcheck report`: render a stored run again."""

from pathlib import Path

import click

from collcheck.render.files import write_renderings
from collcheck.render.terminal import summary
from collcheck.results.store import load_report, locate
from collcheck.spec.words import UsageError


@click.command("report")
@click.argument("run", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), help="Write here instead.")
def command(run: Path, out: Path | None) -> int:
    """Write a stored run's HTML, JUnit and Markdown again.

    DIR is a run's folder, its report.json or its results.jsonl. The results are not changed.
    """
    run = run.expanduser()
    report = load_report(run)
    folder = out.expanduser() if out else locate(run).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_renderings(report, folder)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}; see --out") from None
    click.echo(summary(report, folder))
    return 0
