"""Each rule catches the fault that it is for, on real ranks of a broken stand-in."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

TARGET = Path(__file__).parent / "stand_ins/patched_gloo.toml"
EXPECTED = {
    "reductions/all_reduce/float32/SUM": ("pass", None),
    "reductions/all_reduce/float64/SUM": ("wrong", "reduction.exact"),
    "reductions/all_reduce/bfloat16/SUM": ("wrong", "reduction.bound"),
    "reductions/all_reduce/float16/SUM": ("wrong", "reduction.identical"),
    "reductions/all_reduce/float32/BAND": ("wrong", "refusal.required"),
    "reductions/all_reduce/int32/MIN": ("error", "refusal.core"),
    "reductions/all_reduce/int16/SUM": ("error", "refusal.clean"),
    "reductions/all_reduce/uint16/SUM": ("error", "refusal.recovers"),
    "reductions/all_reduce/int8/SUM": ("hang", "call.returns"),
    "reductions/all_reduce/uint8/SUM": ("crash", "call.survives"),
    "reductions/all_reduce/int64/SUM": ("unsupported", None),
    "reductions/all_reduce/int64/MAX": ("pass", None),
    "reductions/all_reduce/uint32/SUM": ("unsupported", None),
    "reductions/reduce/int32/SUM": ("wrong", "behaviour.declared"),
    "movement/all_gather/int8": ("wrong", "movement.exact"),
    "movement/all_gather/uint8": ("wrong", "tensor.input"),
    "movement/all_gather/int64": ("wrong", "tensor.in_place"),
    "movement/all_gather/float16": ("wrong", "tensor.metadata"),
    "movement/all_gather/float64": ("wrong", "call.result"),
    "movement/broadcast/int8": ("wrong", "tensor.neighbours"),
    "movement/scatter/int16": ("error", "refusal.declared"),
    "special/negative_zero/broadcast/float32": ("wrong", "movement.exact"),
    "special/nan/reduce/float32/SUM": ("wrong", "reduction.special"),
    "behaviours/rounding/bfloat16": ("wrong", "behaviour.legal"),
    "behaviours/reduce_others": ("wrong", "behaviour.declared"),
    "handles/poll/isend/float32": ("wrong", "handle.completes"),
    "barrier/barrier/sync": ("wrong", "barrier.waits"),
    "barrier/barrier/async": ("pass", None),
    "barrier/absent/monitored_barrier": ("wrong", "barrier.names_absent"),
    "world/identity": ("wrong", "world.identity"),
}


@pytest.fixture(scope="module")
def run(module_collcheck):
    selection = [f"--select={cell}" for cell in EXPECTED]
    return module_collcheck.run("--target", TARGET, "--ranks=3", "--case-timeout=3", *selection)


def result_of(run, cell):
    return run.results[f"{cell}/ranks=3"]


@pytest.mark.parametrize("cell", EXPECTED)
def test_the_fault_is_caught_by_its_rule(run, cell):
    result, (outcome, rule) = result_of(run, cell), EXPECTED[cell]
    assert result["outcome"] == outcome, result["message"]
    assert rule in ({breach["rule"] for breach in result["breaches"]} or {None})


def test_the_run_goes_on_and_fails(run):
    assert (run.status, run.report["verdict"]) == (1, "fail")
    assert len(run.results) == len(EXPECTED)


def test_a_hang_names_the_ranks_and_shows_each_stack(run):
    message = result_of(run, "reductions/all_reduce/int8/SUM")["message"]
    assert "ranks 0, 1, 2 did not return within 3 s" in message
    stuck, waiting = sorted(message.split("stack of ")[1:], key=lambda part: "rank 1" not in part)
    assert "stuck_in_the_backend" in stuck
    assert "ranks 0, 2" in waiting
    assert "in all_reduce" in waiting
    assert "collcheck/worker" not in message


def test_a_crash_names_the_rank_that_died_and_its_case(run):
    result = result_of(run, "reductions/all_reduce/uint8/SUM")
    assert result["message"].startswith("rank 1 was killed by SIGSEGV")
    assert len(result["breaches"][0]["case"]["shape"]) > 1
    assert result["counts"]["crash"] == 1
    assert result["counts"]["pass"] == result["calls"] - 1


def test_a_one_sided_refusal_names_the_rank_and_corrupts_no_later_case(run):
    result = result_of(run, "reductions/all_reduce/int64/SUM")
    assert result["message"].startswith("on rank 1: TypeError")
    assert result["counts"] == {"unsupported": 2 + result["inferred"]}


def test_a_wrong_result_shows_inputs_expected_and_actual(run):
    message = result_of(run, "reductions/all_reduce/float64/SUM")["message"]
    rows = {line.split("  ")[0] for line in message.splitlines()}
    assert {"rank 0", "rank 1", "rank 2", "expected", "actual"} <= rows
    assert "Traceback" not in run.output


def test_each_ranks_output_is_kept(run):
    (log,) = run.folder.glob("rank-logs/**/rank2.log")
    assert "hello from rank 2" in log.read_text()


def test_junit_agrees_with_the_report(run):
    cases = ElementTree.parse(run.folder / "junit.xml").findall(".//testcase")
    failed = {case.get("name") for case in cases if case.find("failure") is not None}
    assert failed == {f"{cell}/ranks=3" for cell, (_, rule) in EXPECTED.items() if rule}
