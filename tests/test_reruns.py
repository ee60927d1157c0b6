"""A new failure is tried again in a fresh world, within a budget, and stays a failure."""

from pathlib import Path

import pytest

from collcheck.engine.group_watch import KEEPS_WORKING

STAND_INS = Path(__file__).parent / "stand_ins"
FAULTS = "bfloat16_reduce_lost stale_staging_buffer barrier_only_holds_zero second_wait_hangs"
CELLS = [
    "reductions/reduce/bfloat16/{SUM,MIN,MAX}",
    "state/reused/scatter",
    "movement/gather/float32",
    "barrier/barrier/sync",
    "handles/wait_twice/{isend,batch_isend_irecv}/float32",
]


@pytest.fixture(scope="module")
def run(module_collcheck):
    folder = module_collcheck.folder
    (folder / "faulty.toml").write_text(
        'backend = "reference"\nimports = ["collcheck.selftest.backend", "once_gather"]\n'
        f'python_path = ["{STAND_INS}"]\n'
        f'env = {{ COLLCHECK_FAULT = "{FAULTS}", ONCE_MARKER = "{folder / "marker"}" }}\n'
    )
    options = ["--target=faulty.toml", "--ranks=3", "--case-timeout=2", "-n0"]
    return module_collcheck.run(*options, *(f"--select={cells}" for cells in CELLS))


def recurrences(run, start):
    results = [result for name, result in run.results.items() if name.startswith(start)]
    assert all(result["outcome"] in ("wrong", "hang") for result in results)
    return [result["breaches"][0].get("recurrence") for result in results]


def test_each_failure_is_marked(run):
    assert recurrences(run, "barrier") == ["repeatable"]
    assert recurrences(run, "state") == ["dependent on earlier calls"]


def test_a_failure_that_does_not_come_again_still_fails_the_run(run):
    assert recurrences(run, "movement") == ["intermittent"]
    assert (run.status, run.report["verdict"]) == (1, "fail")


def test_one_defect_is_tried_again_once(run):
    assert sorted(recurrences(run, "reductions"), key=str) == [None, None, "repeatable"]


def test_only_the_first_hang_costs_a_second_deadline(run):
    assert sorted(recurrences(run, "handles"), key=str) == [None, "repeatable"]


def corrupting_run(collcheck, more="", dtypes="int8,int32,int64,uint8,float16,float32"):
    (collcheck.folder / "corrupting.toml").write_text(
        f'backend = "gloo"\nimports = ["corrupting_gather"]\npython_path = ["{STAND_INS}"]\n{more}'
    )
    cells = f"--select=movement/gather/{{{dtypes}}}"
    run = collcheck.run("--target=corrupting.toml", "--ranks=2", "--tier=smoke", "-n0", cells)
    found = {
        (result["dtype"], breach["rule"], breach["case"]["dtype"])
        for result in run.results.values()
        for breach in result.get("breaches", ())
    }
    return run, found


def test_a_broken_group_is_attributed_to_the_call_that_broke_it(collcheck):
    run, found = corrupting_run(collcheck)
    # The first shows only in the next cell. From then on, canaries follow each gather.
    assert found == {("int32", KEEPS_WORKING, "int8"), ("int64", KEEPS_WORKING, "int64")}
    assert run.status == 1
    assert "gather returned, and the next gather failed" in run.stdout


def test_a_listed_call_that_breaks_the_group_waives_no_other(collcheck):
    entry = (
        '[[known_defects]]\nreason = "It breaks the group."\ncollectives = "gather"\n'
        f'dtypes = ["int8", "float64"]\noutcome = "wrong"\nrule = "{KEEPS_WORKING}"\n'
    )
    run, found = corrupting_run(collcheck, entry, "int8,int32,float64")
    # The later gathers of float64 would be wrong too, but only because of the first.
    assert found == {(dtype, KEEPS_WORKING, dtype) for dtype in ("int8", "float64")}
    assert (run.status, run.report["verdict"]) == (0, "pass_with_known_defects")
