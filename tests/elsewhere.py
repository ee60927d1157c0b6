"""Running the command line in the environments that scripts/ builds."""

import os
import subprocess
from pathlib import Path

import pytest

from conftest import Finished

ROOT = Path(__file__).parent.parent
XLA_PYTHON = ROOT / ".envs/xla/bin/python"

needs_xla = pytest.mark.skipif(not XLA_PYTHON.exists(), reason="run `scripts/env.sh xla` first")


def run_with(command, folder, options, select):
    """`command` takes `collcheck run`'s options."""
    selection = [f"--select={pattern}" for pattern in select]
    done = subprocess.run(
        [*command, *options, *selection, "--tier=smoke", "-n0", "--out=out"],
        cwd=folder,
        env=os.environ | {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    return Finished(done.returncode, done.stdout, done.stderr, folder / "out")


def run_on_xla(folder, options, select):
    return run_with([XLA_PYTHON, "-m", "collcheck", "run"], folder, options, select)
