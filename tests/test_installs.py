"""The two front doors: pytest in a checkout, and the command from a wheel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
KNOWN = "reductions/all_reduce/bool/SUM/ranks=2"
CELLS = ["--ranks=2", "--select=examples", "--select=world", f"--select={KNOWN}"]


def python(*arguments, cwd, env=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True
    )


def outcomes(folder):
    report = json.loads((folder / "report.json").read_text())
    assert report["verdict"] == "pass_with_known_defects"
    return {result["id"]: (result["outcome"], result["known"]) for result in report["results"]}


@pytest.fixture(scope="module")
def from_checkout(tmp_path_factory):
    out = tmp_path_factory.mktemp("elsewhere")
    done = python("-m", "pytest", "-n", "2", "--out", out, *CELLS, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return outcomes(out)


@pytest.fixture(scope="module")
def wheel_env(tmp_path_factory):
    """The wheel, installed where it comes before the checkout."""
    site = tmp_path_factory.mktemp("site")
    flags = ["--no-deps", "--no-build-isolation", "--no-index", "--target", site]
    done = python("-m", "pip", "install", *flags, ROOT, cwd=site)
    assert done.returncode == 0, done.stderr
    assert (site / "collcheck/suites/test_world.py").is_file()
    return {"PYTHONPATH": str(site)}


def test_results_of_all_workers_are_merged(from_checkout):
    failed = {cell: found for cell, found in from_checkout.items() if found != ("pass", False)}
    assert failed == {KNOWN: ("wrong", True)}
    assert {"world/teardown/ranks=2", "examples/reduce/MIN/ranks=2"} <= set(from_checkout)


def test_the_wheel_ignores_the_project_around_it(wheel_env, from_checkout, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag\npython_files = x*\n")
    (tmp_path / "conftest.py").write_text("raise SystemExit('the conftest was loaded')")
    (tmp_path / "torch.py").write_text("raise SystemExit('the working folder was on the path')")
    env = wheel_env | {"PYTEST_ADDOPTS": "--another-bad-flag"}
    done = python("-m", "collcheck", "run", *CELLS, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    (folder,) = (tmp_path / "reports/runs").iterdir()
    assert outcomes(folder) == from_checkout


def test_installing_changes_nothing_for_other_pytest_runs(wheel_env, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--seed')"
    )
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_it(): assert 'collcheck.plugin' not in sys.modules"
    )
    done = python("-m", "pytest", "--seed=1", cwd=tmp_path, env=wheel_env)
    assert done.returncode == 0, done.stdout
    assert "--tier" not in python("-m", "pytest", "--help", cwd=tmp_path, env=wheel_env).stdout
