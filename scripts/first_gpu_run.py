#!/usr/bin/env python3
"""Learn the most from one NVIDIA GPU in ten minutes.

Runs the most informative cells first, each stage into a folder of its own. A stage that outlasts
its share of the time is stopped and keeps its results, and time that is not used goes to the later
stages. Start it with a Python that has collcheck and a CUDA build of torch.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from collcheck.common.text import UsageError
from collcheck.results.store import load_report

COLLCHECK = [sys.executable, "-m", "collcheck"]
SECONDS_TO_STOP = 10  # for a stopped run to write its report
CORE = ["world", "barrier", "{reductions,movement}/*/float32"]


class Stage(NamedTuple):
    name: str
    target: str
    ranks: int
    share: int  # of the time
    cells: list[str]
    tier: str = "smoke"
    fallback: tuple[str, int] | None = None  # the target and ranks, if `target` cannot start


STAGES = [
    Stage("shared", "nccl-shared", 2, 4, CORE),
    Stage("one-rank", "nccl", 1, 3, [*CORE, "layouts/all_to_all", "handles/side_stream"]),
    Stage("gloo-cuda", "gloo-cuda", 2, 3, [*CORE, "handles/in_flight/mixed"]),
    Stage(
        "batch-norm", "nccl-shared", 2, 2, ["training/sync_batch_norm"], "smoke", ("gloo-cuda", 2)
    ),
    Stage("graphs", "nccl-shared", 2, 2, ["workloads/graphs"], "standard", ("nccl", 1)),
    Stage("sequences", "gloo-cuda", 2, 1, ["exploration/sequences"]),
    # Where the known defects that were only read in source would show.
    Stage("defects", "nccl-shared", 2, 3, ["coalescing", "special/*/float8_e5m2", "layouts"]),
    Stage("rest", "nccl-shared", 2, 2, [], "smoke", ("nccl", 1)),
]


class Ending(NamedTuple):
    status: int | None  # None if the run was stopped
    cells: Counter[str]  # by outcome

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self.cells.most_common())
        if self.status is None:
            return f"out of time ({counts or 'no results'})"
        return counts or "could not run"


def run(command: list[str], folder: Path, seconds: float) -> Ending:
    with open(folder.with_suffix(".log"), "wb") as log:
        process = subprocess.Popen([*command, f"--out={folder}"], stdout=log, stderr=log)
    try:
        status: int | None = process.wait(seconds)
    except subprocess.TimeoutExpired:
        status = None
        stop(process)
    return Ending(status, count_cells(folder))


def stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def count_cells(folder: Path) -> Counter[str]:
    try:
        results = load_report(folder).results
    except UsageError:
        return Counter()
    return Counter("known" if r.known else r.outcome for r in results if r.outcome != "not_run")


def command_of(stage: Stage, target: str, ranks: int) -> list[str]:
    options = [f"--target={target}", f"--ranks={ranks}", f"--tier={stage.tier}"]
    options += [f"--select={glob}" for glob in stage.cells]
    return [*COLLCHECK, "run", *options, "-n0", "--case-timeout=10", "--redact"]


def run_stages(
    stages: Sequence[Stage], out: Path, seconds: float, replacements: dict[str, str]
) -> dict[str, Ending]:
    end = time.monotonic() + seconds - SECONDS_TO_STOP
    endings: dict[str, Ending] = {}
    works: dict[str, bool] = {}  # by target, from its first stage
    for position, stage in enumerate(stages):
        target, ranks = stage.target, stage.ranks
        if not works.get(target, True) and stage.fallback:
            target, ranks = stage.fallback
        left = end - time.monotonic()
        if not works.get(target, True) or left <= 0:
            reason = "no time is left" if left <= 0 else f"nothing has passed on {target}"
            print(f"{stage.name}: skipped, as {reason}", flush=True)
            continue
        allowed = left * stage.share / sum(each.share for each in stages[position:])
        command = command_of(stage, replacements.get(target, target), ranks)
        endings[stage.name] = ending = run(command, out / stage.name, allowed)
        works.setdefault(target, ending.cells["pass"] > 0)
        print(f"{stage.name} ({target}, ranks={ranks}): {ending}", flush=True)
    return endings


def exit_status(endings: dict[str, Ending]) -> int:
    cells = sum((ending.cells for ending in endings.values()), Counter[str]())
    if cells.keys() & {"wrong", "error", "hang", "crash"}:
        return 1
    return 0 if cells["pass"] else 2


def main() -> int:
    names, targets = [s.name for s in STAGES], sorted({s.target for s in STAGES})
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"{', '.join(names)}. Default: all.")
    add("--out", type=Path, help="Default: a new folder under reports/runs/.")
    add("--seconds", type=float, default=570, help="For all stages. Default: %(default)s.")
    add("--use", action="append", default=[], metavar="OLD=NEW", help="Replace a stage's target.")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(names):
        parser.error(f"unknown stage {min(unknown)!r}; choose from {', '.join(names)}")
    replacements = dict(each.partition("=")[::2] for each in arguments.use)
    if not all(old in targets and new for old, new in replacements.items()):
        parser.error(f"--use takes OLD=NEW, where OLD is one of {', '.join(targets)}")
    if not SECONDS_TO_STOP < arguments.seconds <= 86400:
        parser.error(f"--seconds must be more than {SECONDS_TO_STOP}, and at most a day")
    out = arguments.out or Path("reports/runs", time.strftime("gpu-%Y%m%d-%H%M%S"))
    if taken := [name for name in arguments.stages or names if (out / name).exists()]:
        parser.error(f"{out / taken[0]} holds an earlier run; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    stages = [stage for stage in STAGES if stage.name in (arguments.stages or names)]
    endings = run_stages(stages, out, arguments.seconds, replacements)
    print(f"Reports and logs: {out}")
    return exit_status(endings)


if __name__ == "__main__":
    sys.exit(main())
