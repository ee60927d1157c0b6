"""The script for a first GPU shares out its time, and goes on when a target does not work."""

import importlib.util
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from collcheck.cli._commands import commands

SCRIPT = Path(__file__).parent.parent / "scripts/first_gpu_run.py"


@pytest.fixture
def script():
    spec = importlib.util.spec_from_file_location("first_gpu_run", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def commands_run(script, monkeypatch, tmp_path, broken=""):
    made = {}

    def run(command, folder, seconds):
        made[folder.name] = (command, seconds)
        is_broken = f"--target={broken}" in command
        return script.Ending(2, Counter()) if is_broken else script.Ending(0, Counter({"pass": 1}))

    monkeypatch.setattr(script, "run", run)
    script.run_stages(script.STAGES, tmp_path, 570, {})
    return made


def test_time_that_is_not_used_goes_to_later_stages(script, monkeypatch, tmp_path):
    made = commands_run(script, monkeypatch, tmp_path)
    assert list(made)[:5] == ["shared", "one-rank", "gloo-cuda", "batch-norm", "graphs"]
    assert made["shared"][1] < 120
    assert 550 < made["rest"][1] <= 560


def test_other_targets_step_in_if_ranks_cannot_share_the_gpu(script, monkeypatch, tmp_path):
    made = commands_run(script, monkeypatch, tmp_path, broken="nccl-shared")
    assert "--target=gloo-cuda" in made["batch-norm"][0]
    assert {"--target=nccl", "--ranks=1"} <= set(made["graphs"][0])
    assert "defects" not in made


def test_a_stage_is_stopped_at_its_time_even_if_it_ignores_the_signal(script, tmp_path):
    script.SECONDS_TO_STOP, start = 0.2, time.monotonic()
    stubborn = ["sh", "-c", "trap '' TERM; exec sleep 60"]
    assert str(script.run(stubborn, tmp_path / "stage", 0.2)) == "out of time (no results)"
    assert time.monotonic() - start < 10


def test_every_stage_selects_cells(script):
    for stage in script.STAGES:
        for _, ranks in filter(None, [(stage.target, stage.ranks), stage.fallback]):
            options = script.command_of(stage, "gloo", ranks)[4:-3]
            listed = CliRunner().invoke(commands, ["list", *options])
            assert (listed.exit_code, bool(listed.output)) == (0, True), stage.name


def test_a_run_on_the_cpu(tmp_path):
    uses = ["--use=gloo-cuda=gloo", "--use=nccl-shared=missing.toml"]
    command = [sys.executable, SCRIPT, "shared", "batch-norm", "--out=out", *uses]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "shared (nccl-shared, ranks=2): could not run" in done.stdout
    assert "batch-norm (gloo-cuda, ranks=2): 1 unsupported" in done.stdout
    assert (tmp_path / "out/batch-norm/report.json").exists()
    assert done.returncode == 2  # nothing passed
