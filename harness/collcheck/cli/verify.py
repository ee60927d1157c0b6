"""`collcheck verify`: check a run that someone else submitted."""

from pathlib import Path

import click

from collcheck.audit.verification import CANNOT_PROVE, caveats, core_warnings, verify
from collcheck.cli._files import PATH, is_terminal
from collcheck.cli._options import run_options
from collcheck.engine.options import required_capabilities
from collcheck.render.capability_table import capability_lines
from collcheck.render.overview import Overview
from collcheck.render.text import printable
from collcheck.results.store import load_report, locate

_FAULTS_SHOWN = 5


@click.command("verify")
@click.argument("run", metavar="DIR", type=PATH)
@run_options("require")
def command(run: Path, require: tuple[str, ...]) -> int:
    """Check that a stored run is complete and unchanged.

    The exit status is 1 if cells are missing, a file was changed, or a required capability does
    not work. Capabilities are required by --require or by the target file.

    Otherwise it is 0, even if the run has failures.
    """
    required = required_capabilities(require)
    report = load_report(run)
    faults = verify(report, locate(run).parent)
    overview = Overview(report)
    lines = [*capability_lines(overview.targets, clips=is_terminal()), ""]
    for claim, found in faults.items():
        lines.append(f"{'FAILED' if found else 'ok':8}{claim}")
        lines += [f"          {fault}" for fault in found[:_FAULTS_SHOWN]]
        if len(found) > _FAULTS_SHOWN:
            lines.append(f"          and {len(found) - _FAULTS_SHOWN} more")
    lines += [f"{'' if each.startswith(' ') else 'note':8}{each}" for each in caveats(overview)]
    is_sound = not any(faults.values())
    subject = f"{', '.join(report.environment)}, tier {report.run.settings.tier}"
    ending = f"Verified: {subject}, verdict {report.verdict}." if is_sound else "Not verified."
    unmet = overview.unmet(required)
    lines += ["", CANNOT_PROVE, "", *core_warnings(overview)]
    lines.append(" ".join([ending, *overview.warnings, *unmet]))
    # A line break in a submitted text must not pass for a line of ours.
    shown = (line if line is CANNOT_PROVE else line.replace("\n", " ") for line in lines)
    click.echo(printable("\n".join(shown)))
    return 0 if is_sound and not unmet else 1
