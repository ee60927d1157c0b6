"""The tests drive the real command line, in folders of their own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def output(self):
        return self.stdout + self.stderr

    @cached_property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @cached_property
    def results(self):
        return {result["id"]: result for result in self.report["results"]}


class CommandLine:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args, env=None, out="out", timeout=300):
        """`collcheck ARGS`; `out` is where `.report` looks."""
        done = subprocess.run(
            [sys.executable, "-m", "collcheck", *map(str, args)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        return Finished(done.returncode, done.stdout, done.stderr, self.folder / out)

    def run(self, *args, out="out", **kwargs):
        """`collcheck run ARGS --out out`."""
        return self("run", *args, "--out", out, out=out, **kwargs)


@pytest.fixture
def collcheck(tmp_path):
    return CommandLine(tmp_path)


@pytest.fixture(scope="module")
def module_collcheck(tmp_path_factory):
    """For one run that several tests of a module look at."""
    return CommandLine(tmp_path_factory.mktemp("run"))
