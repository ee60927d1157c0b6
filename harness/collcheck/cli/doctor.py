"""`collcheck doctor`: which targets can run here, and what the others lack."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from collcheck.cli._options import run_options
from collcheck.common.text import UsageError
from collcheck.engine.combinations import Lists, combinations, read_env_options
from collcheck.ranks.readiness import Readiness, readiness_of
from collcheck.render.text import printable
from collcheck.targets.load import load_target
from collcheck.targets.registry import target_names

_NOT_SHOWN = ("backend", "device", "host", "torch_commit", "caveat")


@click.command("doctor")
@click.argument("listed", metavar="[NAME|FILE]...", nargs=-1)
@click.option(
    "--target", multiple=True, metavar="NAME|FILE", help="Try only this target. Can be repeated."
)
@run_options("env")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    listed: tuple[str, ...], target: tuple[str, ...], env: tuple[str, ...], as_json: bool
) -> int:
    """Show which targets can run on this machine.

    For each target, it starts one rank. If that fails, it shows the reason and the traceback.

    The exit status is 2 if a target that you named is not ready, or if no target is ready.
    """
    named = [*listed, *target]
    findings = []
    for found in _examined(named, read_env_options(env)):
        findings.append(found)
        if not as_json:
            click.echo(printable("\n".join(_lines(found))))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(findings)))
    return 0 if (all if named else any)(found.ready for found in findings) else 2


def _examined(named: list[str], env: Lists) -> Iterator[Readiness]:
    targets = [
        each for name in dict.fromkeys(named) for each in combinations(load_target(name), env)
    ]
    for name in [] if named else sorted(target_names(), key=lambda name: name != "gloo"):
        try:
            targets += combinations(load_target(name), env)
        except UsageError as error:
            yield Readiness(name, problem=str(error))
    for target in targets:
        with tempfile.TemporaryDirectory(prefix="collcheck-doctor-") as logs:
            yield readiness_of(target, Path(logs))


def _lines(found: Readiness) -> Iterator[str]:
    about = "; ".join(filter(None, [found.description, found.caveat]))
    state = "ready" if found.ready else "unavailable"
    yield f"{found.target}: {state}" + (f" ({about})" if about else "")
    versions = (f"{key} {text}" for key, text in found.environment.items() if key not in _NOT_SHOWN)
    busy = f", {found.busy} of them in use by other runs" if found.busy else ""
    rows = {
        "devices": f"{found.devices}{busy}" if found.devices else "",
        "methods": ", ".join(found.methods or ()),
        "versions": ", ".join(versions),
        "why": found.problem,
        "to do": found.remedy,
    }
    yield from (f"  {label:9} {text}" for label, text in rows.items() if text)
    yield from (f"    {line}".rstrip() for line in found.traceback.splitlines())
