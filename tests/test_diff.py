"""`collcheck diff` names each kind of change, from stored runs and from snapshots alike."""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from stored_runs import assert_refused, cell, command, copy_runs

from collcheck.results.brace_patterns import compressed, expanded
from collcheck.results.snapshot import load_snapshots, snapshot_text

MARKUP = "<script>x</script>|\x02"
CRASH = {"outcome": "crash", "rule": "call.survives", "message": ""}


@pytest.fixture(autouse=True)
def _runs(tmp_path_factory, tmp_path, monkeypatch):
    copy_runs(tmp_path_factory, tmp_path, monkeypatch)


def edited(run, edit):
    """A stand-in for a later run: this one's report, changed."""
    report = json.loads(Path(run, "report.json").read_text())
    edit(report, {result["id"]: result for result in report["results"]})
    Path("edited.json").write_text(json.dumps(report))
    return "edited.json"


def sections(done):
    blocks = (block.partition("\n") for block in done.stdout.split("\n\n")[1:-1])
    return {heading: body for heading, _, body in blocks}


def test_regressions_and_lost_support():
    done = command("diff", "healthy", "faulty")
    assert (done.status, list(sections(done))) == (1, ["Regressions: 2", "Support lost: 2"])
    for dtype in ("float64", "int8"):
        assert f"all_reduce/{dtype}/SUM/ranks=2: pass -> wrong" in sections(done)["Regressions: 2"]


def test_fixes_and_gained_support():
    done = command("diff", "faulty", "healthy")
    assert (done.status, list(sections(done))) == (0, ["Fixes: 2", "Support gained: 2"])


def known(*ids):
    return lambda report, results: [results[id].update(known=True) for id in ids]


@pytest.mark.parametrize(
    ("edit", "status", "headings"),
    [
        (lambda report, cells: None, 0, []),
        (known(cell("int8")), 0, []),
        (lambda report, cells: report["results"].pop(), 1, ["No longer run: 1"]),
        (lambda _, cells: cells[cell("uint8")].update(outcome="not_run"), 1, ["No longer run: 1"]),
        (lambda _, cells: cells[cell("int8")]["breaches"].append(CRASH), 1, ["Regressions: 1"]),
        (lambda _, c: c[cell("int64")]["counts"].update({"pass": 1}), 0, ["Support gained: 1"]),
        (
            lambda report, _: report["behaviours"]["mine"].update({"integer_overflow/int32": "x"}),
            0,
            ["Changed behaviours: 1"],
        ),
    ],
)
def test_each_kind_of_change(edit, status, headings):
    done = command("diff", "faulty", edited("faulty", edit))
    assert (done.status, list(sections(done))) == (status, headings)


def test_listing_a_new_failure_does_not_hide_it_unless_the_draws_differ():
    waive = known(cell("int8"), cell("float64"))
    assert "Regressions: 2" in command("diff", "healthy", edited("faulty", waive)).stdout
    explore = lambda r, cells: [waive(r, cells), r["run"]["settings"].update(explore=True)]  # noqa: E731
    assert "Regressions" not in command("diff", "healthy", edited("faulty", explore)).stdout


def test_the_diff_says_which_run_is_worse():
    for order in (("healthy", "faulty"), ("faulty", "healthy")):
        for output in ([], ["--markdown=-"], ["--html=-"]):
            said = command("diff", *order, *output).stdout
            assert "faulty (mine) is worse than healthy (mine) in 4 cells." in said


@pytest.mark.parametrize("is_known", [False, True])
def test_an_error_that_turns_silently_wrong_is_worse(is_known):
    def raises(report, cells):
        breach = {"outcome": "error", "rule": "call.no_fault", "message": ""}
        cells[cell("int8")].update(outcome="error", breaches=[breach], known=True)

    Path(edited("faulty", raises)).rename("raises.json")
    silent = edited("faulty", known(cell("int8"))) if is_known else "faulty"
    done = command("diff", "raises.json", silent)
    assert (done.status, list(sections(done))) == (1, ["Silently wrong instead of raising: 1"])
    back = command("diff", silent, "raises.json")
    assert (back.status, list(sections(back))) == (0, ["Raising instead of silently wrong: 1"])


def with_capabilities(name, tier=None, **statuses):
    """A snapshot of the healthy run, with other capabilities."""
    (snapshot,) = load_snapshots(Path("healthy"))
    changed = replace(snapshot, capabilities=statuses, tier=tier or snapshot.tier)
    Path(name).write_text(snapshot_text([changed]))
    return name


def test_capabilities_come_first():
    old = with_capabilities("a.toml", ddp="works", moe="missing", zero="missing", hsdp="works")
    new = with_capabilities("b.toml", ddp="defective", moe="works", zero="defective")
    done = command("diff", old, new, "--markdown=changes.md", "--html=grid.html")
    assert done.status == 1
    assert sections(done) == {
        "Capabilities lost: 1": "  ddp: works -> defective",
        "Capabilities gained: 1": "  moe: missing -> works",
        "Capabilities that still do not work: 1": "  zero: missing -> defective",
    }
    for text in (done.stdout, Path("changes.md").read_text(), Path("grid.html").read_text()):
        assert "1 lost and 1 gained, of 3 checked in both. 1 more could not be compared." in text
    against_faulty = command("diff", "healthy", "faulty").stdout.splitlines()
    assert against_faulty[1].startswith("  Capabilities: ")


