"""What the tests of stored runs share: a stand-in's target, two runs of it, and a quick command."""

import contextlib
import io
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from collcheck.cli import main
from conftest import CommandLine, Finished

TARGET = f"""\
backend = "gloo"
imports = ["changing_gloo"]
python_path = ['{Path(__file__).parent / "stand_ins"}']
"""
CELLS = [
    "--ranks=2",
    "-n0",
    "--select=reductions/all_reduce/{float32,float64,int8,int64,uint8}/{SUM,MAX}",
    "--select=behaviours/integer_overflow/int32",
]
FAULTY = {"FAULTS": "wrong:float64 wrong:int8 refuses:int64"}


def cell(dtype, op="SUM"):
    return f"reductions/all_reduce/{dtype}/{op}/ranks=2"


def command(*args):
    """`collcheck ARGS` in this process, for the commands that start no ranks."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["collcheck", *map(str, args)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Finished(ended.value.code, out.getvalue(), err.getvalue(), Path())


def assert_refused(done, *words):
    assert done.status == 2, done.output
    assert len(done.stderr.strip().splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


@cache
def _runs(base):
    collcheck = CommandLine(Path(tempfile.mkdtemp(dir=base)))
    (collcheck.folder / "mine.toml").write_text(TARGET)
    for name, env, status in (("healthy", {}, 0), ("faulty", FAULTY, 1)):
        done = collcheck.run("--target=mine.toml", *CELLS, env=env, out=name)
        assert done.status == status, done.output
    return collcheck.folder


def copy_runs(tmp_path_factory, tmp_path, monkeypatch):
    """Work in a folder that holds mine.toml and its runs, `healthy` and `faulty`."""
    shutil.copytree(_runs(tmp_path_factory.getbasetemp()), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
