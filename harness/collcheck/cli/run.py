"""`collcheck run`: pytest on the shipped suites, cut off from the surrounding project."""

import os
from functools import partial
from typing import Any

import click

from collcheck.cli._options import run_options
from collcheck.common.text import UsageError
from collcheck.engine.options import OPTIONS
from collcheck.engine.suites import suites_folder
from collcheck.engine.target_selection import likely_first_target
from collcheck.ranks import head_start
from collcheck.ranks.cluster.job import find_job


@click.command("run")
@run_options()
@click.option("-n", "workers", default="auto", metavar="N|auto", help="Worlds side by side.")
@click.option("-x", "--exitfirst", is_flag=True, help="Stop at the first new failure.")
@click.option("-v", "--verbose", is_flag=True, help="Show every cell and every failure.")
@click.option("-s", "live", is_flag=True, help="Show what the ranks print, as they print it.")
def command(workers: str, exitfirst: bool, verbose: bool, live: bool, **given: Any) -> int:
    """Qualify a target, on this host or across a torchrun or srun job."""
    if workers != "auto" and not workers.isdecimal():
        raise UsageError(f"-n: {workers!r} is neither a whole number nor 'auto'")
    switches = {"-x": exitfirst, "-v": verbose, "-s": live or given["debugger"]}
    flags = [flag for flag, is_given in switches.items() if is_given]
    job = find_job(os.environ)
    if job is None:
        # Workers start their own fork servers, and a few selected cells get no workers.
        runs_here = workers == "0" or (workers == "auto" and given["select"])
        target = likely_first_target(given["target"], given["env"]) if runs_here else None
        with head_start.offering(target):
            return _run_pytest(["-n", workers, *flags], given)
    if workers != "auto" and int(workers) > 1:
        raise UsageError(f"-n: under {job.launcher}, one world runs at a time")
    from collcheck.ranks.cluster.roles import take_part

    if given["ranks"] is None and not given["resume"]:
        given["ranks"] = str(job.size)
    return take_part(job, partial(_run_pytest, ["-n", "0", *flags], given), _warn)


def _warn(message: str) -> None:
    click.echo(f"collcheck: {message}", err=True)


def _run_pytest(flags: list[str], given: dict[str, Any]) -> int:
    import pytest

    suites = suites_folder()
    arguments = [str(suites), f"--rootdir={suites}", "-c", os.devnull, "--noconftest"]
    for plugin in ("xdist.plugin", "collcheck.plugin", "no:cacheprovider", "no:logging"):
        arguments += ["-p", plugin]
    arguments += ["-p", "collcheck.plugin.standalone", "-p", "collcheck.plugin.shares"]
    arguments += ["-p", "no:unraisableexception"]  # it collects garbage again and again at the end
    arguments += ["-p", "no:tmpdir"]  # xdist would have it leave a folder for each worker
    arguments += ["--assert=plain", *flags]
    for option in OPTIONS:
        value = given[option.name]
        if option.kind == "switch":
            arguments += [option.flag] * value
        elif value is not None:
            values = value if option.kind == "repeated" else [value]
            arguments += [f"{option.flag}={each}" for each in values]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    return min(int(pytest.main(arguments)), 2)
