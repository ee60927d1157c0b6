"""Recording the backend calls of each workload, from a run on gloo.

After a change to a workload: python tests/recorded_needs.py
"""

import os
import tempfile
from pathlib import Path

import tomlkit

from collcheck.engine.catalogue import planned
from collcheck.engine.options import read_settings
from collcheck.engine.runner import Runner
from collcheck.spec import needs
from collcheck.spec.capabilities import CAPABILITIES

TARGET = """
extends = "gloo"
imports = "recording_gloo"
python_path = {stand_ins!r}
env.RECORDED_CALLS = {calls!r}
"""
HEADING = "# The backend calls of each workload on gloo. tests/recorded_needs.py writes this.\n\n"
# These check the calls themselves, and no program that makes them.
NO_WORKLOADS = ("core", "timeouts")


def record(folder):
    calls, target = folder / "calls", folder / "recording.toml"
    stand_ins = str(Path(__file__).parent / "stand_ins")
    target.write_text(TARGET.format(stand_ins=stand_ins, calls=str(calls)))
    select = [use.cells for name, use in CAPABILITIES.items() if name not in NO_WORKLOADS]
    # Four ranks make a mesh with two real dimensions. As the only size, they get every variant.
    settings = read_settings({"target": [str(target)], "ranks": "4", "select": select})
    runner, found = Runner(settings, folder / "logs", reruns=False), {}
    try:
        for name, cell, check in planned(settings):
            if cell.suite == "objects" and cell["of"] != "values":
                continue
            calls.write_text("")
            result = runner.run_cell(name, cell, check)
            assert not result.is_new_failure, result.message
            assert not result.suite_error, result.suite_error
            made = sorted(set(calls.read_text().splitlines()))
            if made and result.outcome != "unsupported":  # else it made only some of its calls
                found[os.path.dirname(cell.id)] = made
    finally:
        runner.close()
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        table = {
            cell: tomlkit.item(made).multiline(True)
            for cell, made in record(Path(temporary)).items()
        }
    needs.FILE.write_text(HEADING + tomlkit.dumps(table))
