"""Finding a cell, seeing it fail, and finding the calls that it takes to fail in a fresh world."""

import math
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from collcheck.common.text import UsageError, suggestion
from collcheck.engine.catalogue import Check, planned
from collcheck.engine.options import read_settings
from collcheck.engine.runner import Runner
from collcheck.repro.call_sequence import CallSequence, Replayer
from collcheck.results.model import Result
from collcheck.results.settings import Settings
from collcheck.spec import patterns
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell

_MOST_CALLS = 2000
_MOST_ELEMENTS = 1 << 26  # over all rounds
_SECONDS_PER_WAY = 8.0  # seconds, for each way of provoking a cell that passes
_CELLS_BEFORE = 40
_LONGEST_SEQUENCE = 16


def find_cell(name: str, given: Mapping[str, Any]) -> tuple[Settings, Cell, Check]:
    """A cell's cases depend on the run's other world sizes, so the default ones are tried first."""
    settings = read_settings(given)
    if len({target.source for target in settings.targets}) == 1 and len(settings.targets) > 1:
        example = shlex.join(f"--env={option}" for option in settings.targets[0].env_options)
        raise UsageError(f"repro takes one combination of variables; choose it as in {example}")
    if len(settings.targets) > 1:
        raise UsageError("--target: repro takes one target")
    (sizes,), named = settings.ranks.values(), name.rstrip("/").rpartition("=")[2]
    choices = [settings]
    if named.isdecimal() and given.get("ranks") is None:
        for others in (sizes, []):
            choices += [read_settings({**given, "ranks": " ".join(map(str, [*others, named]))})]
    for choice in choices:
        found = [(cell, check) for _, cell, check in planned(choice) if _is_named(cell, name)]
        found = [each for each in found if each[0].id == name] or found
        if len(found) == 1:
            return choice, *found[0]
        if found:
            raise UsageError(f"{name!r} matches {len(found)} cells, such as {found[0][0].id}")
    ids = [cell.id for _, cell, _ in planned(settings)]
    raise UsageError(f"the {settings.tier} tier has no cell {name!r}; {suggestion(name, ids)}")


def _is_named(cell: Cell, name: str) -> bool:
    return cell.id == name or patterns.matches(name, cell.id)


def run_until_failure(runner: Runner, cell: Cell, check: Check) -> Result:
    """Run the cell until it fails: alone, over and over, and then after those that precede it."""
    (target,) = runner.settings.ranks

    def run(cell: Cell, check: Check, is_last: bool = False) -> Result:
        result = runner.run_cell(target, cell, check, is_last)
        if (reason := runner.stop_reason or result.machine_error) and not result.breaches:
            raise UsageError(reason.partition("\n")[0])
        return result

    result = run(cell, check, is_last=True)
    calls, deadline = 0, time.monotonic() + _SECONDS_PER_WAY
    while result.outcome == "pass" and calls < _MOST_CALLS and time.monotonic() < deadline:
        result = run(cell, check)
        calls += result.calls
    if result.outcome != "pass":
        return result
    world = [(c, k) for _, c, k in planned(runner.settings) if c.ranks == cell.ranks]
    at, deadline = [c.id for c, _ in world].index(cell.id), time.monotonic() + _SECONDS_PER_WAY
    for earlier in world[max(at - _CELLS_BEFORE, 0) : at]:
        if time.monotonic() < deadline:
            run(*earlier)
    return run(cell, check)


def first_sequence(
    replayer: Replayer, ranks: int, case: Case, history: Sequence[Case]
) -> CallSequence | None:
    """The case alone, after earlier calls, or over and over; None if none of them fails."""
    alone = CallSequence(ranks, (case,))
    if replayer.fails_reliably(alone, tries=4):
        return alone
    twin = msgspec.structs.replace(case, draw=case.draw + 1)
    for earlier in dict.fromkeys([(twin,), tuple(history[-1:])]):
        if earlier and replayer.fails_reliably(
            sequence := CallSequence(ranks, (*earlier, case)), tries=4
        ):
            return sequence
    most = max(_MOST_ELEMENTS // max(math.prod(case.shape), 1), 4)
    for cases in ((case,), (twin, case)):
        rounds = min(max(_MOST_CALLS, 2 * len(history)) // len(cases), most)
        if failure := replayer.failure(CallSequence(ranks, cases, rounds)):
            # With room to spare, since a failure that comes by chance may come later next time.
            return CallSequence(ranks, cases, min(max(4 * failure[1], 100), 4 * rounds))
    whole = CallSequence(ranks, (*history, case))
    if not history or not replayer.failure(whole):
        return None
    shortest = _fewest_calls(replayer, whole)
    return shortest if len(shortest.cases) <= _LONGEST_SEQUENCE else None


def _fewest_calls(replayer: Replayer, sequence: CallSequence) -> CallSequence:
    """Drop ever shorter runs of the earlier calls, for as long as the failure stays."""
    for length in _halves(len(sequence.cases) - 1):
        at = 0
        while at < len(sequence.cases) - 1 and replayer.has_time:
            *earlier, last = sequence.cases
            shorter = sequence._replace(cases=(*earlier[:at], *earlier[at + length :], last))
            if replayer.failure(shorter):
                sequence = shorter
            else:
                at += length
    return sequence


def _halves(length: int) -> Iterator[int]:
    while length > 1:
        length = (length + 1) // 2
        yield length
