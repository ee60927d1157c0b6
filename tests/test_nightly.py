"""The nightly command compares with the last good run, and the workflow runs tox's matrix."""

import configparser
import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from stored_runs import CELLS, TARGET

ROOT = Path(__file__).parent.parent
WORKFLOW = ROOT / ".github/workflows/nightly.yml"


def test_lost_support_fails_the_night_and_the_last_good_run_stays(tmp_path):
    (tmp_path / "mine.toml").write_text(TARGET)
    script = [sys.executable, ROOT / "scripts/nightly.py", "here", "--out=night"]

    def night(faults):
        env = os.environ | {"FAULTS": faults, "GITHUB_STEP_SUMMARY": "page.md"}
        arguments = [*script, "--", "--target=mine.toml", *CELLS]
        return subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True)

    first = night("")
    assert first.returncode == 0, first.stdout + first.stderr
    (last_good,) = tmp_path.glob("night/last-good/*.toml")
    kept = last_good.read_text()
    second = night("refuses:int64")
    assert second.returncode == 1
    assert "here: worse than its last good run" in second.stdout
    assert "Support lost: 2" in (tmp_path / "page.md").read_text()
    assert last_good.read_text() == kept
    assert len(list(tmp_path.glob("night/runs/*/grid.html"))) == 2


def test_the_workflow_runs_the_matrix_of_tox():
    tox = configparser.ConfigParser()
    tox.read(ROOT / "tox.ini", encoding="utf-8")
    labelled = {
        "".join(parts)
        for name in tox["tox"]["labels"].partition("=")[2].strip().split(", ")
        for parts in itertools.product(*(part.split(",") for part in re.split("[{}]", name)))
    }
    members = yaml.safe_load(WORKFLOW.read_text())["jobs"]["matrix"]["strategy"]["matrix"][
        "include"
    ]
    assert {each["member"] for each in members} == labelled
    for each in members:
        assert each["member"].startswith(f"py{each['python'].replace('.', '')}-")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", WORKFLOW], check=True)


@pytest.mark.parametrize(
    ("setup", "printed"),
    [("./vendor.sh", "set by the vendor"), ("missing.sh", "cannot read missing.sh")],
)
def test_the_hardware_job_sources_the_vendors_script(tmp_path, setup, printed):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["hardware"]["steps"]
    (script,) = (step["run"] for step in steps if "nightly.py" in step.get("run", ""))
    (tmp_path / "vendor.sh").write_text("false\nexport VENDOR='set by the vendor'\n")
    (tmp_path / "python").write_text('#!/bin/sh\necho "$VENDOR"\n')
    (tmp_path / "python").chmod(0o755)
    env = os.environ | {"SETUP": setup, "PYTHON": "./python"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True)
    assert printed in done.stdout.decode()
