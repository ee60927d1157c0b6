"""Worlds are expensive: a run needs few, says how many, and finds the same as with many."""

import re
from pathlib import Path

import pytest
from npu_host import STAND_IN, needs_stand_in, npu_host, worlds_on
from stored_runs import assert_refused, command

STAND_INS = Path(__file__).parent / "stand_ins"
HCCL = f"--target={STAND_IN / 'hccl-stand-in.toml'}"
ONE_SIDED = "layouts/{all_reduce,reduce,broadcast,all_gather,gather,scatter}/transposed/one_rank"


def contiguous(collcheck, more=""):
    (collcheck.folder / "mine.toml").write_text(
        f'backend = "gloo"\nimports = "contiguous_gloo"\npython_path = \'{STAND_INS}\'\n{more}'
    )
    return "--target=mine.toml"


def selecting(*cells):
    return [f"--select={each}" for each in cells]


def startup(run):
    (found,) = run.report["startup"].values()
    return found


def outcomes(run):
    return {cell: (r["outcome"], r["counts"], r["message"]) for cell, r in run.results.items()}


def test_refusals_of_a_layout_are_inferred_alike_under_any_n(collcheck):
    options = [contiguous(collcheck), "--tier=smoke", f"--select={ONE_SIDED}"]
    alone, two = (collcheck.run(*options, f"-n{n}", out=f"n{n}") for n in (0, 2))
    assert outcomes(alone) == outcomes(two)
    assert {r["outcome"] for r in alone.results.values()} == {"unsupported"}
    tried = [cell for cell, result in alone.results.items() if not result["inferred"]]
    assert tried == ["layouts/all_reduce/transposed/one_rank/float32/ranks=3"]
    assert startup(alone)["worlds"] == 2
    assert "5 refusals inferred, not tried" in alone.stdout
    assert "2 worlds and 0 groups" in alone.stdout
    assert "1 restart" in alone.stdout


def test_the_full_tier_tries_each(collcheck):
    cell = "layouts/broadcast/transposed/one_rank/float32"
    run = collcheck.run(contiguous(collcheck), "--tier=full", "--ranks=2", f"--select={cell}")
    (result,) = run.results.values()
    assert (result["inferred"], result["counts"]) == (0, {"unsupported": startup(run)["worlds"]})


def test_a_check_of_one_tensor_says_nothing_of_another(collcheck):
    options = [contiguous(collcheck), "--ranks=3", "--env=UNCHECKED=scatter", "-n0"]
    run = collcheck.run(*options, "--select=layouts/{scatter,gather}/step/{input,output}/float32")
    failed = {cell for cell, result in run.results.items() if result["outcome"] == "wrong"}
    assert failed == {"layouts/scatter/step/input/float32/ranks=3"}


def test_a_kind_of_call_costs_two_worlds_in_all(collcheck):
    options = [contiguous(collcheck), "--ranks=3", "--env=ROOT_REFUSES=float16", "-n0"]
    run = collcheck.run(*options, "--select={movement,special/*}/broadcast/float16")
    assert len(run.results) > 2
    assert {result["outcome"] for result in run.results.values()} == {"unsupported"}
    assert startup(run)["worlds"] == 3


RULED_OUT = '[[ruled_out]]\nreason = "Not in the manual."\ncollectives = "broadcast"\ndtypes = {}\n'


@pytest.mark.parametrize(
    ("dtypes", "found"),
    [(["fp16", "int8", "float32"], "unsupported"), (["int8", "fp16", "float32"], "pass")],
)
def test_a_call_that_is_ruled_out_is_tried_once(collcheck, dtypes, found):
    """An entry whose first call works has no effect, and none hides the core."""
    target = contiguous(collcheck, RULED_OUT.format(dtypes))
    cells = "--select=movement/broadcast/{int8,float32}"
    run = collcheck.run(target, "--tier=smoke", "--env=ROOT_REFUSES=float16", cells, "-n0")
    int8, float32 = run.results.values()
    assert (int8["outcome"], float32["outcome"]) == (found, "pass")
    assert ("Not in the manual." in int8["message"]) == (found == "unsupported")
    assert startup(run)["worlds"] == 1 + (found == "unsupported")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[[ruled_out]]\nreason = "All."', "say which calls"),
        ('[[ruled_out]]\nreason = "Some."\ncells = "layouts"', "takes only"),
        ('[[ruled_out]]\nreason = "Odd."\nforms = "ring"', "is no call"),
        ('[[sizes]]\nworlds = [1, "many"]', "sizes[0].worlds[1]"),
    ],
)
def test_a_declaration_that_means_nothing_gets_one_line(tmp_path, table, words):
    (tmp_path / "mine.toml").write_text(f'backend = "gloo"\n{table}')
    assert_refused(command("list", f"--target={tmp_path}/mine.toml"), words)


