"""`collcheck baseline`: write or update a target's file from a run."""

import datetime
import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import tomlkit

from collcheck.audit.baseline import Baseline
from collcheck.audit.target_file import TargetFile
from collcheck.cli._files import PATH, write_text
from collcheck.common.text import UsageError, choose, read_text
from collcheck.render.text import counted, printable
from collcheck.results.model import DOUBTS, Report
from collcheck.results.store import load_report
from collcheck.targets.declarations import UNREVIEWED
from collcheck.targets.registry import target_names
from collcheck.targets.target import Target

_STALE = {"passes": "now passes", "matches_nothing": "matches no cell"}
_PROPOSED = "Proposed by `collcheck baseline`, for review. Delete those that are bugs."


@click.command("baseline")
@click.argument("run", metavar="DIR", type=PATH)
@click.option("--target", metavar="NAME|FILE", help="Which of the run's targets, or its file.")
@click.option("--out", metavar="FILE", type=PATH, help="The file to write or update.")
@click.option("--reason", metavar="TEXT", help="The reason of the new known defects.")
@click.option("--ticket", metavar="TEXT", help="The ticket of the new known defects.")
@click.option("--expires", metavar="YYYY-MM-DD", help="When the new known defects expire.")
@click.option("--defects-only", is_flag=True, help="Write only the known defects.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and write nothing.")
def command(
    run: Path, target: str | None, out: Path | None, defects_only: bool, dry_run: bool, **notes: Any
) -> int:
    """Record a run's results in its target file.

    It writes what the backend supports, and its failures as known defects.

    It updates the file that was given to the run. If the run used a built-in target, it writes
    NAME.toml in the current folder, which extends that target. Each combination of --env values
    gets a file of its own, because their results can differ.
    """
    notes = {key: printable(value) for key, value in notes.items() if value}
    notes |= {"expires": _date(notes["expires"])} if "expires" in notes else {}
    report = load_report(run)
    is_file = bool(target and (os.path.isfile(target) or target.casefold().endswith(".toml")))
    stored = _chosen(report, target, is_file)
    path = out or (Path(target) if target and is_file else _usual_file(stored))
    before = read_text(path) if path.exists() else ""
    file = TargetFile(path, before or _first_lines(stored, path))
    declared = file.target()
    if (declared.backend, declared.device_type) != (stored.backend, stored.device_type):
        raise UsageError(f"{path} is for {declared.backend}, and the run is of {stored.backend}")
    _check_same_combination(stored, declared, path)
    baseline = Baseline(report, stored.name, declared)
    if not any(result.calls for result in baseline.results):
        raise UsageError(f"{run}: the run checked no cell of {stored.name}")
    done = [*_revise(file, baseline, declared), *_add(file, baseline, notes, defects_only)]
    file.target()  # what cannot be read back is not written
    if dry_run:
        old, new = before.splitlines(), file.text.splitlines()
        done += difflib.unified_diff(old, new, str(path), str(path), lineterm="")
    elif done or not before:
        has_crlf = bool(before) and b"\r\n" in path.read_bytes()
        write_text(path, file.text.replace("\n", "\r\n") if has_crlf else file.text)
        done.append(f"Wrote {path}. Review it, then run with --target {path}")
    done = done or [f"{path} is up to date."]
    done += _kept(baseline, declared)
    if report.verdict == "incomplete":
        done.append("The run was cut short, so the file may lack some defects.")
    click.echo(printable("\n".join(done)))
    return 0


def _check_same_combination(stored: Target, declared: Target, path: Path) -> None:
    """One combination must not retire the defects of the others, or promise calls for them."""
    chosen = stored.env_chosen if stored.is_combination else []
    differing = [
        n for n in chosen if n in stored.public_env and declared.env.get(n) != stored.env[n]
    ]
    if names := [*declared.env_lists, *differing]:
        raise UsageError(
            f"{path} also serves other values of {names[0]} than that of {stored.name};"
            " name a new file with --out"
        )


