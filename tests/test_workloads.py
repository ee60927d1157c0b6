"""Each workload fails on a backend with a fault, and says where."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from collcheck.engine.catalogue import planned, suites_module
from collcheck.engine.options import read_settings
from collcheck.engine.runner import Runner
from collcheck.selftest.faults import FAULTS
from collcheck.selftest.runner import open_selftest_runner, reference_settings

STAND_INS = Path(__file__).parent / "stand_ins"
# By fault, the capabilities that it breaks, each with the first tensor that goes wrong.
BROKEN = {
    "two_level_sum_of_leaders_only": {
        "ddp": "the gradient of a.weight in step 1",
        "hsdp": "the gradient of a.weight in step 1",
        "dtensor": "the shard after going from Partial(sum) to Replicate()",
        "tensor_parallel": "the output",
        "autograd": "the output of all_reduce",
        "compile": "the outputs' sum in call 1",
    },
    "broadcast_last_root": {"zero": "the updated a.bias in step 1"},
    "in_place_gather_lost": {"fsdp2": "the output of layer a in step 1"},
    "recv_repeats_message": {"pipeline": "the gradient of stage 0's weight in step 1"},
    "empty_split_loses_all": {"moe": "the expert's input"},
}


@pytest.fixture(scope="module")
def plain_results():
    def plain_results(fault, capabilities):
        select = [f"workloads/{name}/plain/ranks=3" for name in capabilities]
        settings = reference_settings("standard", 0, select)
        plan = [(cell, check) for _, cell, check in planned(settings)]
        results = runner.results([next(f for f in FAULTS if f.name == fault)], settings, plan)
        return {result.id.split("/")[1]: result for result in results}

    with open_selftest_runner() as runner:
        yield plain_results


@pytest.mark.parametrize("fault", BROKEN)
def test_a_fault_shows_in_the_first_tensor_that_it_touches(plain_results, fault):
    results = plain_results(fault, BROKEN[fault])
    for capability, tensor in BROKEN[fault].items():
        assert results[capability].outcome == "wrong"
        assert f"on rank 0, {tensor} is wrong in " in results[capability].message


def test_a_checkpoint_fails_if_its_plans_arrive_damaged(plain_results):
    result = plain_results("gather_loses_upper_halves", ["checkpoint"])["checkpoint"]
    assert (result.outcome, result.rule) == ("wrong", "workload.checkpoint")


def test_a_graph_must_replay_its_collective_or_refuse_it(tmp_path):
    settings = read_settings({"target": ["gloo"], "ranks": "2", "select": ["workloads/graphs"]})
    settings.targets[0].imports.append("cpu_graphs")
    settings.targets[0].python_path.append(str(STAND_INS))
    with closing(Runner(settings, tmp_path, reruns=False)) as runner:
        results = [runner.run_cell(*each) for each in planned(settings)]
    others = {each.id.split("/")[2]: each.outcome for each in results if each.outcome != "pass"}
    assert len(results) == 6
    assert others == {"broadcast": "wrong", "all_to_all_single": "unsupported"}


def test_a_gradient_that_is_zero_on_every_rank_is_the_suites_error():
    check = suites_module("workloads.capabilities.compare").assert_gradients_are_not_zero
    check([{"a gradient": np.zeros(2)}, {"a gradient": np.ones(2)}])
    with pytest.raises(AssertionError, match="a gradient"):
        check([{"a gradient": np.zeros(2)}, {"a gradient": np.zeros(0)}])


@pytest.mark.parametrize(
    ("found", "bound", "text"),
    [
        (np.array([-0.0, 2]), 0, ""),
        (np.array([0, 2.25]), 0.25, ""),
        (np.array([0, 2.5]), 0.25, "is wrong in 1 of 2 elements: [1] is 2.5, not 2 ± 0.25"),
        (np.array([np.nan, 2]), 0, "is wrong in 1 of 2 elements: [0] is nan, not 0"),
        (np.array([[0, 2]]), 0, "has the shape (1, 2), not (2,)"),
        (None, 0, "is missing"),
    ],
)
def test_a_difference_is_described(found, bound, text):
    difference = suites_module("workloads.capabilities.compare").difference
    assert difference(found, np.array([0.0, 2]), bound) == text
