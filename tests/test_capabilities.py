"""Capabilities follow from true outcomes, and every summary opens with them."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from recorded_needs import record
from stored_runs import assert_refused, command

from collcheck.results.store import load_report
from collcheck.spec.needs import recorded_needs

ROOT = Path(__file__).parent.parent
CORE_CALLS = "{all_reduce,reduce,broadcast,all_gather}"
CELLS = [
    "world",
    "workloads/fsdp2/plain",
    "workloads/moe/plain",
    f"{{reductions,movement}}/{CORE_CALLS}/{{float32,int32}}",
    "{reductions,movement}/{all_gather_single,reduce_scatter_single}/float32",
    "movement/*all_to_all_single/{float32,int64}",
    "layouts/all_reduce/step",
]
SMOKE = ["--tier=smoke", "-n0", *(f"--select={cells}" for cells in CELLS)]
WAIVE_ALL = '[[known_defects]]\nreason = "All is known."\noutcome = ["wrong", "error"]\n'
# Stand-ins, as code that a target imports.
LACKING = """
import torch.distributed as dist
def refuse(*args, **kwargs):
    raise NotImplementedError("not yet")
dist.reduce = dist.reduce_scatter_single = dist.reduce_scatter_tensor = refuse
"""
WRONG_WHEN_LONG = """
import torch.distributed as dist
real = dist.all_gather_single
def all_gather_single(output, given, *args, **kwargs):
    work = real(output, given, *args, **kwargs)
    if given.dim() == 1 and given.numel() > 64:
        output[0] += 1e30
    return work
