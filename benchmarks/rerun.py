"""Rerunning one cell, in units of `python -c "import torch"`. Arguments go to `collcheck run`."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import collcheck
from collcheck.engine.suites import suites_folder

ROUNDS = 9
CELL = "reductions/all_reduce/float32/SUM/ranks=3"


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def one_round(options):
    with tempfile.TemporaryDirectory() as out:
        rerun = ["-m", "collcheck", "run", "--out", out, *options]
        return seconds("-c", "import torch"), seconds(*rerun)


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
