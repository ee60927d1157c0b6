"""`collcheck report`: render a stored run again."""

import os
from pathlib import Path

import click

from collcheck.cli._files import is_terminal
from collcheck.common.text import UsageError
from collcheck.render.files import write_renderings, write_report
from collcheck.render.terminal import summary
from collcheck.results.folder import REPORT, check_idle
from collcheck.results.journal import JOURNAL
from collcheck.results.store import load_report, locate


@click.command("report")
@click.argument("run", metavar="DIR")
@click.option("--out", metavar="DIR", help="Write to this folder. Default: the run's folder.")
def command(run: str, out: str | None) -> int:
    """Write the HTML, JUnit and Markdown of a run again.

    DIR is the folder of a run, its report.json or its results.jsonl. The results do not change.
    """
    source = locate(Path(os.path.expanduser(run)))
    report = load_report(source)
    folder = Path(os.path.expanduser(out)) if out else source.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_in_place = folder.samefile(source.parent)
        if not is_in_place and any((folder / name).exists() for name in (REPORT, JOURNAL)):
            raise UsageError(f"--out: {folder} holds another run")
        write = write_report if is_in_place and _was_killed(source) else write_renderings
        write(report, folder)
    except OSError as error:
        raise UsageError(
            f"cannot write to {folder}: {error.strerror}; choose another folder with --out"
        ) from None
    click.echo(summary(report, folder, clips=is_terminal()))
    return 0


def _was_killed(source: Path) -> bool:
    """A run that is still going gets no report.json, which would hide its later results."""
    try:
        check_idle(source.parent)
    except UsageError:
        return False
    return source.name == JOURNAL and not (source.parent / REPORT).exists()