def test_a_capability_that_one_run_did_not_check_is_neither_gained_nor_lost():
    old = with_capabilities("a.toml", ddp="works", moe="not_checked")
    for new in ({"ddp": "not_checked", "moe": "works"}, {}):
        done = command("diff", old, with_capabilities("b.toml", **new))
        assert (done.status, sections(done)) == (0, {})


def test_a_capability_that_only_more_cases_show_defective_is_no_regression():
    old = with_capabilities("a.toml", tier="smoke", ddp="works")
    done = command("diff", old, with_capabilities("b.toml", tier="full", ddp="defective"))
    assert done.status == 0
    assert "had other cases" in sections(done)["Capabilities lost: 1"]


def test_a_snapshot_holds_the_capabilities():
    report = json.loads(Path("faulty/report.json").read_text())
    statuses = {name: each["status"] for name, each in report["capabilities"]["mine"].items()}
    command("snapshot", "faulty", "--out=s.toml")
    assert load_snapshots(Path("s.toml"))[0].capabilities == statuses != {}


def test_only_the_cells_that_both_ran():
    def fewer(report, cells):
        report["results"].remove(cells[cell("uint8")])
        cells[cell("float32")].update(outcome="not_run")

    later = edited("healthy", fewer)
    assert "add --common-cells" in command("diff", "healthy", later).stdout
    done = command("diff", "healthy", later, "--common-cells", "--html=grid.html")
    assert (done.status, sections(done)) == (0, {})
    assert "9 ran in both, 2 only before and 0 only after" in done.stdout
    assert "absent" not in Path("grid.html").read_text()
    assert command("diff", "healthy", edited("faulty", fewer), "--common-cells").status == 1
    nothing = edited("healthy", lambda report, _: report["results"].clear())
    assert_refused(command("diff", "healthy", nothing, "--common-cells"), "no cell in common")


def test_a_whole_cell_id_is_selected():
    done = command("diff", "healthy", "faulty", "--select", cell("int64"))
    assert sections(done) == {"Support lost: 1": f"  {cell('int64')}: pass -> unsupported"}
    assert command("diff", "healthy", "faulty", "--select", cell("uint8")).status == 0


def test_variables_that_differ_are_named():
    def with_variables(report, _):
        report["run"]["variables"] |= {"NCCL_ALGO": "Tree"}
        report["run"]["settings"]["targets"][0]["env"] = {"MY_FAST_PATH": "1"}

    command("snapshot", edited("healthy", with_variables), "--out=later.toml")
    done = command("diff", "healthy", "later.toml", "--html=grid.html")
    assert done.status == 0
    assert sections(done)["Changed environment variables: 1"] == "  NCCL_ALGO: absent -> Tree"
    assert "  MY_FAST_PATH: absent -> 1" in done.stdout.partition("in the target's env")[2]
    assert "env.MY_FAST_PATH" in Path("grid.html").read_text()
    # An older snapshot holds none, which does not mean that none was set.
    (snapshot,) = load_snapshots(Path("healthy"))
    Path("older.toml").write_text(snapshot_text([replace(snapshot, variables=None, env=None)]))
    assert sections(command("diff", "older.toml", "later.toml")) == {}


def test_a_snapshot_stands_for_its_run():
    for run in ("healthy", "faulty"):
        assert command("snapshot", run, "--out", f"{run}.toml").status == 0
    from_runs = command("diff", "healthy", "faulty").stdout
    assert command("diff", "healthy.toml", "faulty.toml").stdout == from_runs
    assert "no change" in command("diff", "faulty.toml", "faulty").stdout


def test_a_snapshot_replaces_only_a_snapshot():
    assert_refused(command("snapshot", "faulty", "--out", "mine.toml"), "is not a snapshot")
    assert [command("snapshot", "faulty", "--out", "s.toml").status for _ in range(2)] == [0, 0]


def test_a_snapshot_that_is_cut_off_anywhere_is_refused():
    lines = command("snapshot", "faulty").stdout.rstrip().splitlines(keepends=True)
    for length in range(len(lines)):
        Path("cut.toml").write_text("".join(lines[:length]))
        assert_refused(command("diff", "cut.toml", "faulty"), "cut off")


def test_text_stays_text_in_the_grid_and_in_markdown():
    later = edited("faulty", lambda report, _: report["environment"]["mine"].update(torch=MARKUP))
    done = command("diff", "healthy", "faulty", later, "--html=grid.html", "--markdown=-")
    assert done.status == 1
    assert r"\<script\>x\</script\>\|\\x02" in done.stdout
    page, tags, texts = HTMLParser(), [], []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), texts.append
    page.feed(Path("grid.html").read_text())
    assert tags.count("script") == 1  # the page's own
    assert {r"<script>x</script>|\x02", "healthy", "faulty", "edited.json", "wrong"} <= set(texts)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["healthy"], "two runs"),
        (["healthy", "nowhere"], "nowhere: No such file"),
        (["healthy", "faulty", "--select=nothing"], "matches no cell"),
        (["healthy", "."], "holds no run"),
        (["healthy", "mine.toml"], "not a collcheck snapshot"),
        (["healthy", "faulty", "--html=faulty/report.json"], "would overwrite"),
    ],
)
def test_bad_usage(arguments, words):
    assert_refused(command("diff", *arguments), words)


@given(
    st.sets(
        st.lists(
            st.sampled_from(["a", "B", "c,d", "ranks=1", "ranks=2"]), min_size=1, max_size=4
        ).map("/".join)
    )
)
def test_products_give_back_their_ids(ids):
    assert sorted(id for text in compressed(ids) for id in expanded(text)) == sorted(ids)
