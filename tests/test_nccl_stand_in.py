"""The nccl target at three ranks, on a stand-in with streams and the defects that it lists."""

from pathlib import Path

import pytest
from npu_host import needs_stand_in

from collcheck.targets.load import load_target

TARGET = Path(__file__).parent / "stand_ins/nccl/nccl-stand-in.toml"
RIGHT = [
    "handles/poll/all_reduce_coalesced/float32",
    "handles/side_stream/all_reduce",
    "groups/together/overlapping/all_reduce",
    "training/sync_batch_norm",
]
DEFECTIVE = [
    "movement/all_to_all/int16",
    "layouts/reduce_scatter_single/step/all/float32",
    "layouts/send/transposed/one_rank/float32",
    "special/inf/all_reduce/float8_e5m2/MAX",
    "reductions/all_reduce/bfloat16/PREMUL_SUM",
]


@pytest.fixture(scope="module")
def results(module_collcheck):
    env = {"COLLCHECK_LEASE_DIR": str(module_collcheck.folder), "STAND_IN_STRICT_GROUPS": "1"}
    cells = [f"--select={cell}" for cell in RIGHT + DEFECTIVE]
    env["CUDA_VISIBLE_DEVICES"] = ""
    run = module_collcheck.run(f"--target={TARGET}", "--ranks=3", "-n0", *cells, env=env)
    return {each["id"].removesuffix("/ranks=3"): each for each in run.report["results"]}


@needs_stand_in
@pytest.mark.parametrize("cell", RIGHT)
def test_streams_raise_no_false_alarm(results, cell):
    assert results[cell]["outcome"] == "pass"


@needs_stand_in
@pytest.mark.parametrize("cell", DEFECTIVE)
def test_a_modelled_defect_is_found_and_known(results, cell):
    assert results[cell]["known"]


@needs_stand_in
def test_of_many_refusals_the_one_that_broke_the_group_is_blamed(collcheck):
    env = {"COLLCHECK_LEASE_DIR": str(collcheck.folder), "CUDA_VISIBLE_DEVICES": ""}
    options = ["--tier=smoke", "--ranks=3", "-n0", "--select=exploration/cases"]
    (result,) = collcheck.run(f"--target={TARGET}", *options, env=env).report["results"]
    assert result["known"]
    assert "refusal.recovers" in {breach["rule"] for breach in result["breaches"]}


@pytest.mark.parametrize("target", ["nccl", "nccl-shared"])
def test_the_next_torch_does_not_make_known_defects_new(target):
    defects = load_target(target).known_defects
    assert defects
    assert all(defect.applies_to({"torch": "9.0"}) for defect in defects)
