"""`collcheck run`: pytest on the shipped suites, cut off from the surrounding project."""

import os
from typing import Any

import click

from collcheck.cli._options import run_options
from collcheck.plugin.catalogue import suites_folder
from collcheck.plugin.options import OPTIONS
from collcheck.spec.words import UsageError


@click.command("run")
@run_options()
@click.option("-n", "workers", default="auto", metavar="N|auto", help="Worlds side by side.")
@click.option("-x", "--exitfirst", is_flag=True, help="Stop at the first new failure.")
@click.option("-v", "--verbose", is_flag=True, help="Show every cell and every failure.")
def command(workers: str, exitfirst: bool, verbose: bool, **given: Any) -> int:
    """Qualify a target."""
    import pytest

    if workers != "auto" and not workers.isdecimal():
        raise UsageError(f"-n: {workers!r} is neither a whole number nor 'auto'")
    suites = suites_folder()
    arguments = [str(suites), f"--rootdir={suites}", "-c", os.devnull, "--noconftest"]
    for plugin in ("xdist.plugin", "collcheck.plugin", "no:cacheprovider", "no:logging"):
        arguments += ["-p", plugin]
    arguments += ["--assert=plain", "-n", workers, *["-x"] * exitfirst, *["-v"] * verbose]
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