def _revise(file: TargetFile, baseline: Baseline, declared: Target) -> Iterator[str]:
    inherited = len(declared.known_defects) - file.count("known_defects")
    for index, defect in reversed(list(enumerate(declared.known_defects[inherited:]))):
        if not defect.applies_to(baseline.environment):
            continue
        if why := _STALE.get(status := baseline.status(defect)):
            is_explained = defect.ticket or defect.link or not defect.is_unexplained
            file.retire(index, f"Retired, as it {why}:" if is_explained else None)
            yield f"retired, as it {why}: {defect.label}"
        elif status == "seen" and (cells := baseline.narrowed_cells(defect)):
            file.set_cells(index, cells)
            yield f"narrowed, as some of its cells now pass: {defect.label}"


def _kept(baseline: Baseline, declared: Target) -> Iterator[str]:
    for defect in declared.known_defects:
        if defect.applies_to(baseline.environment) and (why := DOUBTS.get(baseline.status(defect))):
            yield f"kept, as {why}: {defect.label}"


def _add(
    file: TargetFile, baseline: Baseline, notes: dict[str, Any], defects_only: bool
) -> Iterator[str]:
    if not defects_only:
        file.declare(behaviours := baseline.new_behaviours())
        yield from (f"declared {name} = {choice}" for name, choice in behaviours.items())
        for entry in baseline.new_supports():
            file.append("supports", entry)
            suite = entry["cells"][0].partition("/")[0]
            extent = "partial support" if "partly" in entry else "support"
            yield f"declared {extent} in {suite}: {counted(len(entry['cells']), 'pattern')}"
        if refusals := baseline.new_refusals():
            file.add_refusals(refusals, _PROPOSED)
            yield from (f"proposed in `refusals`, for review: {pattern}" for pattern in refusals)
            yield f"Delete the proposals that are bugs, and remove {UNREVIEWED} from the others."
    for entry in baseline.new_defects(notes.get("reason")):
        file.append("known_defects", entry | notes)
        rules, patterns = ", ".join(entry["rule"]), counted(len(entry["cells"]), "pattern")
        yield f"listed as known, {entry['outcome']} under {rules}: {patterns} [{entry['id']}]"


def _chosen(report: Report, word: str | None, is_file: bool) -> Target:
    targets = {target.name: target for target in report.run.settings.targets}
    if word and not is_file:
        return targets[choose(word, list(targets), "target", "--target")]
    named = [t for t in targets.values() if word and Path(t.source).name == Path(word).name]
    if len(found := named or list(targets.values())) != 1:
        raise UsageError(f"the run is of {', '.join(targets)}; choose one with --target")
    return found[0]


def _usual_file(target: Target) -> Path:
    if target.is_combination or target.source.casefold() in map(str.casefold, target_names()):
        return Path(re.sub(r"[^\w.+-]", "_", target.name) + ".toml")
    return _source_file(target)


def _source_file(target: Target) -> Path:
    # The run put the file's folder last on the path, which holds from any working folder.
    places = [Path(folder, Path(target.source).name) for folder in target.python_path[-1:]]
    for path in (*places, Path(target.source).expanduser()):
        if path.is_file():
            return path
    raise UsageError(f"the run's target file, {target.source}, is not here; name it with --target")


def _first_lines(target: Target, path: Path) -> str:
    """A new file extends the target that was run."""
    if target.source.casefold() in map(str.casefold, target_names()):
        parent = target.source
    else:
        parent = os.path.relpath(_source_file(target), path.parent)
    table: dict[str, Any] = {"name": target.name, "extends": parent}
    if target.is_combination:
        if secret := [name for name in target.env_chosen if name not in target.public_env]:
            raise UsageError(
                f"the run did not store the value of {secret[0]}; write {path} with `extends`"
                " and that value in `env`, then run this again"
            )
        table["env"] = {name: target.env[name] for name in target.env_chosen}
    return tomlkit.dumps(table)


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--expires: {text!r} is not a date such as 2030-06-30") from None
