"""What a backend's author gets: the ranks' output by case, native stacks, gdb and pdb."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from unruly import STAND_INS, assert_nothing_left, start

TARGET = f"""\
backend = "gloo"
imports = ["talkative_gloo"]
python_path = ['{STAND_INS}']
start_timeout = 120
env.VENDOR_KEY = "correct horse"
"""
OPTIONS = ["--target=mine.toml", "--ranks=2", "--tier=smoke"]
WRONG, CRASH, RIGHT = (f"reductions/all_reduce/{d}/SUM/ranks=2" for d in ("int8", "uint8", "int32"))
needs_gdb = pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")


@pytest.fixture(scope="module")
def run(module_collcheck):
    (module_collcheck.folder / "mine.toml").write_text(TARGET)
    cells = [f"--select={cell}" for cell in (WRONG, CRASH)]
    return module_collcheck.run(*OPTIONS, *cells, "-s", "--redact")


def test_each_line_of_a_log_is_under_the_heading_of_its_case(run):
    log = next(run.folder.rglob("rank0.log")).read_text()
    heading = (
        r"\[collcheck\] world (\d+) \| \S+/(\w+)/SUM/ranks=2 \| all_reduce\(.*shape=(\(.*?\)).*"
    )
    sections = re.findall(rf"^{heading}\ntorch\.(\w+) (\(.*?\))", log, re.MULTILINE)
    assert len(sections) == log.count("torch.") > 3
    assert all(section[1:3] == section[3:] for section in sections)
    assert len({world for world, *_ in sections}) > 1
    assert "\x1e" not in log


def test_a_failure_has_the_lines_of_its_own_case(run):
    (breach,) = run.results[WRONG]["breaches"]
    line = f"torch.int8 {tuple(breach['case']['shape'])} with <withheld> in <path>"
    lines = [f"[rank 0] {line}", f"[rank 1] {line}", "[rank 1] <b>fast path\x1b[2J"]
    assert breach["output"].splitlines() == lines
    shown = r"[rank 1] <b>fast path\x1b[2J"
    assert shown in run.stdout.partition("the ranks printed:")[2]
    assert shown in "".join(ElementTree.parse(run.folder / "junit.xml").getroot().itertext())
    assert "[rank 1] &lt;b&gt;fast path" in (run.folder / "report.html").read_text()


def test_the_lines_are_shown_before_the_summary(run):
    live = run.stdout.partition("= collcheck =")[0]
    assert re.search(rf"\| {WRONG} \| all_reduce.*\n\[rank 1\] torch.int8 .* <withheld>", live)
    assert "correct horse" not in run.output and "\x1b" not in run.output


@needs_gdb
def test_a_crash_has_its_native_stack(run):
    (breach,) = run.results[CRASH]["breaches"]
    assert breach["message"].startswith("rank 1 was killed by SIGSEGV")
    assert re.match(r"rank 1, .*\n#0 .*strtod", breach["native_stack"])
    assert "native stack of rank 1" in run.stdout


def debugged(folder, debugger, cell, typed):
    """With a deadline that no call could meet."""
    (folder / "mine.toml").write_text(TARGET)
    options = [*OPTIONS, f"--select={cell}", "--case-timeout=0.01", "--out=out"]
    (folder / "typed").write_text("\n".join(typed) + "\n")
    options.append(f"--debugger={debugger}")
    with (
        (folder / "typed").open() as keyboard,
        start(folder, "run", *options, env={"HOME": str(folder)}, stdin=keyboard) as process,
    ):
        output = "".join(process.communicate(timeout=300))
    assert_nothing_left(folder)
    return process.returncode, output, json.loads((folder / "out/report.json").read_text())


def test_pdb_stops_in_the_backend_and_the_run_cannot_pass(tmp_path, collcheck):
    typed = ["tbreak talkative_gloo.py:13", "c", "!__import__('time').sleep(1)"]
    typed += ["p dist.get_rank(), tensor.dtype", "c"]
    status, output, report = debugged(tmp_path, "pdb:1", RIGHT, typed)
    assert "(1, torch.int32)" in output
    assert [result["outcome"] for result in report["results"]] == ["pass"]
    assert (status, report["verdict"]) == (2, "incomplete")
    assert "--debugger pdb:1" in collcheck("verify", "out").stdout
    assert "does not go with --debugger" in collcheck.run("--resume").stderr


@needs_gdb
def test_gdb_stops_at_the_crash(tmp_path):
    (tmp_path / ".gdbinit").write_text("set auto-solib-add off")  # torch's symbols take long
    typed = ["continue", "sharedlibrary libc.so", "backtrace 1"]
    status, output, report = debugged(tmp_path, "gdb:1", CRASH, typed)
    assert status == 1
    assert re.search(r"received signal SIGSEGV(.|\n)*#0 .*strtod", output)
    assert report["results"][0]["message"].startswith("rank 1 was killed by SIGSEGV")
