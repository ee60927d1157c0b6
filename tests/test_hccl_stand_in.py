"""The hccl target from end to end, on a stand-in that enforces torch_npu's order and refusals."""

import pytest
from npu_host import needs_stand_in, npu_host

from collcheck.targets.load import load_target

pytestmark = needs_stand_in

REDUCTIONS = "reductions/all_reduce/{int16,bfloat16,float32,float64}/{SUM,PRODUCT,MAX,BOR}/*"
# Each is a target that extends hccl with these variables.
CHIPS = {
    "a2": "",
    "950": 'STAND_IN_CHIP = "Ascend950PR"',
    "narrowing": 'STAND_IN_CHIP = "Ascend950PR"\nSTAND_IN_NARROWS = 1',
}


@pytest.fixture(scope="module")
def run(module_collcheck):
    folder = module_collcheck.folder
    for name, env in CHIPS.items():
        (folder / f"{name}.toml").write_text(f'extends = "hccl"\n[env]\n{env}')
    return module_collcheck.run(
        *(f"--target={name}.toml" for name in CHIPS),
        *("--tier=smoke", "--ranks=2", "--select=world/*", f"--select={REDUCTIONS}"),
        "--select=movement/gather/float32/*",
        env=npu_host(folder, HCCL_CONNECT_TIMEOUT="5"),
    )


def result(run, chip, cell):
    (found,) = (
        each
        for each in run.report["results"]
        if (each["target"], each["id"]) == (chip, f"{cell}/ranks=2")
    )
    return found


def test_each_chip_does_all_that_it_is_declared_to(run):
    failed = [r for r in run.report["results"] if r["outcome"] not in ("pass", "unsupported")]
    assert {(r["target"], r["dtype"]) for r in failed if not r["known"]} == {
        ("narrowing", "float64")
    }


@pytest.mark.parametrize(
    ("chip", "pair", "outcome"),
    [
        ("a2", "bfloat16/SUM", "pass"),
        ("a2", "int16/BOR", "unsupported"),
        ("a2", "float64/SUM", "unsupported"),
        ("950", "float64/SUM", "pass"),
    ],
)
def test_support_goes_by_chip(run, chip, pair, outcome):
    assert result(run, chip, f"reductions/all_reduce/{pair}")["outcome"] == outcome


@pytest.mark.parametrize(
    ("chip", "dtypes"),
    [
        ("Ascend910A", set()),
        ("Ascend910B", set()),
        ("Ascend910B3", {"int16", "bfloat16"}),
        ("Ascend910_9391", {"int16", "bfloat16"}),
        ("Ascend950PR", {"int16", "bfloat16", "float64"}),
        ("Ascend310P3", {"int16"}),
    ],
)
def test_what_each_generation_must_sum(chip, dtypes):
    promised = {
        dtype
        for entry in load_target("hccl").supports
        if entry.applies_to({"device_name": chip}) and "all_reduce" in entry.collectives
        for dtype in entry.dtypes
    }
    assert promised & {"int16", "bfloat16", "float64"} == dtypes


def test_a_late_error_is_attributed_to_its_own_cell(run):
    late = {r["id"] for r in run.report["results"] if r["target"] == "a2" and "EI0003" in str(r)}
    assert late == {f"reductions/all_reduce/{t}/PRODUCT/ranks=2" for t in ("int16", "bfloat16")}


def test_a_silent_cast_is_no_pass(run):
    found = result(run, "narrowing", "reductions/all_reduce/float64/SUM")
    assert (found["outcome"], found["rule"]) == ("error", "refusal.declared")
    assert "became torch.float32" in found["message"]


def test_the_replaced_gather_is_the_one_checked(run):
    assert result(run, "a2", "movement/gather/float32")["outcome"] == "pass"
    assert run.report["environment"]["a2"]["gather_from"] == "torch_npu.distributed"


def test_the_report_names_devices_versions_and_the_caveat(run):
    environment = run.report["environment"]["a2"]
    assert [rank["device"] for rank in environment["ranks"]] == ["npu:0", "npu:1"]
    assert (environment["cann"], environment["driver"]) == ("8.0-stand-in", "25.0-stand-in")
    assert environment["caveat"] == "not yet run on hardware"
    assert "not yet run on hardware" in run.stdout.rpartition("= collcheck =")[2]


def test_the_stand_in_refuses_a_group_before_its_device(collcheck):
    (collcheck.folder / "hasty.toml").write_text(
        'backend = "hccl"\ndevice = "npu"\nimports = "torch_npu"'
    )
    run = collcheck.run("--target=hasty.toml", "--ranks=1", env=npu_host(collcheck.folder))
    assert run.status == 2
    assert "formed before the local rank's device was selected" in run.stdout
