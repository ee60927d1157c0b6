"""A run's journal: one line of JSON for each thing learnt, appended as it arrives."""

import fcntl
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from collcheck.common.text import UsageError
from collcheck.results.attempts import merged
from collcheck.results.capabilities import capabilities_by_target
from collcheck.results.measurements import Loss
from collcheck.results.model import SCHEMA, Report, Result, Run, Verdict, Waiver
from collcheck.spec.behaviours import MIXED
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.startup import Startup
from collcheck.targets.target import Target

JOURNAL = "results.jsonl"
_WORLD_CELLS = ("state/unused/", "state/teardown/")  # like `world`, they can pass without a call


class Began(msgspec.Struct, tag=True):
    run: Run
    plan: list[Result]
    schema: int = SCHEMA
    private_logs: str = ""  # with --redact, the name of the temporary folder that holds the logs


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
    waivers: list[Waiver] = []


class Resumed(msgspec.Struct, tag=True):
    time: str
    private_logs: str = ""


Entry = Began | Met | Checked | Stopped | Ended | Resumed


class Journal:
    def __init__(self, folder: Path, earlier: Sequence[Entry] = ()) -> None:
        self.entries = list(earlier)
        self._file = (folder / JOURNAL).open("ab", buffering=0)
        lock(self._file, folder)
        if earlier:  # a kill may have torn the last line
            self._file.truncate((folder / JOURNAL).read_bytes().rfind(b"\n") + 1)

    def append(self, entry: Entry) -> None:
        """A line that cannot be written whole is taken back, so that none is torn in the middle."""
        line, start = msgspec.json.encode(entry) + b"\n", self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
            self.entries.append(entry)
        except OSError as error:
            self._file.truncate(start)
            raise OSError(error.errno, error.strerror, str(self._file.name)) from None

    def close(self) -> None:
        self._file.close()


def lock(journal: IO[bytes], folder: Path) -> None:
    """Held for as long as the file is open, so a killed run holds none."""
    with suppress(OSError):  # some network file systems have no locks
        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"--out: the run in {folder} is still going") from None


def report_of(entries: Iterable[Entry]) -> Report:
    """Planned cells that have no result are `not_run`."""
    began, *rest = entries
    assert isinstance(began, Began)
    run = msgspec.structs.replace(began.run)
    results = {(result.target, result.id): result for result in began.plan}
    environment: dict[str, dict[str, Any]] = {target.name: {} for target in run.settings.targets}
    waivers: list[Waiver] = []
    before_resuming: dict[tuple[str, str], Result] = {}
    for entry in rest:
        if isinstance(entry, Checked):
            key = entry.result.target, entry.result.id
            earlier = before_resuming.get(key)
            results[key] = merged(earlier, entry.result) if earlier else entry.result
        elif isinstance(entry, Met):
            known = environment[entry.target]
            if len(entry.environment["ranks"]) >= len(known.get("ranks", ())):
                known |= entry.environment
        elif isinstance(entry, Stopped):
            run.stopped = run.stopped or entry.reason
        elif isinstance(entry, Ended):
            run.finished, waivers = entry.time, entry.waivers
        elif isinstance(entry, Resumed):
            run.resumed, run.finished, run.stopped = [*run.resumed, entry.time], None, None
            before_resuming = dict(results)
    if run.finished is None:
        run.stopped = run.stopped or "the run was killed, or is still going"
    listed = list(results.values())
    return Report(
        verdict=verdict_of(listed, run, waivers),
        run=run,
        environment=environment,
        behaviours={name: _behaviours(name, listed) for name in environment},
        capabilities=capabilities_by_target(listed, run.settings.targets),
        startup=_startup(listed),
        lossy={t.name: _losses(t, listed) for t in run.settings.targets if t.lossy},
        waivers=waivers,
        results=listed,
    )


def verdict_of(results: list[Result], run: Run, waivers: list[Waiver]) -> Verdict:
    communicators = {target.name for target in run.settings.targets if target.communicator}
    with_peers = {result.target for result in results if result.ranks > 1}
    checked = {
        result.target
        for result in results
        if _shows_something(result, result.target in communicators, result.target in with_peers)
    }
    has_unchecked_target = any(target.name not in checked for target in run.settings.targets)
    # An error of the suite or the machine takes nothing from the failures that were found.
    disturbed = [bool(result.suite_error or result.machine_error) for result in results]
    is_undone = any(r.cut_short and not d for r, d in zip(results, disturbed, strict=True))
    if run.stopped or has_unchecked_target or is_undone:
        return "incomplete"
    has_stale_waiver = run.settings.strict and any(waiver.staleness for waiver in waivers)
    if has_stale_waiver or any(result.is_new_failure for result in results):
        return "fail"
    if any(disturbed) or run.settings.debugger:  # without deadlines, a hang can go unseen
        return "incomplete"
    return "pass_with_known_defects" if any(result.known for result in results) else "pass"


def _shows_something(result: Result, is_communicator: bool, has_peers: bool) -> bool:
    """A communicator has no core, so it could refuse every call or list it as a known defect."""
    has_passed = bool(result.counts.get("pass"))
    if not is_communicator:
        return has_passed or result.outcome in FAILURES
    is_about_the_world = result.suite == "world" or result.id.startswith(_WORLD_CELLS)
    # A library that is switched off still hands back an empty tensor, or that of a lone rank.
    passed = [tally for tally in result.tallies or () if tally.outcome == "pass"]
    is_empty = passed and all(tally.trait == "empty" for tally in passed)
    is_trivial = is_about_the_world or is_empty or (has_peers and result.ranks == 1)
    return result.is_new_failure or (has_passed and not is_trivial)


def _losses(target: Target, results: list[Result]) -> list[Loss]:
    totals = {index: Loss(index, entry.error) for index, entry in enumerate(target.lossy)}
    for result in results:
        for loss in result.lossy if result.target == target.name else ():
            if loss.entry in totals:
                totals[loss.entry] = totals[loss.entry].including(loss.measured, loss.calls)
    return list(totals.values())


def _startup(results: list[Result]) -> dict[str, Startup]:
    totals: dict[str, Startup] = {}
    for result in results:
        if result.startup.worlds or result.startup.groups:
            totals[result.target] = totals.get(result.target, Startup()) + result.startup
    return totals


def _behaviours(target: str, results: list[Result]) -> dict[str, str]:
    seen: dict[str, str] = {}
    for result in results:
        for name, choice in result.behaviours.items() if result.target == target else ():
            seen[name] = choice if seen.get(name, choice) == choice else MIXED
    return dict(sorted(seen.items()))
