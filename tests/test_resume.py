"""A killed run can be read, and finished by the same target, seed and suite alone."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from stored_runs import CELLS, TARGET, assert_refused, cell

from collcheck.results.store import load_report

OPTIONS = ["--target=mine.toml", "--seed=5", *CELLS]


@pytest.fixture(scope="module")
def killed(module_collcheck):
    """The folder of a run that was killed, and what --resume said while it was still going."""
    folder = module_collcheck.folder
    (folder / "mine.toml").write_text(TARGET)
    arguments = [sys.executable, "-m", "collcheck", "run", *OPTIONS, "--out=out"]
    env = os.environ | {"FAULTS": "stalls:float32"}
    with subprocess.Popen([*arguments, "--case-timeout=200"], cwd=folder, env=env) as run:
        try:
            while not (folder / "stalled").exists():
                assert run.poll() is None
                time.sleep(0.05)
            too_early = module_collcheck.run("--resume")
        finally:
            run.kill()
    with (folder / "out/results.jsonl").open("ab") as journal:
        journal.write(b'{"type":"Checked","result":{"tar')
    return folder, too_early


@pytest.fixture
def out(killed, tmp_path):
    shutil.copytree(killed[0] / "out", tmp_path / "out")
    return tmp_path / "out"


def test_a_live_run_is_left_alone(killed):
    assert_refused(killed[1], "still going")


def test_a_killed_run_is_incomplete(out):
    report = load_report(out)
    outcomes = {result.id: result.outcome for result in report.results}
    assert (report.verdict, report.run.finished) == ("incomplete", None)
    assert (outcomes[cell("int8")], outcomes[cell("float32")]) == ("pass", "not_run")


def test_only_what_is_left_is_run(collcheck, out):
    # These faults would show if finished cells ran again.
    done = collcheck.run("--resume", "-n2", env={"FAULTS": "wrong:int8 wrong:float64"})
    assert done.status == 1, done.output
    assert [id for id, r in done.results.items() if r["outcome"] != "pass"] == [cell("float64")]
    assert (done.report["run"]["settings"]["seed"], len(done.report["run"]["resumed"])) == (5, 1)
    assert load_report(out / "results.jsonl") == load_report(out)
    again = collcheck.run("--resume", "-n0")
    assert (again.status, again.results) == (1, done.results)


def test_another_seed_is_refused(collcheck, out):
    before = (out / "results.jsonl").read_bytes()
    assert_refused(collcheck.run("--resume", "--seed=6"), "--seed differs", "has 5")
    assert (out / "results.jsonl").read_bytes() == before


def test_another_target_is_refused(collcheck, out):
    (collcheck.folder / "mine.toml").write_text(TARGET + "[env]\nFAST = 1\n")
    assert_refused(collcheck.run("--resume", *OPTIONS), "the target differs", "env")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"suite":"', b'"suite":"0', "the suite differs"),
        (b'"libraries":{"torch":"', b'"libraries":{"torch":"1', "torch differs"),
        (b'"torch_commit":"', b'"torch_commit":"0', "torch_commit differs"),
    ],
)
def test_other_software_is_refused(collcheck, out, old, new, words):
    journal = out / "results.jsonl"
    journal.write_bytes(journal.read_bytes().replace(old, new, 1))
    done = collcheck.run("--resume", "-n0")
    assert done.status == 2
    assert words in done.output
    assert load_report(out).verdict == "incomplete"