def test_later_calls_are_not_blamed_for_a_refusal_that_broke_the_group(collcheck):
    options = [contiguous(collcheck), "--tier=smoke", "--env=BROKEN_BY=int64"]
    run = collcheck.run(*options, "--select=state/mixed")
    (result,) = run.results.values()
    assert {(b["rule"], b["case"]["dtype"]) for b in result["breaches"]} == {
        ("refusal.recovers", "int64")
    }
    assert result["counts"]["pass"] > 100


@pytest.mark.slow
def test_list_says_how_many_worlds_a_run_needs(collcheck):
    cells = [
        "world", "barrier/*/sync", "groups/{destroyed,barrier}", "groups/first/{reduce,gather}",
        "peers/absent/{broadcast,gather,scatter}", "peers/killed/before/sync/broadcast",
        "timeouts/group/sync", "state/unused",
    ]  # fmt: skip
    options = ["--target=gloo", "--ranks=3", *selecting(*cells)]
    said = re.match(r"gloo: (\d+) worlds", collcheck("list", "--worlds", *options).stdout)
    run = collcheck.run(*options, "-n0")
    assert run.status == 0, run.output
    assert startup(run)["worlds"] == int(said[1]) < len(run.results) / 2
    assert startup(run)["groups"] > 10


@needs_stand_in
@pytest.mark.parametrize(
    ("chip", "devices", "tier", "sizes"),
    [
        ("Ascend910A", 8, "smoke", "4 and 8"),
        ("Ascend910A", 6, "standard", "1, 2 and 4"),
        ("Ascend910B3", 8, "smoke", "3 and 8"),
    ],
)
def test_the_default_sizes_are_legal_and_use_all_cards(collcheck, chip, devices, tier, sizes):
    env = npu_host(collcheck.folder, STAND_IN_CHIP=chip, STAND_IN_DEVICES=str(devices))
    listed = collcheck("list", "--worlds", HCCL, f"--tier={tier}", "--select=world", env=env)
    assert f"on {sizes} ranks" in listed.stdout


@needs_stand_in
@pytest.mark.slow
def test_worlds_and_groups_keep_to_the_chips_limits(collcheck):
    env = npu_host(collcheck.folder, STAND_IN_CHIP="Ascend910A", STAND_IN_DEVICES="8")
    refused = collcheck.run(HCCL, "--ranks=3", env=env)
    assert refused.status == 2
    assert "cannot run with 3 ranks; its world sizes are 1, 2, 4, 8" in refused.stderr
    env["ASCEND_RT_VISIBLE_DEVICES"] = "2,3,4,5,6,7"
    cells = selecting("groups/contiguous/broadcast", "groups/translation")
    run = collcheck.run(HCCL, "--tier=smoke", *cells, "-n0", env=env)
    assert [result["outcome"] for result in run.results.values()] == ["pass", "unsupported"]


@needs_stand_in
@pytest.mark.slow
def test_a_slow_start_is_no_hang_and_a_device_error_blames_no_later_call(collcheck):
    (collcheck.folder / "slow.toml").write_text(
        'extends = "hccl"\nrelease_time = 2\n[[ruled_out]]\nreason = "No."\ndtypes = "complex128"'
    )
    slow = {"STAND_IN_COMMUNICATOR_SECONDS": "2.5", "STAND_IN_RELEASE_SECONDS": "1.5"}
    cells = selecting(
        "reductions/all_reduce/int16/{PRODUCT,MAX}", "forms/batch_isend_irecv/ordered/float32",
        "movement/send/float32",
    )  # fmt: skip
    options = ["--target=slow.toml", "--tier=smoke", "--case-timeout=2", "-n0", *cells]
    run = collcheck.run(*options, env=npu_host(collcheck.folder, **slow))
    found = {cell.rpartition("/")[0]: result["outcome"] for cell, result in run.results.items()}
    assert found.pop("reductions/all_reduce/int16/PRODUCT") == "unsupported"
    assert set(found.values()) == {"pass"}, run.output
    assert startup(run)["worlds"] * 3 >= len(worlds_on(collcheck.folder))
