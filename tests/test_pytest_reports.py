"""What pytest and other plugins are told about cells."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parent.parent
CELLS = ["--target=gloo", "--ranks=2", "--select=reductions/all_reduce/{int32,bool,int16}/SUM"]
LISTENER = """
def pytest_runtest_logreport(report):
    if hasattr(report, "node"):  # in the main process
        print("phase", report.when)
"""
SKIPPER = """
def pytest_collection_modifyitems(items):
    for item in items:
        if "int32" in item.name:
            item.add_marker("skip")
"""
SKIPPER_AT_SETUP = """
import pytest

def pytest_runtest_setup(item):
    if "int32" in item.name:
        pytest.skip()
"""


def run_pytest(folder, *args, plugin=""):
    (folder / "plugin.py").write_text(plugin)
    command = [sys.executable, "-m", "pytest", *CELLS, "--out", folder / "out", *args]
    command += ["-p", "plugin", "-p", "no:cacheprovider"]
    env = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run(
        command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=300
    ).stdout


@pytest.mark.parametrize("workers", ["0", "2"])
def test_pytests_own_junit_has_each_cell_with_its_outcome(tmp_path, workers):
    output = run_pytest(tmp_path, "-n", workers, "--junitxml", tmp_path / "junit.xml")
    assert "1 passed, 1 skipped, 1 xfailed" in output
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    kinds = {case.get("name").split("/")[2]: [each.get("type") for each in case] for case in cases}
    assert kinds == {"int32": [], "bool": ["pytest.xfail"], "int16": ["pytest.skip"]}


def test_another_plugin_hears_of_every_phase(tmp_path):
    output = run_pytest(tmp_path, "-n", "2", plugin=LISTENER)
    assert [output.count(f"phase {when}") for when in ("setup", "call", "teardown")] == [3, 3, 3]


@pytest.mark.parametrize("plugin", [SKIPPER, SKIPPER_AT_SETUP], ids=["mark", "setup"])
def test_another_plugins_skip_holds(tmp_path, plugin):
    assert "2 skipped, 1 xfailed" in run_pytest(tmp_path, "-n", "0", plugin=plugin)
