"""A host with stand-in NPUs, for the tests of hccl, leases and doctor."""

import json
import os
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.version import Version

STAND_IN = Path(__file__).parent / "stand_ins" / "npu"

needs_stand_in = pytest.mark.skipif(
    Version(version("torch")).release < (2, 13), reason="the stand-in npu needs torch 2.13"
)


def npu_host(folder, **variables):
    """The environment of a host whose devices, ports and leases are files in the folder."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("PYTHONPATH")])),
        "STAND_IN_HOST": str(folder),
        "COLLCHECK_LEASE_DIR": str(folder / "leases"),
        "ASCEND_RT_VISIBLE_DEVICES": "",
        **variables,
    }


def worlds_on(folder):
    return [json.loads(line) for line in (folder / "worlds").read_text().splitlines()]
