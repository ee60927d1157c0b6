"""A run's journal: one line of JSON for each thing learnt, appended as it arrives."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from collcheck.results.model import SCHEMA, Report, Result, Run, Verdict
from collcheck.spec.behaviours import MIXED
from collcheck.spec.outcomes import FAILURES

JOURNAL = "results.jsonl"


class Began(msgspec.Struct, tag=True):
    run: Run
    plan: list[Result]
    schema: int = SCHEMA


class Met(msgspec.Struct, tag=True):
    """What a target's ranks said about themselves."""

    target: str
    environment: dict[str, Any]


class Checked(msgspec.Struct, tag=True):
    result: Result


class Stopped(msgspec.Struct, tag=True):
    reason: str


class Ended(msgspec.Struct, tag=True):
    time: str


Entry = Began | Met | Checked | Stopped | Ended


class Journal:
    def __init__(self, folder: Path) -> None:
        self.entries: list[Entry] = []
        self._file = (folder / JOURNAL).open("ab", buffering=0)

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._file.write(msgspec.json.encode(entry) + b"\n")

    def close(self) -> None:
        self._file.close()


def report_of(entries: Iterable[Entry]) -> Report:
    """Planned cells that have no result are `not_run`."""
    began, *rest = entries
    assert isinstance(began, Began)
    run = msgspec.structs.replace(began.run)
    results = {(result.target, result.id): result for result in began.plan}
    environment: dict[str, dict[str, Any]] = {target.name: {} for target in run.settings.targets}
    for entry in rest:
        if isinstance(entry, Checked):
            results[entry.result.target, entry.result.id] = entry.result
        elif isinstance(entry, Met):
            known = environment[entry.target]
            if len(entry.environment["ranks"]) >= len(known.get("ranks", ())):
                known |= entry.environment
        elif isinstance(entry, Stopped):
            run.stopped = run.stopped or entry.reason
        elif isinstance(entry, Ended):
            run.finished = entry.time
    if run.finished is None:
        run.stopped = run.stopped or "the run was killed, or is still going"
    listed = list(results.values())
    return Report(
        verdict=verdict_of(listed, run),
        run=run,
        environment=environment,
        behaviours={name: _behaviours(name, listed) for name in environment},
        results=listed,
    )


def verdict_of(results: list[Result], run: Run) -> Verdict:
    checked = {r.target for r in results if r.counts.get("pass") or r.outcome in FAILURES}
    has_unchecked_target = any(target.name not in checked for target in run.settings.targets)
    if run.stopped or has_unchecked_target or any(result.cut_short for result in results):
        return "incomplete"
    if any(result.is_new_failure for result in results):
        return "fail"
    return "pass_with_known_defects" if any(result.known for result in results) else "pass"


def _behaviours(target: str, results: list[Result]) -> dict[str, str]:
    seen: dict[str, str] = {}
    for result in results:
        for name, choice in result.behaviours.items() if result.target == target else ():
            seen[name] = choice if seen.get(name, choice) == choice else MIXED
    return dict(sorted(seen.items()))
