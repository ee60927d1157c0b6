"""What changed between runs. Each function in `_ASPECTS` compares one side of two snapshots."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from collcheck.common.text import UsageError
from collcheck.results.brace_patterns import compressed, expanded
from collcheck.results.capability_changes import capability_sections, capability_summary
from collcheck.results.changes import ABSENT, Change, Column, Comparison, Section
from collcheck.results.fixes import is_fixed_by_refusing
from collcheck.results.snapshot import CellStatus, Snapshot, load_snapshots
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.patterns import from_selection, matches

_REGRESSED, _LOST, _DROPPED = "Regressions", "Support lost", "No longer run"
_FIXED, _GAINED, _MOVED = "Fixes", "Support gained", "Failing in another way"
_SILENT, _LOUD = "Silently wrong instead of raising", "Raising instead of silently wrong"
_DRAWN, _ADDED = "Known defects that changed with the seed", "Newly run"
_WITHDRAWN = "Support lost in cells that failed"
_REFUSED = "Refused instead of failing, so still not working"
_NOISE = 0.25  # what a timing may change by from run to run
_WORSE = (_REGRESSED, _SILENT, _LOST, _WITHDRAWN)
_BETTER = (_FIXED, _GAINED, _LOUD)


def load_runs(paths: Sequence[Path]) -> list[list[Column]]:
    """Runs go by the part of their paths that tells them apart."""
    places = [Path(os.path.abspath(path)) for path in paths]
    common = os.path.commonpath([place.parent for place in places])
    names = [str(place.relative_to(common)).removesuffix(".toml") for place in places]
    return [
        [Column(os.fsencode(name).decode(errors="replace"), each) for each in load_snapshots(path)]
        for name, path in zip(names, paths, strict=True)
    ]


def selected(runs: Sequence[Sequence[Column]], patterns: Sequence[str]) -> list[list[Column]]:
    """With only the cells that match. Capabilities and behaviours speak of a whole run, and go."""
    cells = {cell for run in runs for column in run for cell in column.snapshot.standings}
    kept: set[str] = set()
    for pattern in patterns:
        found = {c for c in cells if c == pattern or matches(from_selection(pattern), c)}
        if not found:
            raise UsageError(f"--select: {pattern!r} matches no cell of these runs")
        kept |= found
    return [
        [
            Column(name, replace(snapshot.with_only(kept), capabilities={}, behaviours={}))
            for name, snapshot in run
        ]
        for run in runs
    ]


def shared(runs: Sequence[Sequence[Column]]) -> list[list[Column]]:
    """Without the cells that only one run ran."""
    ran = [{cell for column in run for cell in column.snapshot.cells_run} for run in runs]
    times = Counter(cell for cells in ran for cell in cells)
    kept = {cell for cell, count in times.items() if count > 1}
    if not kept:
        raise UsageError("--common-cells: these runs have no cell in common")
    return [[Column(name, snapshot.with_only(kept)) for name, snapshot in run] for run in runs]


def compare(runs: Sequence[Sequence[Column]], common_cells: bool = False) -> list[Comparison]:
    """Each later run with the first: targets of one name, or the only target of each."""
    first, *later = runs
    return [_comparison(*pair, common_cells) for run in later for pair in _pairs(first, run)]


def _pairs(old: Sequence[Column], new: Sequence[Column]) -> Iterator[tuple[Column, Column]]:
    partners = {column.snapshot.target: column for column in new}
    for before in old:
        after = new[0] if len(old) == len(new) == 1 else partners.pop(before.snapshot.target, None)
        yield before, after or Column(new[0].run, before.snapshot.emptied())
    for after in partners.values() if len(old) + len(new) > 2 else ():
        yield Column(old[0].run, after.snapshot.emptied()), after


def _comparison(before: Column, after: Column, common_cells: bool) -> Comparison:
    old, new = before.snapshot, after.snapshot
    sections = list(capability_sections(old, new))
    notes = [capability_summary(old, new)] if old.capabilities or new.capabilities else []
    both = old.cells_run & new.cells_run
    only_old, only_new = len(old.cells_run - both), len(new.cells_run - both)
    if only_old or only_new:
        counts = f"{len(both):,} ran in both, {only_old:,} only before and {only_new:,} only after"
        notes.append(f"Cells: {counts}.")
        if common_cells:
            notes.append("Only the cells that ran in both are compared.")
        elif both:
            notes.append("To compare only the cells that ran in both, add --common-cells.")
    if common_cells:
        old, new = old.with_only(both), new.with_only(both)
    sections += [section for aspect in _ASPECTS for section in aspect(old, new)]
    return Comparison(before, after, [section for section in sections if section.changes], notes)


class _Move(NamedTuple):
    """What became of a cell."""

    was: CellStatus | None
    now: CellStatus | None
    had_passes: bool  # beside its failures
    refuses_more: bool


def _cells(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    has_other_draws = old.draws_differ(new)
    moves: dict[tuple[str, CellStatus | None, CellStatus | None], list[str]] = defaultdict(list)
    for cell, move in _moves(old, new):
        if kind := _kind(move, has_other_draws):
            moves[kind, move.was, move.now].append(cell)
    changes = defaultdict(list)
    for (kind, was, now), cells in sorted(moves.items(), key=lambda m: (-len(m[1]), m[1])):
        after = "pass, with refusals" if kind == _REFUSED and now == CellStatus("pass") else now
        changes[kind].append(Change(str(was or ABSENT), str(after or ABSENT), compressed(cells)))
    for kind in _WORSE:
        yield Section(kind, changes[kind], is_bad=True, worse_run="after", unit="cell")
    yield Section(_DROPPED, changes[_DROPPED], is_bad=True, unit="cell")
    yield Section(_REFUSED, changes[_REFUSED], unit="cell")
    for kind in _BETTER:
        yield Section(kind, changes[kind], worse_run="before", unit="cell")
    for kind in (_MOVED, _DRAWN, _ADDED):
        yield Section(kind, changes[kind], unit="cell")


def _moves(old: Snapshot, new: Snapshot) -> Iterator[tuple[str, _Move]]:
    before, after = old.standings, new.standings
    had_passes = {cell for product in old.failing_in_part for cell in expanded(product)}
    refused_before, refused_now = old.refusals, new.refusals
    if old.tier != new.tier:  # the cells have other cases, so their numbers cannot be compared
        refused_before.clear()
    for cell in before | after:
        was, now = before.get(cell), after.get(cell)
        if was != now:
            is_wholly_refused = now == CellStatus("unsupported")
            # Older snapshots have no numbers.
            is_uncounted = bool(now and now.is_partial) and cell not in refused_now
            has_more = refused_now[cell] > refused_before[cell]
            refuses_more = is_wholly_refused or is_uncounted or has_more
            yield cell, _Move(was, now, cell in had_passes, refuses_more)


def _kind(move: _Move, has_other_draws: bool) -> str | None:
    was, now = move.was, move.now
    if now is None or now.outcome == "not_run":
        return _DROPPED if was and was.outcome != "not_run" else None
    if was is None or was.outcome == "not_run":
        return _REGRESSED if now.outcome in FAILURES and not now.is_known else _ADDED
    if was.outcome in FAILURES and now.outcome in FAILURES:
        return _kind_of_failure(was, now, has_other_draws)
    if now.outcome in FAILURES:
        return _DRAWN if now.is_known and has_other_draws else _REGRESSED
    if was.outcome not in FAILURES:
        return _GAINED if _support(now) > _support(was) else _LOST
    if now.outcome == "unsupported" and move.refuses_more:
        has_lost_passes = move.had_passes and not now.is_partial
        return _WITHDRAWN if has_lost_passes or _gave_results(was) else _REFUSED
    if was.is_known and has_other_draws:
        return _DRAWN
    return _REFUSED if move.refuses_more else _FIXED


def _kind_of_failure(was: CellStatus, now: CellStatus, has_other_draws: bool) -> str | None:
    """For a cell that fails in both runs."""
    if (was.outcome, was.breaches) == (now.outcome, now.breaches):
        return None  # only the listing differs
    # An exception stops a program, and a wrong result does not. Listing it changes nothing.
    if was.outcome == "error" and _is_ever_wrong(now):
        return _DRAWN if now.is_known and has_other_draws else _SILENT
    if not now.is_known and not set(now.breaches) <= set(was.breaches):
        return _REGRESSED
    if now.outcome == "error" and _is_ever_wrong(was):
        return _DRAWN if was.is_known and has_other_draws else _LOUD
    return _MOVED


def _is_ever_wrong(standing: CellStatus) -> bool:
    """A hang or a crash decides a cell's outcome, and may have wrong results beside it."""
    return standing.outcome == "wrong" or any(b.startswith("wrong ") for b in standing.breaches)


