"""Put a run under reports/: its snapshot, its summary, and a script for each known defect.

    PYTHON scripts/publish.py RUN NAME

PYTHON is the one that made the run, since the scripts are tried on the target. A defect that has
a script already keeps it. Read each new script's header: where a cell has two defects, shrinking
can end at the other one.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from collcheck.results.folder import SUMMARY
from collcheck.results.store import load_report

REPORTS = Path(__file__).resolve().parent.parent / "reports"
COLLCHECK = [sys.executable, "-m", "collcheck"]
MIXED_SUITES = ("crossings", "exploration", "pairs", "state")  # a cell may hold several defects


def complexity(result):
    """A rarer dtype may have a defect of its own, at which shrinking would then end."""
    return result.suite in MIXED_SUITES, len(result.breaches), result.dtype != "float32"


def plainest_failures(report):
    """By known defect's id: the cell that shows it best, and the rule that it breaks there."""
    found = {}
    for result in sorted(report.results, key=complexity):
        for breach in result.breaches:
            found.setdefault(breach.known_id, (result, breach.rule))
    found.pop("", None)
    return found


def publish(run, name):
    report = load_report(run)
    REPORTS.mkdir(exist_ok=True)
    subprocess.run([*COLLCHECK, "snapshot", run, "--out", REPORTS / f"{name}.toml"], check=True)
    shutil.copy(run / SUMMARY, REPORTS / f"{name}.md")
    for defect_id, (result, rule) in plainest_failures(report).items():
        script = REPORTS / result.target / f"{defect_id}.py"
        if not script.exists():
            script.parent.mkdir(exist_ok=True)
            options = ["--target", result.target, "--tier", report.run.settings.tier]
            command = [*COLLCHECK, "repro", result.id, *options, "--rule", rule, "--out", script]
            subprocess.run(command, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    publish(Path(sys.argv[1]), sys.argv[2])
