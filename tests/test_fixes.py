"""`diff`, the review of known defects and `baseline` never take a refusal for a fix."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from stored_runs import CELLS, TARGET, cell, command, copy_runs

from collcheck.audit.baseline import Baseline
from collcheck.engine.waivers import Review, waivers_of
from collcheck.results.model import Result
from collcheck.results.store import load_report
from collcheck.spec.cases import Case
from collcheck.spec.outcomes import Breach
from collcheck.targets.declarations import KnownDefect
from collcheck.targets.load import load_target

LOST = "Support lost in cells that failed: 1"
REFUSED = "Refused instead of failing, so still not working: 1"


@pytest.fixture(autouse=True)
def _runs(tmp_path_factory, tmp_path, monkeypatch):
    copy_runs(tmp_path_factory, tmp_path, monkeypatch)


def stored(name, outcome, rule=None, passed_over=0, **others):
    """A stand-in for a run: the healthy one, with one cell changed."""
    report = json.loads(Path("healthy/report.json").read_text())
    result = next(each for each in report["results"] if each["id"] == cell("int8"))
    counts = {outcome: 1} | {key.removesuffix("ed_"): n for key, n in others.items()}
    result.update(outcome=outcome, counts=counts, passed_over=passed_over)
    result["breaches"] = [{"outcome": outcome, "rule": rule, "message": ""}] if rule else []
    Path(f"{name}.json").write_text(json.dumps(report))
    assert command("snapshot", f"{name}.json", "--out", f"{name}.toml").status == 0


@pytest.mark.parametrize(
    ("before", "others", "after", "heading"),
    [
        ("wrong reduction.exact", {}, {"outcome": "unsupported"}, LOST),
        ("wrong reduction.exact", {}, {"outcome": "unsupported", "passed_": 2}, LOST),
        ("crash call.survives", {"passed_": 3}, {"outcome": "unsupported"}, LOST),
        ("crash call.survives", {}, {"outcome": "unsupported"}, REFUSED),
        ("hang call.returns", {"passed_": 3}, {"outcome": "unsupported", "passed_": 3}, REFUSED),
        ("error call.no_fault", {}, {"outcome": "unsupported"}, REFUSED),
        ("error refusal.clean", {}, {"outcome": "unsupported"}, REFUSED),
        ("wrong refusal.required", {}, {"outcome": "unsupported"}, REFUSED),
        ("wrong reduction.exact", {}, {"outcome": "pass", "passed_over": 1}, REFUSED),
        (
            "wrong reduction.exact",
            {"passed_over": 1},
            {"outcome": "pass", "passed_over": 1},
            "Fixes: 1",
        ),
        (
            "wrong reduction.exact",
            {"unsupported": 1},
            {"outcome": "unsupported", "passed_": 1},
            "Fixes: 1",
        ),
    ],
)
def test_diff_tells_a_refusal_from_a_fix(before, others, after, heading):
    stored("old", *before.split(), **others)
    stored("new", **after)
    for suffix in ("json", "toml"):
        done = command("diff", f"old.{suffix}", f"new.{suffix}")
        assert headings(done) == [heading]
        assert done.status == (heading == LOST)


def headings(done):
    return [block.partition("\n")[0] for block in done.stdout.split("\n\n")[1:-1]]


def test_a_known_defect_whose_call_now_raises_is_shown_and_kept(collcheck):
    assert command("baseline", "faulty", "--target=mine.toml", "--defects-only").status == 0
    before = load_target("mine.toml").known_defects
    faults = {"FAULTS": "refuses:float64 refuses:int8"}
    later = collcheck.run("--target=mine.toml", *CELLS, "--strict", env=faults)
    assert (later.status, {w["status"] for w in later.report["waivers"]}) == (0, {"refused"})
    texts = [(later.folder / name).read_text() for name in ("summary.md", "report.html")]
    for text in (later.stdout, command("verify", "out").stdout, *texts):
        assert "its calls are refused" in text
        assert "now passes" not in text.lower()
    assert "kept, as its calls are refused" in command("baseline", "out", "--defects-only").stdout
    assert load_target("mine.toml").known_defects == before


def test_baseline_narrows_an_entry_only_by_the_cells_that_pass():
    cells = [cell("{float64,int64,uint8}")]  # still wrong, now refused, and fixed
    Path("mine.toml").write_text(
        f'{TARGET}[[known_defects]]\nreason = "Sums."\noutcome = "wrong"\ncells = {cells}\n'
    )
    assert command("baseline", "faulty", "--target=mine.toml").status == 0
    assert load_target("mine.toml").known_defects[0].cells == [cell("{float64,int64}")]


def review_of(changes):
    """Of a stand-in for a whole run, in which every cell passes but for the changes."""
    report = load_report(Path("healthy"))
    report.results = []
    for each in Review(report, "mine").cells.values():
        fields = {"outcome": "pass", "counts": {"pass": 1}, "calls": 1, "cut_short": False}
        report.results.append(replace(Result.planned("mine", each), **fields | changes(each)))
    return Review(report, "mine")


def refusing(*prefixes, dtype=None):
    refused = {"outcome": "unsupported", "counts": {"unsupported": 1}}
    return lambda each: (
        refused if each.id.startswith(prefixes) or (dtype and each["dtype"] == dtype) else {}
    )


def changing(**fields):
    return lambda each: fields if each.id == cell("int8") else {}


SUMS = {"cells": ["reductions/all_reduce/*/SUM"]}
CRASH = Breach("crash", "call.survives", "", Case("all_reduce", "int8", "SUM"))


@pytest.mark.parametrize(
    ("entry", "changes", "status"),
    [
        (SUMS, refusing(), "passes"),
        (SUMS, refusing(dtype="int16"), "passes"),
        (SUMS, refusing(dtype="float64"), "passes"),
        ({"cells": ["reductions/all_reduce/float32"]}, refusing(cell("float32", "BAND")), "passes"),
        (SUMS, refusing("reductions/all_reduce/float64"), "refused"),
        (SUMS, refusing("reductions/all_reduce"), "refused"),
        ({"cells": [cell("{int16,int8}")]}, refusing(dtype="int16"), "refused"),
        ({"cells": [cell("int8")]}, changing(passed_over=1), "refused"),
        ({"cells": [cell("int8")], "rule": ["refusal.required"]}, refusing(dtype="int8"), "passes"),
        (SUMS, changing(outcome="crash", breaches=[CRASH]), "fails_otherwise"),
        (SUMS, changing(counts={"pass": 1, "not_run": 2}, untried={"a hang": 2}), "not_tried"),
        (SUMS, changing(ended_early=True), "not_tried"),
    ],
)
def test_the_status_of_an_entry_that_was_not_seen(entry, changes, status):
    defect = KnownDefect(reason="Sums.", outcome=["wrong"], **entry)
    assert review_of(changes).status(defect) == status


def with_torchs_defects(run):
    """A stand-in for a run on a torch with two defects, of which `faulty` shows the first."""
    report = load_report(Path(run))
    (target,) = report.run.settings.targets
    target.torch_defects = [
        KnownDefect(reason=f"Lost {dtype}.", outcome=["wrong"], cells=[cell(dtype)])
        for dtype in ("int8", "uint8")
    ]
    return report


def test_a_backend_that_escapes_a_defect_of_torch_is_not_stale():
    waivers = waivers_of(with_torchs_defects("faulty"))
    assert [(w.status, w.staleness) for w in waivers] == [("seen", None), ("escaped", None)]


def test_baseline_does_not_repeat_a_defect_of_torch():
    report = with_torchs_defects("faulty")
    added = Baseline(report, "mine", report.run.settings.targets[0]).new_defects(None)
    assert [entry["cells"] for entry in added] == [[cell("float64")]]
