"""`collcheck baseline` lists what failed and nothing else, and keeps what people wrote."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored_runs import CELLS, FAULTY, TARGET, assert_refused, cell, command, copy_runs

from collcheck.audit.globs import describe
from collcheck.spec.patterns import matches
from collcheck.targets.load import load_target

MINE = Path("mine.toml")
WRITTEN = f"""\
# Our backend.
{TARGET}
# Found in March.
[[known_defects]]
reason = "Sums are lost."  # in the kernel
cells = [
    "reductions/all_reduce/{{float64,uint8}}/SUM/ranks=2",  # both widths
]
outcome = "wrong"

[[known_defects]]
reason = "Fixed since."
cells = "reductions/all_reduce/float32/MAX"
outcome = "wrong"

# Only on big machines.
[[known_defects]]
reason = "Not tried here."
ranks = 8
outcome = "hang"
"""
WORDS = ["a", "ab", "half", "x*", "[y]", "p,q"]
IDS = [
    "/".join([suite, *words, f"ranks={size}"])
    for suite, length, size in itertools.product("st", (1, 2), (2, 21))
    for words in itertools.product(WORDS, repeat=length)
]


@pytest.fixture(autouse=True)
def _runs(tmp_path_factory, tmp_path, monkeypatch):
    copy_runs(tmp_path_factory, tmp_path, monkeypatch)


def baseline(run, *options):
    done = command("baseline", run, "--target", MINE, *options)
    assert done.status == 0, done.output
    return done


def test_the_next_run_fails_on_what_is_new_and_only_on_that(collcheck):
    baseline("faulty", "--ticket=T-7", "--expires=2999-01-01")
    defects = load_target("mine.toml").known_defects
    assert {defect.cells[0]: defect.rule for defect in defects} == {
        cell("float64"): ["reduction.bound"],
        cell("{float64,int8}"): ["reduction.exact"],
    }
    name = "reductions-all_reduce-wrong"
    assert [defect.id for defect in defects] == [name, f"{name}-2"]
    assert {(defect.ticket, defect.expires.year) for defect in defects} == {("T-7", 2999)}
    assert load_target("mine.toml").behaviours == {"integer_overflow": "wraps"}
    faults = {"FAULTS": FAULTY["FAULTS"] + " wrong:float32 refuses:uint8"}
    results = collcheck.run("--target=mine.toml", *CELLS, env=faults).results
    new = {id: r["rule"] for id, r in results.items() if r["breaches"] and not r["known"]}
    assert new == {
        cell("float32"): "reduction.exact",
        cell("uint8"): "refusal.declared",
        cell("uint8", "MAX"): "refusal.declared",
    }
    assert results[cell("float64")]["known"]


def test_entries_with_one_reason_share_an_id():
    baseline("faulty", "--reason=Sums are lost.")
    first, second = load_target("mine.toml").known_defects
    assert first.id == second.id != ""


def test_a_second_time_changes_nothing():
    baseline("faulty")
    text = MINE.read_text()
    assert "up to date" in baseline("faulty").stdout
    assert MINE.read_text() == text


def test_its_own_entries_go_once_they_pass():
    baseline("faulty", "--defects-only")
    baseline("healthy", "--defects-only")
    assert MINE.read_text() == TARGET


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_reasons_and_comments_stay(ending):
    MINE.write_bytes(WRITTEN.replace("\n", ending).encode())
    baseline("faulty")
    narrowed, untried, added = load_target("mine.toml").known_defects
    assert (narrowed.reason, narrowed.cells) == ("Sums are lost.", [cell("float64")])
    assert (untried.reason, added.cells) == ("Not tried here.", [cell("int8")])
    text = MINE.read_bytes().decode()
    for words in ("Our backend", "Found in March", "in the kernel", "both widths", "Fixed since"):
        assert words in text
    assert f"# Only on big machines.{ending}[[known_defects]]" in text


def test_a_dry_run_writes_nothing():
    assert "+[[known_defects]]" in baseline("faulty", "--dry-run").stdout
    assert MINE.read_text() == TARGET


def test_a_new_file_extends_the_target_that_was_run():
    assert command("baseline", "faulty", "--out", "lists/ours.toml").status == 0
    target = load_target("lists/ours.toml")
    assert (target.name, target.imports) == ("mine", ["changing_gloo"])
    assert len(target.known_defects) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [('backend = "nccl"\n', "is for nccl"), ("backend = [", "mine.toml: not valid TOML")],
)
def test_a_file_that_does_not_fit_is_left_alone(text, words):
    MINE.write_text(text)
    assert_refused(command("baseline", "faulty", "--target", MINE), words)
    assert MINE.read_text() == text


@given(st.sets(st.sampled_from(IDS)), st.sets(st.sampled_from(IDS)))
def test_patterns_match_the_wanted_cells_and_no_other(wanted, others):
    for outside in (others, IDS):
        found = describe(wanted, outside)
        assert {id for id in {*wanted, *outside} if any(matches(p, id) for p in found)} == wanted


def test_patterns_are_few():
    wanted = [id for id in IDS if id.startswith(("s/a/", "s/ab/"))]
    assert describe(wanted, IDS) == ["s/{a,ab}"]
