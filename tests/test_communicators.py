"""Communicator targets on live ranks: right ones pass, and each kind of defect is named."""

import ast
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stored_runs import command

from collcheck.engine.catalogue import planned
from collcheck.engine.runner import Runner
from collcheck.repro.reproduce import Reproduction
from collcheck.repro.search import find_cell
from collcheck.results.settings import Settings
from collcheck.targets.load import load_target

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs" / "communicators.md").read_text()
FILES = dict(re.findall(r"```(?:toml|python)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = [shlex.split(line) for line in re.findall(r"^\$ collcheck (.*)", PAGE, re.MULTILINE)]
ABOUT_REFUSED_CALLS = r"\+(op|dtype|kernel)|/(op|dtype)/|avg|min_max"
STAND_INS = f"python_path = '{TESTS / 'stand_ins'}'\n"
FAULTY = f"""\
communicator = "stand_in_communicators:Faulty"
{STAND_INS}
[[lossy]]
collectives = "all_reduce"
error = 0.004
"""
OTHERS = {
    "whole": f"""\
communicator = "stand_in_communicators:Whole"
{STAND_INS}
[[lossy]]
collectives = ["all_reduce", "all_gather"]
dtypes = "float16"
error = 0.004
""",
    "narrow": f"""\
communicator = "stand_in_communicators:Narrow"
options.preload = "stand_in_communicators"  # which is found only on `python_path`
{STAND_INS}
[[tensor_sizes]]
least = 64
greatest = 262144
multiple = 16
""",
}


def test_the_page(collcheck):
    for name, text in FILES.items():
        (collcheck.folder / name).write_text(text)
    assert len((FILES["mycomm.py"] + FILES["mycomm.toml"]).splitlines()) < 15
    doctor, plain, lossy = COMMANDS
    assert "methods   all_reduce" in collcheck(*doctor).stdout

    run = collcheck(*plain, "-n0", "--out", "out")
    assert (run.status, run.report["verdict"]) == (0, "pass"), run.output
    assert run.report["capabilities"] == {"mycomm": {}}
    assert "Implemented: all_reduce\nMissing: all_gather, " in run.stdout
    assert "apabilities" not in run.stdout
    for result in run.results.values():
        is_taken = result["op"] in (None, "SUM") and result["dtype"] in (None, "float32")
        if is_taken and not re.search(ABOUT_REFUSED_CALLS, result["id"]):
            assert result["outcome"] == "pass", result["id"]
    assert command("verify", run.folder).status == 0
    required = command("verify", run.folder, "--require", "core")
    assert required.status == 1
    assert "cannot be had from a communicator" in required.stdout

    run = collcheck(*lossy, "-n0", "--out", "lossy", out="lossy")
    assert (run.status, run.report["verdict"]) == (0, "pass"), run.output
    ((loss,),) = run.report["lossy"].values()
    assert 0.003 < loss["measured"] < 1 / 254 < loss["declared"]
    line = re.search(r"^Lossy .* measured in ", PAGE, re.MULTILINE)[0]
    pages = [(run.folder / name).read_text() for name in ("summary.md", "report.html")]
    for text in (run.stdout, *pages):
        assert line in text.replace("\\", "")


def test_right_communicators_pass(collcheck):
    for name, text in OTHERS.items():
        (collcheck.folder / f"{name}.toml").write_text(text)
    cells = [
        "{reductions,movement}/*/{float16,int32}{,/SUM,/MAX}/ranks=3",
        "layouts/*/{step,expanded}/all",
        "sizes/short/{all_reduce/SUM,all_to_all_single}",
        "{barrier/barrier,forms,roots,exploration,world,behaviours/rounding,state/mixed}",
    ]
    targets = [f"--target={name}.toml" for name in OTHERS]
    run = collcheck.run(*targets, "--tier=smoke", "-n0", *(f"--select={each}" for each in cells))
    assert (run.status, run.report["verdict"]) == (0, "pass"), run.output
    assert run.report["environment"]["whole"]["stand_in"] == "1.0"
    assert "Where the targets differ" in run.stdout
    results = run.report["results"]
    whole = {each["id"]: each["outcome"] for each in results if each["target"] == "whole"}
    assert whole.pop("sizes/short/all_to_all_single/ranks=3") == "unsupported"
    assert set(whole.values()) == {"pass"}
    # It has neither float32 nor short tensors, and so gets bfloat16 in whole vectors.
    narrow = {each["id"]: each["outcome"] for each in results if each["target"] == "narrow"}
    for cell in ("sizes/short/all_reduce/SUM", "exploration/cases", "behaviours/rounding/float16"):
        assert narrow[f"{cell}/ranks=3"] == "pass"


def test_a_library_that_is_switched_off_does_not_pass(collcheck):
    text = f'communicator = "stand_in_communicators:SwitchedOff"\n{STAND_INS}'
    (collcheck.folder / "off.toml").write_text(text)
    cells = "--select={sizes/empty,reductions/all_reduce/float32/SUM}"
    run = collcheck.run("--target=off.toml", "--tier=smoke", "--ranks=1,2", "-n0", cells)
    assert {each["ranks"] for each in run.results.values() if each["outcome"] == "pass"} == {1, 2}
    assert run.report["verdict"] == "incomplete"


def test_a_lossy_process_group(tmp_path):
    lossy = FAULTY.partition("[[lossy]]")[2]
    text = f'backend = "gloo"\nimports = "lossy_gloo"\n{STAND_INS}[[lossy]]{lossy}'
    (tmp_path / "mine.toml").write_text(text)
    target = load_target(str(tmp_path / "mine.toml"))
    settings = Settings(targets=[target], ranks={"mine": [3]}, tier="smoke")
    with closing(Runner(settings, tmp_path, reruns=False)) as runner:
        settings.select = ["reductions/all_reduce/float32/SUM"]
        result = runner.run_cell(*planned(settings)[0])
    assert result.outcome == "pass"
    assert 0.002 < result.lossy[0].measured < 0.004


DEFECTS = {
    "reductions/all_reduce/int8/SUM": ("wrong", "reduction.exact", "elements of `tensor` differ"),
    "reductions/all_reduce/int16/SUM": ("wrong", "tensor.neighbours", "1 before its start"),
    "reductions/all_reduce/int32/SUM": ("wrong", "tensor.input", "holds neither its old values"),
    "reductions/all_reduce/int64/SUM": ("error", "call.result", "all_reduce returned None"),
    "reductions/all_reduce/uint8/SUM": ("hang", "call.returns", "in all_reduce"),
    "reductions/all_reduce/float32/SUM": ("wrong", "lossy.bound", "leaving out the input of rank"),
    "reductions/all_reduce/float64/SUM": ("wrong", "lossy.bound", "stale or mixed-up scales"),
    "reductions/all_reduce/bfloat16/SUM": ("wrong", "lossy.bound", "values from before the call"),
    "movement/all_gather/float32": ("wrong", "tensor.metadata", "came back as a tensor that has"),
    "movement/broadcast/float32": ("error", "call.result", "returned a meta tensor"),
    "movement/broadcast/int32": ("error", "call.result", "the layout torch.sparse_coo"),
    "barrier/barrier/sync": ("wrong", "barrier.waits", "was held back"),
    "world/teardown": ("error", "world.teardown", "KeyError: 'buffer'"),
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    (folder / "faulty.toml").write_text(FAULTY)
    given = {"target": [str(folder / "faulty.toml")], "tier": "smoke", "case_timeout": "3"}
    settings, _, _ = find_cell("world/device/ranks=3", given)
    with closing(Runner(settings, folder / "logs", reruns=False)) as runner:
        yield runner


def cell_and_check(runner, name):
    cells = planned(runner.settings)
    return next((cell, check) for _, cell, check in cells if cell.id == f"{name}/ranks=3")


@pytest.mark.parametrize("name", DEFECTS)
def test_a_defect_is_found_and_explained(faulty, name):
    outcome, rule, words = DEFECTS[name]
    result = faulty.run_cell("faulty", *cell_and_check(faulty, name))
    (breach,) = (each for each in result.breaches if each.rule == rule)
    assert breach.outcome == outcome
    assert words in f"{breach.message} {breach.cause}"


def test_a_script_needs_only_torch_and_the_class(faulty, tmp_path):
    cell, check = cell_and_check(faulty, "reductions/all_reduce/float32/SUM")
    script = Reproduction(faulty, cell, print).script(check, None, [])  # which has seen it fail
    imports = [each for each in ast.walk(ast.parse(script)) if isinstance(each, ast.Import)]
    packages = {alias.name.partition(".")[0] for each in imports for alias in each.names}
    assert packages - sys.stdlib_module_names == {"torch"}
    assert len(script.splitlines()) <= 35, script
    (tmp_path / "fixed.py").write_text(script.replace(":Faulty", ":Whole"))
    assert subprocess.run([sys.executable, tmp_path / "fixed.py"], timeout=120).returncode == 0
