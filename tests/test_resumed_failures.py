"""A failure that was seen stays, however the run ends and however often it is resumed."""

import json
import signal

import pytest
from stored_runs import command
from unruly import TARGET, assert_nothing_left, processes_of, start, wait_for

from collcheck.results.attempts import merged
from collcheck.results.model import Result
from collcheck.results.store import load_report
from collcheck.spec.outcomes import Breach

OPTIONS = ["--target=mine.toml", "--ranks=2", "--case-timeout=200", "--out=out"]
CELL = "--select=reductions/all_reduce/float32/SUM"


def stopped_after_a_corruption(folder, number, *options, sign='"Checked"'):
    (folder / "mine.toml").write_text(TARGET)
    run = start(folder, "run", *OPTIONS, *options, env={"MANNER": "corrupts_then_stalls"})
    journal = folder / "out/results.jsonl"
    wait_for(lambda: (folder / "stalled").exists() and sign in journal.read_text(), run)
    run.send_signal(number)
    run.communicate()
    wait_for(lambda: not processes_of(folder))


def resumed(folder, *options):
    run = start(folder, "run", "--resume", "--out=out", "-n0", *options)
    output = run.communicate()
    assert run.returncode == 1, output
    assert "ok      the verdict follows" in command("verify", folder / "out").stdout
    (result,) = json.loads((folder / "out/report.json").read_text())["results"]
    return result


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGTERM, 0), (signal.SIGKILL, 2)])
@pytest.mark.slow
def test_a_soak_keeps_its_corruption(tmp_path, number, workers):
    stopped_after_a_corruption(tmp_path, number, "--soak=1s", f"-n{workers}", sign="flipped_bits")
    (before,) = load_report(tmp_path / "out").results
    after = resumed(tmp_path)
    assert (after["outcome"], after["cut_short"]) == ("wrong", False)
    assert [each["rank"] for each in after["soak"]["corruptions"]] == [1]
    assert after["soak"]["calls"] > before.soak.calls + 500
    assert resumed(tmp_path) == after


def test_a_soak_judges_the_calls_under_way_before_it_stops(collcheck):
    (collcheck.folder / "mine.toml").write_text(TARGET)
    done = collcheck("run", *OPTIONS, "--soak=1h", env={"MANNER": "corrupts_then_ends_the_run"})
    assert (done.status, done.report["run"]["stopped"]) == (2, "ended by SIGTERM")
    assert done.results["soak/ranks=2"]["soak"]["corrupted_pieces"] == 1


def test_a_killed_cell_keeps_its_failure_and_its_logs_are_redacted(tmp_path):
    stopped_after_a_corruption(tmp_path, signal.SIGKILL, CELL, "--redact", "-n0")
    assert str(tmp_path) in next((tmp_path / "tmp").rglob("rank1.log")).read_text()
    after = resumed(tmp_path, "--target=mine.toml")
    assert (after["outcome"], after["breaches"][0]["recurrence"]) == ("wrong", "intermittent")
    assert "working in <path>\n" in next((tmp_path / "out").rglob("rank1.log")).read_text()
    assert_nothing_left(tmp_path)


def test_overwriting_a_killed_run_removes_its_unredacted_logs(tmp_path):
    stopped_after_a_corruption(tmp_path, signal.SIGKILL, CELL, "--redact", "-n0")
    run = start(tmp_path, "run", "--ranks=1", CELL, "--out=out", "--overwrite")
    output = run.communicate()
    assert run.returncode == 0, output
    assert_nothing_left(tmp_path)


def attempt(*breaches, passed=0, cut_short=True):
    counts = {breach.outcome: breach.count for breach in breaches}
    counts |= {"pass": passed} if passed else {}
    axes = dict.fromkeys(("collective", "dtype", "op", "layout"))
    result = Result(target="t", id="c", suite="s", ranks=2, **axes, calls=sum(counts.values()))
    result.counts = counts | ({"not_run": 1} if cut_short else {})
    result.breaches, result.cut_short = list(breaches), cut_short
    result.outcome = result.outcome_of_cases
    return result


WRONG = Breach("wrong", "reduce.value", "a wrong sum")
TEARDOWN = Breach("crash", "world.teardown", "at teardown")
LISTED = Breach("hang", "call.returns", "no answer", known="it is listed")


@pytest.mark.parametrize("earlier", [attempt(passed=2), attempt(WRONG)])
def test_an_attempt_that_found_nothing_more_is_replaced(earlier):
    later = attempt(WRONG, passed=3, cut_short=False)
    assert merged(earlier, later) == later


def test_failures_outlast_two_further_attempts():
    twice = merged(attempt(WRONG, passed=1), attempt(TEARDOWN))
    assert twice.cut_short
    result = merged(twice, attempt(passed=4, cut_short=False))
    assert (result.outcome, result.rule, result.cut_short) == ("crash", "world.teardown", False)
    assert (result.counts, result.calls) == ({"wrong": 1, "crash": 1, "pass": 5}, 7)


def test_a_known_defect_does_not_cover_an_earlier_new_failure():
    assert merged(attempt(LISTED), attempt(passed=1, cut_short=False)).known
    assert merged(attempt(WRONG), attempt(LISTED, cut_short=False)).is_new_failure
