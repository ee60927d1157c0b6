"""`collcheck repro`: a short script that shows one cell's failure."""

import os
import re
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from collcheck.cli._options import run_options
from collcheck.common.text import UsageError, choose
from collcheck.engine.runner import Runner
from collcheck.engine.target_selection import likely_first_target
from collcheck.ranks import head_start
from collcheck.ranks.launcher import UnavailableError
from collcheck.render.text import printable
from collcheck.repro.reproduce import NotFailingError, Reproduction
from collcheck.repro.search import find_cell
from collcheck.results.texts import secrets_of
from collcheck.spec.rules import RULES

_SUBJECTS = ("object_gather", "ddp_wrapper", "topology")
_SIGNATURE = b"# Written by `collcheck repro`."


@click.command("repro")
@click.argument("name", metavar="CELL")
@run_options("target", "env", "ranks", "tier", "seed", "case_timeout", "explore", *_SUBJECTS)
@click.option("--rule", metavar="RULE", help="Which broken rule to show. Default: the worst.")
@click.option("--defect", metavar="ID", help="Which known defect to show, if the cell has several.")
@click.option("--out", metavar="FILE", help="The script. Default: repro_CELL.py.")
def command(name: str, rule: str | None, defect: str | None, out: str | None, **given: Any) -> int:
    """Shrink a cell's failure to a script. Exits with 1 if the cell does not fail."""
    rule = rule and choose(rule, list(RULES), "rule", "--rule")
    early_server = head_start.offering(likely_first_target(given["target"], given["env"]))
    click.get_current_context().with_resource(early_server)
    settings, cell, check = find_cell(name, given)
    file = Path(out or f"repro_{re.sub(r'[^A-Za-z0-9]+', '_', cell.id)}.py").expanduser()
    _check_writable(file)
    secrets = secrets_of(settings)
    options = [f"--{key.replace('_', '-')}={given[key]}" for key in _SUBJECTS if given[key]]
    with (
        tempfile.TemporaryDirectory(prefix="collcheck-repro-") as logs,
        closing(Runner(settings, Path(logs), reruns=False)) as runner,
    ):
        try:
            reproduction = Reproduction(runner, cell, lambda news: _tell(secrets.withhold(news)))
            script = reproduction.script(
                check, rule, options + (["--explore"] if settings.explore else []), defect
            )
        except NotFailingError as error:
            _tell(secrets.withhold(str(error)))
            return 1
        except (UnavailableError, UsageError) as error:
            raise UsageError(secrets.withhold(str(error))) from None
    script = re.sub(r"(?m)^#.*", lambda comment: secrets.withhold(comment[0]), script)
    click.echo(script, nl=False)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(script, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"--out: {file}: {error.strerror}") from None
    _tell(f"wrote {file}")
    return 0


def _check_writable(file: Path) -> None:
    """Before the work is done. Only an earlier script is replaced."""
    try:
        if file.is_dir():
            raise UsageError(f"--out: {file} is a folder; name a file")
        if file.is_file() and file.stat().st_size:
            with file.open("rb") as existing:
                if existing.read(len(_SIGNATURE)) != _SIGNATURE:
                    raise UsageError(f"--out: {file} exists, and collcheck did not write it")
        folder = next(parent for parent in file.absolute().parents if parent.exists())
    except OSError as error:
        raise UsageError(f"--out: {file}: {error.strerror}") from None
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"--out: cannot write into {folder}")


def _tell(news: str) -> None:
    click.echo(f"collcheck: {printable(news)}", err=True)
