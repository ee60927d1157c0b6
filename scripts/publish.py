"""Put a run under reports/: its snapshot, its summary, and a script for each known defect.

    PYTHON scripts/publish.py RUN NAME

PYTHON is the one that made the run, since the scripts are tried on the target. A defect that has
a script already keeps it.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from collcheck.results.folder import SUMMARY
from collcheck.results.store import load_report
from collcheck.spec.rules import VALUE_RULES

REPORTS = Path(__file__).resolve().parent.parent / "reports"
COLLCHECK = [sys.executable, "-m", "collcheck"]
MIXED_SUITES = ("crossings", "exploration", "pairs", "state")  # a cell may hold several defects


def complexity(result, breach):
    """Lowest for the failure that has the shortest script, and no second defect in its call."""
    return (
        breach.unwritten,  # with a lazy view, that is torch's doing
        result.suite in MIXED_SUITES,
        breach.rule not in VALUE_RULES,
        result.layout == "expanded",
        len(result.breaches),
        result.dtype != "float32",
    )


def plainest_failures(report):
    """By target and known defect's id: the cell that shows it best, and the rule that it breaks."""
    found = {}
    failures = [(result, breach) for result in report.results for breach in result.breaches]
    for result, breach in sorted(failures, key=lambda failure: complexity(*failure)):
        if breach.known_id:
            found.setdefault((result.target, breach.known_id), (result.id, breach.rule))
    return found


def write_scripts(report, folder):
    """The ids of the defects whose script could not be written."""
    settings, missing = report.run.settings, []
    for (target, defect_id), (cell, rule) in plainest_failures(report).items():
        script = folder / target / f"{defect_id}.py"
        if script.exists():
            continue
        # A cell's cases depend on all of these.
        options = [f"--target={target}", f"--tier={settings.tier}", f"--seed={settings.seed}"]
        options.append(f"--ranks={','.join(map(str, settings.ranks[target]))}")
        options += [f"--rule={rule}", f"--defect={defect_id}", f"--out={script}"]
        done = subprocess.run([*COLLCHECK, "repro", cell, *options], stdout=subprocess.DEVNULL)
        if done.returncode:
            missing.append(defect_id)
    return missing


def publish(run, name):
    report = load_report(run)
    REPORTS.mkdir(exist_ok=True)
    subprocess.run([*COLLCHECK, "snapshot", run, "--out", REPORTS / f"{name}.toml"], check=True)
    shutil.copy(run / SUMMARY, REPORTS / f"{name}.md")
    if missing := write_scripts(report, REPORTS):
        sys.exit(f"no script was written for {', '.join(missing)}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    publish(Path(sys.argv[1]), sys.argv[2])