def _gave_results(standing: CellStatus) -> bool:
    """Whether a program could make these calls and go on, although the results were wrong."""
    rules = [each.removeprefix("wrong ") for each in standing.breaches if each.startswith("wrong ")]
    return bool(rules) and not is_fixed_by_refusing(rules)


def _support(standing: CellStatus) -> int:
    return 2 if standing.outcome == "pass" else standing.is_partial


def _behaviours(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    """One that only one of the runs observed shows among the cells."""
    names = defaultdict(list)
    for name, choice in old.behaviours.items():
        if new.behaviours.get(name, choice) != choice:
            names[choice, new.behaviours[name]].append(name)
    changes = [Change(*choices, compressed(listed)) for choices, listed in names.items()]
    yield Section("Changed behaviours", changes)


def _timings(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    slower: list[Change] = []
    faster: list[Change] = []
    for name, curve in new.curves.items():
        earlier = {point.size_bytes: point for point in old.curves.get(name, ())}
        for was, now in ((earlier[p.size_bytes], p) for p in curve if p.size_bytes in earlier):
            ratio, noise = now.seconds / was.seconds, 1 + _NOISE + was.spread + now.spread
            if not 1 / noise <= ratio <= noise:
                times = (f"{point.seconds * 1e6:.1f} us" for point in (was, now))
                change = Change(next(times), next(times), {f"{name} {now.size_bytes} B": 1})
                (slower if ratio > 1 else faster).append(change)
    allowance = f"by more than {_NOISE:.0%} plus both runs' spread"
    yield Section(f"Slower, {allowance}", slower, is_bad=True, worse_run="after", unit="timing")
    yield Section(f"Faster, {allowance}", faster, worse_run="before", unit="timing")


def _untimed(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    timed = {(name, point.size_bytes) for name, curve in new.curves.items() for point in curve}
    lost = {
        name: count
        for name, curve in old.curves.items()
        if (count := sum((name, point.size_bytes) not in timed for point in curve))
    }
    yield Section("Sizes no longer timed", ([Change("timed", ABSENT, lost)] if lost else []), True)


def _facts(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    yield Section("Changed circumstances", _differences(old.facts, new.facts))


def _variables(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    if old.variables is not None and new.variables is not None:
        changes = _differences(old.variables, new.variables)
        is_doubtful = old.collcheck != new.collcheck
        note = "Each release of collcheck records its own set of variables." if is_doubtful else ""
        yield Section("Changed environment variables", changes, note=note)
    if old.env is not None and new.env is not None:
        yield Section("Changed variables in the target's env", _differences(old.env, new.env))


def _differences(before: dict[str, str], after: dict[str, str]) -> list[Change]:
    names = [name for name in before | after if before.get(name) != after.get(name)]
    return [Change(before.get(n, ABSENT), after.get(n, ABSENT), {n: 1}) for n in names]


_ASPECTS = (_cells, _timings, _untimed, _behaviours, _facts, _variables)
