"""Targets that cannot start or end, runs that keep hanging, and signals to the main process."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

TARGET = ("--target", str(Path(__file__).parent / "stand_ins/patched_gloo.toml"), "--ranks=2")
HEALTHY = "--select=reductions/all_reduce/float32/{SUM,MIN,MAX,PRODUCT,AVG}"


def outcomes(run):
    return [result["outcome"] for result in run.report["results"]]


def test_a_target_that_cannot_start_fails_once_with_the_ranks_own_error(collcheck):
    run = collcheck.run(*TARGET, HEALTHY, env={"FAULT": "import_error"})
    assert (run.status, run.report["verdict"]) == (2, "incomplete")
    assert set(outcomes(run)) == {"not_run"}
    assert "libvendor.so: cannot open" in run.output


@pytest.mark.slow
def test_a_rank_that_always_dies_at_start_up_ends_the_run(collcheck):
    run = collcheck.run(*TARGET, HEALTHY, env={"FAULT": "dies_at_start"})
    assert (run.status, outcomes(run)) == (2, ["crash", *["not_run"] * 4])
    assert "at start-up, rank 1 was killed by SIGSEGV" in run.output


def test_one_death_at_start_up_costs_one_cell(collcheck):
    run = collcheck.run(*TARGET, HEALTHY, env={"FAULT": "dies_at_first_start"})
    assert (run.status, outcomes(run)) == (1, ["crash", *["pass"] * 4])
    assert run.report["results"][0]["rule"] == "world.start"


def test_a_death_at_teardown_counts(collcheck):
    run = collcheck.run(*TARGET, HEALTHY, env={"FAULT": "dies_at_exit"})
    last = run.report["results"][-1]
    assert (run.status, last["outcome"], last["rule"]) == (1, "crash", "world.teardown")
    assert "rank 1 was killed by SIGABRT" in last["message"]


def test_hangs_in_a_row_stop_the_run(collcheck):
    run = collcheck.run(*TARGET, HEALTHY, "--case-timeout=0.5", env={"FAULT": "always_hangs"})
    assert (run.status, outcomes(run)) == (2, ["hang"] * 3 + ["not_run"] * 2)
    assert "3 cells in a row hung" in run.output


def test_a_stop_at_the_first_failure_ends_every_worker(collcheck):
    wrong, later = "reductions/all_reduce/float64/SUM", "sizes/*/all_reduce/float32"
    run = collcheck.run(*TARGET, f"--select={wrong}", f"--select={later}", "-xv", "-n2")
    finished = [line for line in run.stdout.splitlines() if line.startswith("[gw") and "%]" in line]
    assert "FAILED" in finished[-1] and "not_run" in outcomes(run)
    assert run.status == 2 and "1 failed" in run.output


@pytest.mark.slow
def test_one_workers_hangs_end_every_worker(collcheck):
    options = "--select=reductions/all_reduce/float32", "--select=sizes/*/all_reduce/float32"
    run = collcheck.run(*TARGET, *options, "--case-timeout=1", "-n2", env={"FAULT": "always_hangs"})
    assert run.status == 2 and "3 cells in a row hung" in run.output
    assert 3 <= outcomes(run).count("hang") < 6


def test_a_run_in_which_everything_was_refused_is_no_pass(collcheck):
    run = collcheck.run(
        *TARGET, "--select=reductions/all_reduce/float64/MAX", env={"FAULT": "refuses_all"}
    )
    assert (run.status, outcomes(run)) == (2, ["unsupported"])


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_rank_behind(tmp_path, number, workers):
    cells = ["--select=reductions/all_reduce/{bool/MAX,int8/SUM}", "--case-timeout=500"]
    main = subprocess.Popen(
        [sys.executable, "-m", "collcheck", "run", *TARGET, *cells, "-n", workers, "--out=out"],
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    journal = tmp_path / "out/results.jsonl"
    wait_for(lambda: any(tmp_path.glob("stuck-*")), "no rank got stuck")
    wait_for(lambda: '"Checked"' in journal.read_text(), "no result was stored")
    family = psutil.Process(main.pid).children(recursive=True)
    listeners = [
        c for p in family if is_alive(p) for c in p.net_connections() if c.status == "LISTEN"
    ]
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(main.pid, number)
    status = main.wait(timeout=120)
    wait_for(lambda: not any(map(is_alive, family)), "a process was left behind")
    assert {connection.laddr.ip for connection in listeners} == {"127.0.0.1"}
    if number != signal.SIGKILL:
        report = json.loads((tmp_path / "out/report.json").read_text())
        assert (status, report["verdict"]) == (2, "incomplete")
        assert [result["outcome"] for result in report["results"]] == ["pass", "not_run"]
