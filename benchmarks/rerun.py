"""Rerunning one cell, in units of `python -c "import torch"`. Arguments go to `collcheck run`."""

import compileall
import statistics
import sys
import tempfile
from pathlib import Path

from tiers import timed

import collcheck
from collcheck.engine.suites import suites_folder

ROUNDS = 9
CELL = "reductions/all_reduce/float32/SUM/ranks=3"


def one_round(options):
    with tempfile.TemporaryDirectory() as out:
        return timed("-c", "import torch")[0], timed(
            "-m", "collcheck", "run", "--out", out, *options
        )[0]


if __name__ == "__main__":
    # pip compiles what it installs, as it did torch. A checkout may have no bytecode.
    for folder in (Path(collcheck.__file__).parent, suites_folder()):
        compileall.compile_dir(folder, quiet=1)
    options = sys.argv[1:] or ["--target", "gloo", "--select", CELL]
    one_round(options)  # fills the page cache
    rounds = [one_round(options) for _ in range(ROUNDS)]
    torch, cell = map(statistics.median, zip(*rounds, strict=True))
    ratios = [rerun / baseline for baseline, rerun in rounds]
    print(f"import torch: {torch:.2f} s; collcheck run {' '.join(options)}: {cell:.2f} s")
    print(
        f"ratio: {statistics.median(ratios):.2f}, the median of {ROUNDS} interleaved rounds"
        f" from {min(ratios):.2f} to {max(ratios):.2f}"
    )
