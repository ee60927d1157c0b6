"""`collcheck snapshot`: a run in a form that is small enough to commit and review."""

from pathlib import Path

import click

from collcheck.cli._files import PATH, write_text
from collcheck.common.text import UsageError, read_text
from collcheck.results.snapshot import HEADING, load_snapshots, snapshot_text


@click.command("snapshot")
@click.argument("run", metavar="DIR", type=PATH)
@click.option(
    "--out",
    metavar="FILE.toml",
    type=PATH,
    default="-",
    help="The file to write. Default: standard output.",
)
def command(run: Path, out: Path) -> int:
    """Save the outcomes of a run in a small file.

    You can commit the file, and compare later runs with it by `collcheck diff`.
    """
    if str(out) != "-" and out.suffix.casefold() != ".toml":
        raise UsageError(f"--out: {out} must end in .toml, so that `diff` can read it")
    if out.is_file() and (earlier := read_text(out).strip()) and HEADING not in earlier:
        raise UsageError(f"--out: {out} exists, and is not a snapshot")
    write_text(out, snapshot_text(load_snapshots(run)))
    return 0
