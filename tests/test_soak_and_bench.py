"""The soak run and the bandwidth sweep, on gloo and on a broken stand-in."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

BROKEN = ("--target", Path(__file__).parent / "stand_ins/patched_gloo.toml")
SWEEP = ("bench", "-b", "1k", "-e", "20KiB", "-f", "4", "-n", "3", "-w", "1", "--ranks=3")


def test_a_soak_run_locates_each_corruption_and_sees_a_leak(collcheck):
    run = collcheck.run("--soak=1s", "--ranks=2", *BROKEN, env={"FAULT": "rare_flip"})
    (result,) = run.report["results"]
    soak, host = result["soak"], run.report["environment"]["patched_gloo"]["host"]
    assert (run.status, result["id"], result["outcome"]) == (1, "soak/ranks=2", "wrong")
    assert soak["seconds"] >= 1
    assert soak["calls"] > 500
    assert soak["bytes_checked"] > soak["calls"]
    flips = [each for each in soak["corruptions"] if each["case"].startswith("all_reduce(")]
    found = {(f["rank"], f["host"], f["index"], int(f["flipped_bits"], 16)) for f in flips}
    assert found == {(1, host, 4, 0x40)}
    assert [growth["descriptors"] > 0 for growth in soak["growth"]] == [True, False]
    assert "tensor[4] has bits 0x0000000000000040 flipped" in run.stdout
    assert "tensor[4] has bits" in (run.folder / "report.html").read_text()
    assert "again      collcheck run --soak 1s --target" in run.stdout


@pytest.mark.slow
def test_an_interrupted_soak_keeps_its_findings(tmp_path):
    command = [sys.executable, "-m", "collcheck", "run", "--soak=1h", "--ranks=2", *BROKEN]
    env = os.environ | {"FAULT": "rare_flip"}
    with subprocess.Popen([*command, "--out=out"], cwd=tmp_path, env=env) as run:
        marker, deadline = tmp_path / "soaking", time.monotonic() + 120
        while not marker.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        run.terminate()
    report = json.loads((tmp_path / "out/report.json").read_text())
    (result,) = report["results"]
    assert "SIGTERM" in report["run"]["stopped"]
    assert result["soak"]["corruptions"]
    assert "refusal.steady" in {breach["rule"] for breach in result["breaches"]}


@pytest.fixture(scope="module")
def swept(module_collcheck):
    run = module_collcheck(*SWEEP, "--out=out")
    assert run.status == 0, run.output
    return run


@pytest.mark.parametrize(
    ("collective", "sizes", "factor"),
    [
        ("all_reduce", [1024, 4096, 16384], 4 / 3),
        ("broadcast", [1024, 4096, 16384], 1),
        ("all_gather_single", [1020, 4092, 16380], 2 / 3),
        ("all_to_all_single", [1020, 4092, 16380], 2 / 3),
    ],
)
def test_sizes_and_bandwidths_are_those_of_nccl_tests(swept, collective, sizes, factor):
    curve = swept.results[f"bench/{collective}/ranks=3"]["curve"]
    assert [point["size_bytes"] for point in curve] == sizes
    for point in curve:
        algorithm = point["size_bytes"] / point["seconds"]
        assert point["algorithm_bytes_per_second"] == pytest.approx(algorithm)
        assert point["bus_bytes_per_second"] == pytest.approx(algorithm * factor)


def test_each_collective_gets_its_curves(swept):
    assert (swept.folder / "report.html").read_text().count("<polyline") == 2 * len(swept.results)


@pytest.mark.parametrize(("slowdown", "status"), [(1.2, 0), (1000, 1), (0.001, 0)])
def test_diff_allows_for_noise(swept, collcheck, slowdown, status):
    report = json.loads(json.dumps(swept.report))
    report["results"][0]["curve"][1]["seconds"] *= slowdown
    shutil.copy(swept.folder / "report.json", collcheck.folder / "before.json")
    (collcheck.folder / "after.json").write_text(json.dumps(report))
    done = collcheck("diff", "before.json", "after.json")
    assert done.status == status
    assert ("by more than 25%" in done.stdout) == (slowdown != 1.2)


def test_diff_misses_the_sizes_that_were_left_out(swept, collcheck):
    report = json.loads(json.dumps(swept.report))
    del report["results"][0]["curve"][1:]
    (collcheck.folder / "after.json").write_text(json.dumps(report))
    done = collcheck("diff", swept.folder, "after.json")
    assert (done.status, "Sizes no longer timed: 2" in done.stdout) == (1, True)


def test_a_size_below_one_element_a_rank_is_not_run(collcheck):
    run = collcheck("bench", "gather", "reduce", "-b8", "-e8", "--ranks=3", "--out=out")
    outcomes = {result["collective"]: result["outcome"] for result in run.results.values()}
    assert (run.status, outcomes) == (0, {"gather": "not_run", "reduce": "pass"})


def test_a_wrong_result_gets_no_time(collcheck):
    run = collcheck(*SWEEP, "all_reduce", "-d", "double", *BROKEN, "--out=out")
    (result,) = run.report["results"]
    assert (run.status, result["outcome"], result["curve"]) == (1, "wrong", [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["bench", "-b", "1X"], "-b: '1X'"),
        (["bench", "-b", "2M", "-e", "1M"], "-b: 2M is more"),
        (["bench", "-f", "1"], "-f: '1'"),
        (["bench", "allreduce"], "did you mean 'all_reduce'"),
        (["run", "--soak", "soon"], "--soak: 'soon'"),
        (["run", "--sweep", "8,8,2,1,0,float,sum", "-n", "2"], "no other worker"),
    ],
)
def test_bad_usage_gets_one_line(collcheck, arguments, said):
    done = collcheck(*arguments)
    assert (done.status, len(done.output.splitlines())) == (2, 1)
    assert said in done.stderr
