"""Lists in `env` and `--env`: each combination is a column, and can be run again alone."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from stored_runs import TARGET, assert_refused, cell, command

from collcheck.common.text import UsageError
from collcheck.engine.options import read_settings
from collcheck.results import provenance
from collcheck.targets.load import load_target

HEALTHY, FAULTY = "mine+FAULTS=none", "mine+FAULTS=wrong:int8"
FILE = TARGET + 'env_prefix = "acme_"\nenv.FAULTS = ["none", "wrong:int8"]\n'
SHELL = {"ACME_MODE": "fast", "ACME_TOKEN": "hunter22", "ACME_URL": "x?hunter22"}


@pytest.fixture(scope="module")
def run(module_collcheck):
    (module_collcheck.folder / "mine.toml").write_text(FILE)
    options = ["--target=mine.toml", r"--env=NOTE=a\,b", "--ranks=2", f"--select={cell('int8')}"]
    return module_collcheck.run(*options, "--tier=smoke", "-n0", env=SHELL)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def targets(*env, file=None):
    if file:
        Path("mine.toml").write_text(file)
    return read_settings({"target": ["mine.toml" if file else "gloo"], "env": env}).targets


def test_each_combination_is_a_column(run):
    outcomes = {result["target"]: result["outcome"] for result in run.report["results"]}
    assert (run.status, outcomes) == (1, {HEALTHY: "pass", FAULTY: "wrong"}), run.output
    assert {each["env"]["NOTE"] for each in run.report["run"]["settings"]["targets"]} == {"a,b"}
    assert len(list(run.folder.glob("rank-logs/main/mine*"))) == 2


def test_a_failure_names_the_command_for_its_own_combination(run, monkeypatch):
    words = shlex.split(re.search(r"collcheck (repro .*)", run.stdout)[1])
    env = [words[at + 1] for at, word in enumerate(words) if word == "--env"]
    monkeypatch.chdir(run.folder.parent)
    (target,) = read_settings({"target": ["mine.toml"], "env": env}, must_run=False).targets
    assert (target.name, target.env) == (FAULTY, {"FAULTS": "wrong:int8", "NOTE": "a,b"})


def test_repro_takes_one_combination():
    done = command("repro", cell("int8"), "--target=gloo", "--env=A=1,2")
    assert_refused(done, "one combination", "--env=A=1")


def test_own_variables_are_recorded_and_hold_a_resumed_run(run, collcheck):
    recorded = {k: v for k, v in run.report["run"]["variables"].items() if k in SHELL}
    assert recorded == {"ACME_MODE": "fast", "ACME_TOKEN": "<withheld>", "ACME_URL": "x?<withheld>"}
    shutil.copytree(run.folder, collcheck.folder / "out")
    done = collcheck.run("--resume", "-n0", env=SHELL | {"ACME_MODE": "slow"})
    assert_refused(done, "ACME_MODE differs")
    done = collcheck.run("--resume", "-n0", "--env=FAULTS=none", env=SHELL)
    assert_refused(done, "the target differs", "--env")


def test_a_baseline_holds_for_one_combination(run, here):
    shared = run.folder.parent / "mine.toml"
    done = command("baseline", run.folder, f"--target={FAULTY}", f"--out={shared}")
    assert_refused(done, "other values of FAULTS")
    assert command("baseline", run.folder, f"--target={FAULTY}").status == 0
    written = load_target("mine+FAULTS_wrong_int8.toml")
    assert (written.name, written.env["FAULTS"], written.env_lists) == (FAULTY, "wrong:int8", {})
    assert written.known_defects
    assert shared.read_text() == FILE


@pytest.mark.parametrize(
    ("env", "endings"),
    [
        (["A=1"], [""]),
        (["A=1, 2", "B=x", "C=p,q"], ["+A=1+C=p", "+A=1+C=q", "+A=2+C=p", "+A=2+C=q"]),
        ([r"A=LL\,Simple,^LL"], ["+A=LL,Simple", "+A=^LL"]),
        (["A=/home/al/x,10.1.2.3,a]b,c"], ["+A=#1", "+A=#2", "+A=#3", "+A=c"]),
        (["A=a:b,a;b"], ["+A=#1", "+A=#2"]),  # their logs would share a folder
        (["MY_TOKEN=hunter2,hunter3"], ["+MY_TOKEN=#1", "+MY_TOKEN=#2"]),
        (["MY_TOKEN=hunter2", "A=hunter2,b"], ["+A=#1", "+A=b"]),
        (["A" * 300 + "=1,2"], ["+#1", "+#2"]),
    ],
)
def test_names(env, endings):
    assert [target.name for target in targets(*env)] == [f"gloo{each}" for each in endings]


@pytest.mark.parametrize("value", ["a,b", "a\\", "\\,", " a ", "", "a=b", "a\\b"])
def test_any_value_can_be_given_again(here, value):
    first, _ = targets(file=f'backend = "gloo"\nenv.A = [{json.dumps(value)}, "other"]')
    assert targets(*first.env_options)[0].env["A"] == value


def test_a_secret_comes_from_the_shell(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter,2")
    (target,) = targets("MY_TOKEN")
    assert (target.env["MY_TOKEN"], target.env_options) == ("hunter,2", ["MY_TOKEN"])


def test_a_child_replaces_values_and_lists(here):
    Path("parent.toml").write_text('backend = "gloo"\nenv = {A = [1, 2], B = 1, C = [1, 2]}')
    found = targets(file='extends = "parent.toml"\nenv = {A = 3, B = [4, 5], D = [6]}')
    assert [each.name for each in found[:2]] == ["mine+C=1+B=4", "mine+C=1+B=5"]
    assert (len(found), found[-1].env) == (4, {"A": "3", "B": "5", "C": "2", "D": "6"})


def test_the_default_prefix_is_the_name_of_the_backend(here, monkeypatch):
    for name in ("ACME_ALGO", "ACMEFOOD", "OTHER_ALGO"):
        monkeypatch.setenv(name, "1")
    Path("parent.toml").write_text('backend = "other"\nenv_prefixes = "OTHER_*"')
    Path("mine.toml").write_text('extends = "parent.toml"\nbackend = "cpu:gloo,cuda:acme"')
    recorded = provenance.variables(read_settings({"target": ["mine.toml"]}))
    assert recorded.keys() & {"ACME_ALGO", "ACMEFOOD", "OTHER_ALGO"} == {"ACME_ALGO"}


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (["NOT_EXPORTED"], "has no value"),
        (["=1"], "no variable's name"),
        (["A=1", "A=2"], "given twice"),
        (["A=1,1"], "a value twice"),
        (["A=1,"], "an empty value"),
        ([r"MY_TOKEN=a\,b"], "export it"),
        ([f"{name}=1,2,3" for name in "ABCD"], "81 combinations"),
    ],
)
def test_a_bad_option_gets_one_line(env, words):
    assert_refused(command("doctor", "gloo", *(f"--env={each}" for each in env)), words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env.A = []", "the list is empty"),
        ("env.A = [1, '1']", "a value twice"),
        ("env.A = [[1]]", "expected text or a number"),
        ("options.A = [1, 2]", "expected text or a number"),
        ("env_prefixes = ['']", "not of the form"),
        ("env_chosen = ['A']", "unknown key"),
    ],
)
def test_a_bad_file_is_refused(here, line, words):
    with pytest.raises(UsageError, match=words):
        targets(file=f'backend = "gloo"\n{line}')
