"""Forked ranks in an MPI job. mpirun starts placeholders, and each rank takes over one's identity.

Under PMIx that identity is all in the environment. A world then starts without importing torch.
"""

import json
import os
import signal
import time
from pathlib import Path


def hold(folder: str) -> None:
    """Run by mpirun: publish this place in the job, and keep it until the world is killed."""
    if "PMIX_RANK" not in os.environ:
        raise SystemExit('forked ranks need a PMIx launcher; set options.ranks = "launched"')
    file = _file(folder, int(os.environ["PMIX_RANK"]))
    file.with_suffix(".partial").write_text(json.dumps(dict(os.environ)))
    file.with_suffix(".partial").rename(file)
    signal.pause()


def take_over(folder: str, rank: int) -> None:
    file = _file(folder, rank)
    while not file.exists():
        time.sleep(0.01)
    os.environ.update(json.loads(file.read_text()))


def _file(folder: str, rank: int) -> Path:
    return Path(folder, f"place{rank}.json")
