"""The terminal summary, Markdown, JUnit and `collcheck report`, on a real run."""

import fcntl
import json
import os
import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from reported import NAME, REFUSED_CELL, SHOWN, TARGET_FILE, WRONG_CELL, run_beside_gloo

from collcheck.render.markup import markdown_block, markdown_table, markdown_text
from collcheck.render.text import printable

RENDERINGS = ("report.html", "summary.md", "junit.xml")
parse = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse
awkward_text = st.lists(
    st.sampled_from([*"\\`*_[]()<>|&~#$!-+=:.\n\t\x02 a1é", "```", "&amp;", "<b>", "1. "])
).map("".join)


@pytest.fixture(scope="module")
def run(module_collcheck):
    finished = run_beside_gloo(module_collcheck)
    assert finished.status == 1, finished.output
    return finished


@pytest.fixture
def killed(run, tmp_path):
    """What SIGKILL leaves: a journal, torn in the middle of its last result."""
    journal = (run.folder / "results.jsonl").read_bytes()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.jsonl").write_bytes(journal[: journal.rindex(b'"Checked"')])
    return tmp_path / "out"


def again(cell):
    options = ["--target", TARGET_FILE, "--seed", "7", "--tier", "smoke"]
    return ["collcheck", "repro", cell, *options]


def inline_tokens(markdown):
    return [child for token in parse(markdown) for child in token.children or ()]


def test_the_summary_says_what_was_found(run):
    summary = run.stdout[run.stdout.index("= collcheck =") :]
    for expected in (
        "gloo: backend gloo, device cpu",
        "WARNING: Not yet run on hardware",
        "1 cell   [bool-sum] bool SUM adds the bytes",
        "expired on 2020-01-01: Bytes are added.",
        "now passes: Fixed long ago.",
        "the run was narrowed (--select",
        f"3 cells  gloo pass, {NAME} wrong: all_reduce; float64",
        f"Verdict: fail. The core is broken on {NAME}. 2 new findings in 4 cells.",
        f"Report: {run.folder / 'report.html'}",
    ):
        assert expected in summary
    assert "\x02" not in summary
    capabilities, _, rest = summary.partition("gloo: backend")
    assert len(capabilities.splitlines()) <= 20
    assert len(rest.splitlines()) <= 60


def test_a_failure_ends_in_a_command_that_a_shell_reads_back(run):
    cell, command = re.search(r"\nERROR  (\S+).*?\n  again +(.*?)\n\n", run.stdout, re.S).groups()
    assert shlex.split(command) == again(cell)


def test_pytest_shows_the_command_too(run, module_collcheck):
    options = ("--target", TARGET_FILE, "--seed", 7, "--tier", "smoke", "--select", WRONG_CELL)
    verbose = module_collcheck.run(*options, "-v", "-n", 0, out="verbose")
    failures = verbose.stdout.partition("= FAILURES =")[2].partition("= collcheck =")[0]
    assert shlex.join(again(WRONG_CELL)) in failures


def test_junit_holds_every_cell_and_keeps_text(run):
    gloo, stand_in = ElementTree.parse(run.folder / "junit.xml").getroot()
    assert (gloo.get("tests"), gloo.get("failures"), gloo.get("errors")) == ("13", "0", "0")
    assert (stand_in.get("name"), stand_in.get("failures")) == (NAME, "4")
    failure = stand_in.find(f"testcase[@name='{REFUSED_CELL}']/failure")
    assert SHOWN in failure.get("message")
    assert failure.text.endswith(shlex.join(again(REFUSED_CELL)))
    assert [error.get("type") for error in stand_in.iter("error")] == ["stale", "stale"]


def test_markdown_says_the_same_and_keeps_text(run):
    markdown = (run.folder / "summary.md").read_text()
    tokens = inline_tokens(markdown)
    assert {token.type for token in tokens} == {"text", "strong_open", "strong_close"}
    texts = {token.content.strip() for token in tokens}
    assert {"collcheck: fail", NAME, "Not yet run on hardware", "Where the targets differ"} <= texts
    assert {f"Bytes are added. {SHOWN}", "Fixed long ago."} <= texts
    refusal, _ = (token.content for token in parse(markdown) if token.type == "fence")
    assert SHOWN in refusal
    assert refusal.endswith(shlex.join(again(REFUSED_CELL)) + "\n")


@given(awkward_text)
def test_any_text_stays_text_in_markdown(text):
    line = " ".join(printable(text).split())
    escaped = markdown_text(text)
    for markdown in (escaped, f"## {escaped}", markdown_table([text], [])):
        tokens = inline_tokens(markdown)
        assert {token.type for token in tokens} <= {"text"}
        assert "".join(token.content for token in tokens) == line
    assert [token.content for token in parse(markdown_block(text))] == [printable(text) + "\n"]


def test_report_writes_the_same_bytes_again_without_torch(run, collcheck, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "out", ignore=lambda *_: RENDERINGS)
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/torch.py").write_text("raise SystemExit('torch was imported')")
    path = os.pathsep.join([str(tmp_path / "blocked"), os.environ.get("PYTHONPATH", "")])
    rendered = collcheck("report", "out", env={"PYTHONPATH": path})
    assert rendered.status == 0, rendered.output
    assert "Verdict: fail." in rendered.stdout
    for name in (*RENDERINGS, "report.json"):
        assert (copy / name).read_bytes() == (run.folder / name).read_bytes(), name


def test_a_killed_run_is_reported_as_incomplete(killed, collcheck):
    rendered = collcheck("report", killed)
    assert (rendered.status, rendered.report["verdict"]) == (0, "incomplete")
    assert "1 cell   ended early, as the cell was cut short" in rendered.stdout
    assert "<h1>Incomplete</h1>" in (killed / "report.html").read_text()
    assert "killed" in ElementTree.parse(killed / "junit.xml").find(".//error").get("message")


def test_a_run_that_is_still_going_gets_no_report_json(killed, collcheck):
    with (killed / "results.jsonl").open() as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        assert collcheck("report", killed).status == 0
    assert {path.name for path in killed.iterdir()} == {"results.jsonl", *RENDERINGS}


def test_bad_input_gets_one_line(run, killed, collcheck, tmp_path):
    (tmp_path / "newer.json").write_text(json.dumps(run.report | {"schema": 99}))
    (tmp_path / "cut.json").write_text(json.dumps(run.report)[:500])
    for arguments, complaint in (
        (["absent"], "absent: No such file"),
        (["."], "holds no run"),
        (["newer.json"], "has schema 99"),
        (["cut.json"], "cut off"),
        ([run.folder, "--out", killed], "holds another run"),
        ([run.folder, "--out", "cut.json"], "cannot write to cut.json"),
    ):
        refused = collcheck("report", *arguments)
        assert (refused.status, refused.output.count("\n")) == (2, 1), refused.output
        assert complaint in refused.stderr
    assert [path.name for path in killed.iterdir()] == ["results.jsonl"]
