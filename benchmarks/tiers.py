"""Whole tiers on gloo, side by side with an earlier commit. Arguments name the tiers."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
RELEASE = "daa6532"
ROUNDS = {"smoke": 3}  # one for the others


class Run(NamedTuple):
    seconds: float
    peak_mib: float
    cells: int
    calls: int


def run(checkout, tier):
    env = os.environ | {"PYTHONPATH": str(checkout / "harness")}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "collcheck", "run", "--target=gloo", "--tier", tier]
        start = time.perf_counter()
        child = subprocess.Popen([*command, "--out", "run"], cwd=out, env=env, stdout=sys.stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0, f"the {tier} tier of {checkout} did not pass"
        results = json.loads(Path(out, "run/report.json").read_text())["results"]
    calls = sum(result["calls"] for result in results)
    return Run(seconds, usage.ru_maxrss / 1024, len(results), calls)


def median(runs):
    return Run(*map(statistics.median, zip(*runs, strict=True)))


def compare(release, tier):
    rounds = [(run(release, tier), run(ROOT, tier)) for _ in range(ROUNDS.get(tier, 1))]
    old, new = map(median, zip(*rounds, strict=True))
    for name, each in ((RELEASE, old), ("this checkout", new)):
        print(
            f"{tier}, {name}: {each.cells} cells, {each.calls} calls, {each.seconds:.1f} s,"
            f" {each.peak_mib:.0f} MiB in the largest process"
        )
    print(f"{tier}: {new.seconds / old.seconds:.2f} times as long", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        for checkout in (release, ROOT):
            subprocess.run([sys.executable, "-m", "compileall", "-q", Path(checkout, "harness")])
        for tier in sys.argv[1:] or ["smoke", "standard"]:
            compare(Path(release), tier)
