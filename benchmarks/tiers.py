"""Whole tiers on gloo, in units of the baseline test. Arguments name the tiers."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(*arguments):
    start = time.perf_counter()
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - start, done.stderr


def baseline_seconds():
    """The test's own time, as unittest reports it, and that of its whole process."""
    runs = [timed(Path(__file__).with_name("baseline.py")) for _ in range(3)]
    own = [float(re.search(r"Ran 1 test in ([\d.]+)s", output)[1]) for _, output in runs]
    return statistics.median(own), statistics.median(seconds for seconds, _ in runs)


def measure(tier, own, whole):
    with tempfile.TemporaryDirectory() as out:
        seconds, _ = timed("-m", "collcheck", "run", "--target=gloo", "--tier", tier, "--out", out)
        results = json.loads(Path(out, "report.json").read_text())["results"]
    calls = sum(result["calls"] for result in results)
    refused = sum(r["counts"].get(kind, 0) for r in results for kind in ("unsupported", "error"))
    print(
        f"{tier}: {len(results)} cells, {calls - refused} checked calls and {refused} refused,"
        f" {seconds:.1f} s: {seconds / own:.1f} baseline tests, {seconds / whole:.1f} with start-up"
    )


if __name__ == "__main__":
    own, whole = baseline_seconds()
    print(f"baseline test: {own:.1f} s, {whole:.1f} s with its process's start-up")
    for tier in sys.argv[1:] or ["smoke", "standard"]:
        measure(tier, own, whole)
