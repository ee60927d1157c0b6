"""Logs are limited and never crowd out a stack, and ranks leave no process behind."""

import json
import re
import shlex
from contextlib import suppress
from subprocess import TimeoutExpired

import pytest
from unruly import STAND_INS, TARGET, assert_nothing_left, start

from collcheck.common.withholding import Secrets
from collcheck.ranks.logs import LOG_LIMIT, Log, append_to_log

COMMAND = f"{{python}} {shlex.quote(str(STAND_INS / 'launch.py'))} {{size}} {{script}}"
LAUNCHERS = {"fork": "", "mpirun": f'launcher = "mpirun"\noptions.command = {json.dumps(COMMAND)}'}


@pytest.fixture(scope="module", params=["fork", pytest.param("mpirun", marks=pytest.mark.slow)])
def flooded(request, tmp_path_factory):
    """The folder, the results by dtype, and the largest size that a log had at any look."""
    folder = tmp_path_factory.mktemp("flood")
    (folder / "mine.toml").write_text(TARGET + LAUNCHERS[request.param])
    options = ["--target=mine.toml", "--ranks=2", "-n0", "--case-timeout=2", "--out=out"]
    cells = "--select=reductions/all_reduce/{int8,uint8}/SUM"
    largest = 0
    with start(folder, "run", "--tier=smoke", *options, cells, env={"MANNER": "floods"}) as run:
        while run.returncode is None:
            largest = max([largest, *(log.stat().st_size for log in folder.rglob("*.log"))])
            with suppress(TimeoutExpired):
                run.communicate(timeout=0.1)
    results = json.loads((folder / "out/report.json").read_text())["results"]
    return folder, {result["dtype"]: result for result in results}, largest


def test_the_limit_holds_while_the_run_is_going(flooded):
    assert LOG_LIMIT // 2 < flooded[2] <= LOG_LIMIT


def test_a_log_keeps_its_head_and_its_tail(flooded):
    text = max((log.read_text() for log in flooded[0].rglob("*.log")), key=len)
    head, tail = re.split(r"\[collcheck left out \d+ bytes here\]", text)
    assert "the first line" in head
    assert "crashes_here" in tail


def test_the_report_has_the_stack(flooded):
    hang, crash = flooded[1]["int8"], flooded[1]["uint8"]
    assert (hang["outcome"], crash["outcome"]) == ("hang", "crash")
    assert "stalls_here" in hang["message"] and "still trying" not in hang["message"]
    assert "crashes_here" in crash["message"]


def test_detached_processes_end_with_the_run(flooded):
    assert len((flooded[0] / "daemons").read_text().split()) >= 5
    assert_nothing_left(flooded[0])


@pytest.mark.parametrize("chunk", [b"a line\n" * 9000, b"x" * 70_000, b"y\n" * LOG_LIMIT], ids=len)
def test_every_byte_is_kept_or_counted(tmp_path, chunk):
    for _ in range(40):
        append_to_log(tmp_path / "log", chunk)
    text = (tmp_path / "log").read_bytes()
    head, left_out, tail = re.split(rb"\n\[collcheck left out (\d+) bytes here\]\n", text)
    assert len(text) <= LOG_LIMIT
    assert min(len(head), len(tail)) > LOG_LIMIT // 8
    assert len(head) + int(left_out) + len(tail) == 40 * len(chunk)


@pytest.mark.parametrize("before", [b"", b"x" * 65_530], ids=len)
def test_a_secret_is_withheld_however_it_is_split(tmp_path, before):
    log = Log(tmp_path / "log", Secrets({"KEY": "correct horse"}))
    for chunk in (before, *(bytes([byte]) for byte in b"\xff correct horse, correct horse")):
        log.write(chunk)
    log.flush()
    assert (tmp_path / "log").read_bytes() == before + b"\xff <withheld>, <withheld>"
