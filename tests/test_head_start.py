"""A run of a few cells starts its fork server early. That must change nothing but the time."""

import os

import pytest
from unruly import assert_nothing_left, start

from collcheck.ranks import head_start
from collcheck.ranks.server_process import environment_for
from collcheck.targets.load import load_target

CELL = ["--select=world/identity", "--ranks=1"]
# Python imports this in every new process. It notes the arguments of each fork server.
NOTING = """\
import os, sys
if "collcheck.ranks.server" in " ".join(sys.orig_argv):
    with open("servers", "a") as notes:
        print(os.environ.get("FLAVOUR"), *sys.orig_argv[5:], file=notes)
"""
EARLY = "collcheck.worker.steps"


def noting_servers(folder):
    (folder / "sitecustomize.py").write_text(NOTING)
    return {"PYTHONPATH": f"{folder}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}


def test_only_the_first_target_takes_the_early_server(collcheck):
    env = noting_servers(collcheck.folder)
    run = collcheck.run("--target=gloo", "--env=FLAVOUR=a,b", *CELL, env=env)
    assert run.status == 0, run.output
    assert (collcheck.folder / "servers").read_text().splitlines() == [f"a {EARLY}", "b"]
    assert "collcheck 0." in run.stdout
    assert "rootdir" not in run.stdout and "configfile" not in run.stdout


@pytest.mark.parametrize("changed", ["target", "shell"])
def test_a_server_with_other_variables_is_ended_and_not_used(monkeypatch, changed):
    target = load_target("gloo")
    with head_start.offering(target):
        (server,) = head_start._waiting
        if changed == "shell":
            monkeypatch.setenv("FLAVOUR", "other")
        else:
            target.env["FLAVOUR"] = "other"
        assert head_start.take(environment_for(target.env)) is None
        assert server.process.returncode is not None and not server.folder.exists()


@pytest.mark.parametrize("command", [["run", "--select"], ["repro"]], ids=" ".join)
def test_bad_usage_leaves_no_early_server(tmp_path, command):
    process = start(tmp_path, *command, "no/such/cell")
    assert "no/such/cell" in process.communicate(timeout=200)[1]
    assert_nothing_left(tmp_path)


def test_a_target_in_a_pipe_is_read_only_once(tmp_path):
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write('backend = "gloo"')
    with open(reading):
        run = start(tmp_path, "run", f"--target=/dev/fd/{reading}", *CELL, pass_fds=[reading])
    output = run.communicate(timeout=200)
    assert run.returncode == 0, output
