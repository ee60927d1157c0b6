"""A known defect waives what it lists and no more, and is reported once it is stale."""

import pytest
from stored_runs import CELLS, FAULTY, TARGET, assert_refused, cell, command

from collcheck.targets.load import load_target
from collcheck.targets.registry import builtin_targets

STATUS = {
    "seen": 'cells = "reductions/all_reduce/float64/SUM"\nexpires = 2999-01-01\nticket = "T-1"'
    '\nid = "lost-sums"',
    "expired": 'dtypes = "int8"\nexpires = 2020-01-01',
    "passes": 'cells = "reductions/all_reduce/float32/SUM"',
    "matches_nothing": 'cells = "reductions/all_reduce/flaot32"',
    "not_tried": 'cells = "reductions/all_reduce/float32"',  # most of its cells are not selected
    "not_tried at this size": 'cells = "reductions/all_reduce/float32/SUM/ranks=8"',
    "not_tried by a case's axes": 'collectives = "broadcast"\nlayouts = "step"',
    "is not in force": 'cells = "nothing"\ntorch = "<2"',
}


def run_with(collcheck, entries, *options, out="out"):
    text = "".join(f"[[known_defects]]\n{entry}\n" for entry in entries)
    (collcheck.folder / "mine.toml").write_text(TARGET + text)
    return collcheck.run("--target=mine.toml", *CELLS, *options, env=FAULTY, out=out)


def listed():
    return [f'reason = "{status}"\noutcome = "wrong"\n{scope}' for status, scope in STATUS.items()]


@pytest.fixture(scope="module")
def run(module_collcheck):
    return run_with(module_collcheck, listed())


def test_each_entry_in_force_has_its_status(run):
    found = {waiver["reason"]: waiver["status"] for waiver in run.report["waivers"]}
    assert found == {reason: reason.split()[0] for reason in list(STATUS)[:-1]}
    assert (run.report["waivers"][0]["ticket"], run.report["waivers"][0]["cells"]) == ("T-1", 1)


def test_an_id_is_stored_and_shown(run):
    assert [waiver["id"] for waiver in run.report["waivers"][:2]] == ["lost-sums", ""]
    assert run.results[cell("float64")]["breaches"][0]["known_id"] == "lost-sums"
    assert "[lost-sums] seen" in run.stdout
    for name in ("report.html", "summary.md", "junit.xml"):
        assert "lost-sums" in (run.folder / name).read_text()


@pytest.mark.parametrize(
    ("defect_id", "words"),
    [
        ("../up", "known_defects[0]: id: '../up' is not of the form"),
        ("x" * 41, "at most 40"),
        ("Bool-Sum", "two known defects have the id 'Bool-Sum'"),  # gloo's own
        ("torch-empty-block", "two known defects have the id"),
    ],
)
def test_an_id_is_a_short_file_name_for_one_defect(tmp_path, defect_id, words):
    entry = f'id = "{defect_id}"\nreason = "Mine."\noutcome = "wrong"'
    (tmp_path / "mine.toml").write_text(f'extends = "gloo"\n[[known_defects]]\n{entry}')
    assert_refused(command("list", f"--target={tmp_path}/mine.toml"), words)


def test_every_built_in_defect_has_an_id():
    defects = [defect for name in builtin_targets() for defect in load_target(name).defects]
    assert defects
    assert [defect.reason for defect in defects if not defect.id] == []


def test_stale_entries_are_reported_and_do_not_fail(run):
    assert (run.status, run.report["verdict"]) == (0, "pass_with_known_defects")
    for words in ("now passes", "matches no cell", "expired on 2020-01-01"):
        assert words in run.stdout


def test_stale_entries_fail_a_strict_run(collcheck):
    done = run_with(collcheck, listed(), "--strict")
    assert (done.status, done.report["verdict"]) == (1, "fail")


def test_the_raw_truth(collcheck):
    done = run_with(collcheck, listed(), "--no-known-defects")
    assert (done.status, done.report["waivers"]) == (1, [])
    assert not done.results[cell("float64")]["known"]


def test_another_outcome_or_rule_is_not_waived(collcheck):
    entries = [
        'reason = "a"\ndtypes = "float64"\noutcome = "crash"',
        'reason = "b"\ndtypes = "int8"\noutcome = "wrong"\nrule = "tensor.neighbours"',
    ]
    done = run_with(collcheck, entries)
    assert done.status == 1
    assert not any(result["known"] for result in done.results.values())