dist.all_gather_single = dist.all_gather_into_tensor = all_gather_single
"""


def target(folder, name, code, more=""):
    (folder / f"{name}_gloo.py").write_text(code)
    text = f'extends = "gloo"\nimports = "{name}_gloo"\ninherit = ["known_defects"]\n{more}'
    (folder / f"{name}.toml").write_text(text)
    return f"--target={name}.toml"


@pytest.fixture(scope="module")
def run(module_collcheck):
    folder = module_collcheck.folder
    lacking = target(folder, "lacking", LACKING, WAIVE_ALL)
    wrong = target(folder, "wrong", WRONG_WHEN_LONG, WAIVE_ALL)
    return module_collcheck.run("--target=gloo", lacking, wrong, *SMOKE, "--require=MoE")


def statuses(run, name):
    return {target: each[name]["status"] for target, each in run.report["capabilities"].items()}


def test_known_defects_change_the_verdict_and_no_capability(run):
    assert (run.status, run.report["verdict"]) == (0, "pass_with_known_defects"), run.output
    assert statuses(run, "core") == {"gloo": "works", "lacking": "missing", "wrong": "works"}
    assert statuses(run, "fsdp2") == {"gloo": "works", "lacking": "missing", "wrong": "defective"}
    assert set(statuses(run, "moe").values()) == {"works"}
    assert set(statuses(run, "pipeline").values()) == {"not_checked"}


def test_the_calls_at_fault_are_named(run):
    capabilities = run.report["capabilities"]
    assert capabilities["lacking"]["fsdp2"]["blocked_by"] == [
        {
            "outcome": "unsupported",
            "collective": "reduce_scatter_single",
            "dtype": "float32",
            "op": op,
            "method": "_reduce_scatter_base",
        }
        for op in sorted(n.op for n in recorded_needs()["workloads/fsdp2/plain"] if n.op)
    ]
    first = capabilities["wrong"]["fsdp2"]["blocked_by"][0]
    assert (first["outcome"], first["method"]) == ("wrong", "_allgather_base")
    assert capabilities["gloo"]["core"]["caveats"] == [
        "all_reduce: wrong with non-contiguous tensors"
    ]


def test_every_summary_opens_with_a_column_for_each_target(run):
    verified = command("verify", run.folder).stdout
    for text in (run.stdout.partition("= collcheck =")[2].partition("\n")[2], verified):
        heads, core, *_ = map(str.split, text.splitlines())
        assert heads == ["Capability", "gloo", "lacking", "wrong"]
        assert core == ["core", "works", "missing", "works"]
        assert "Missing on lacking: reduce, reduce_scatter_single\n" in text
        assert "Backend::_reduce_scatter_base blocks fsdp2" in text
    assert "WARNING: core does not work on lacking. reduce (" in verified
    assert "| fsdp2 | works | missing | defective |" in (run.folder / "summary.md").read_text()
    page = (run.folder / "report.html").read_text()
    assert page.index("Backend::_allgather_base") < page.index('id="findings"')


def test_a_required_capability_decides_the_exit_status(collcheck):
    required = target(collcheck.folder, "lacking", LACKING, f'requires = "core"\n{WAIVE_ALL}')
    cells = ["--tier=smoke", "--select=world", "--select=reductions/reduce/float32"]
    run = collcheck.run(required, *cells, "--require=pipeline")
    assert (run.status, run.report["verdict"]) == (1, "pass_with_known_defects")
    assert (
        "pipeline is required, and is not checked. core is required, and is missing." in run.stdout
    )
    errors = ElementTree.parse(run.folder / "junit.xml").iter("error")
    assert [error.get("message") for error in errors] == ["not_checked", "missing"]
    assert "core is required, and is missing." in command("verify", run.folder).stdout


@pytest.mark.slow
def test_a_world_that_cannot_end_breaks_the_core_and_no_workload(collcheck):
    code = "import os, torch.distributed as d\nd.destroy_process_group = lambda *_: os.abort()"
    run = collcheck.run(
        target(collcheck.folder, "t", code), "--tier=smoke", "--select=objects/gather_object/values"
    )
    assert (statuses(run, "core"), statuses(run, "objects")) == (
        {"t": "defective"},
        {"t": "not_checked"},
    )


def test_an_unknown_capability_gets_one_line(tmp_path):
    assert_refused(command("verify", tmp_path, "--require=fsdp"), "--require", "'fsdp2'")


def test_a_run_of_the_first_release_claims_no_workload():
    (capabilities,) = load_report(ROOT / "tests/released/format_1").capabilities.values()
    assert capabilities["fsdp2"].status == "not_checked"


def test_the_needs_are_those_of_a_run_on_gloo(tmp_path):
    stored = {cell: [*map(str, needs)] for cell, needs in recorded_needs().items()}
    assert record(tmp_path) == stored, "run: python tests/recorded_needs.py"


@pytest.mark.skipif(not (shutil.which("g++") and shutil.which("ninja")), reason="needs a compiler")
@pytest.mark.slow
def test_the_example_in_cpp(collcheck):
    folder = shutil.copytree(ROOT / "docs/example_backend", collcheck.folder / "example")
    subprocess.run([sys.executable, folder / "build.py"], check=True)
    plain = [
        "world", "barrier/barrier/sync", "workloads/*/plain", "training/ddp/plain",
        "{reductions,movement}/*/{float32,int32,int64,uint8}", "objects/*/values",
    ]  # fmt: skip
    options = ["--tier=smoke", "-n0", *(f"--select={cells}" for cells in plain)]
    run = collcheck.run(f"--target={folder}/tiny.toml", *options)
    found = {name: each["status"] for name, each in run.report["capabilities"]["tiny"].items()}
    assert {name for name in found if found[name] == "works"} == {"objects", "ddp", "zero"}
    assert {found[name] for name in ("core", "fsdp2", "dtensor", "pipeline", "moe")} == {"missing"}
    assert {r["rule"] for r in run.report["results"] if not r["known"]} == {None, "refusal.core"}
    page = (ROOT / "docs/qualifying.md").read_text()
    for start in ("Implemented: ", "  Backend::"):
        assert next(line for line in run.stdout.splitlines() if line.startswith(start)) in page
