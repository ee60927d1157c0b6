"""The support matrix: a square for each collective, dtype and op."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from collcheck.results.axes import in_order
from collcheck.results.model import Result
from collcheck.results.tallies import Tally, tallies_of
from collcheck.spec.collectives import MOVING
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.traits import PLAIN, TRAITS, UNKNOWN, phrase_of

Place = tuple[str | None, str | None, str | None]  # collective, dtype, op

# Each kind of square has a sign of its own, so that colour is never needed.
LEGEND = {
    "pass": ("✓", "plain calls pass, and no call fails"),
    "pass flawed": ("✓*", "plain calls pass; other calls hit a known defect"),
    "pass unsure": ("✓?", "plain calls pass; other calls may have failed"),
    "pass partial": ("½", "some plain calls pass, others are refused"),
    "pass partial flawed": ("½*", "some plain calls are refused; other calls hit a known defect"),
    "pass partial unsure": ("½?", "some plain calls are refused; other calls may have failed"),
    "unsupported": ("·", "plain calls are refused"),
    "unsupported flawed": ("·*", "plain calls are refused; other calls hit a known defect"),
    "unsupported unsure": ("·?", "plain calls are refused; other calls may have failed"),
    "known": ("K", "known defect in plain calls"),
    "fail": ("✕", "new failure"),
    "not_run": ("?", "no plain call ran"),
    "not_run flawed": ("?*", "no plain call ran; other calls hit a known defect"),
}


class Square(NamedTuple):
    place: Place
    kind: str  # a key of LEGEND
    account: str  # what became of its cases


@dataclass(frozen=True)
class Panel:
    """One reducing collective with a row for each op, or the others with a row each."""

    title: str
    dtypes: list[str]
    rows: dict[str, list[Square | None]]  # None where the run has no such call

    @property
    def kinds(self) -> list[str]:
        return [square.kind for row in self.rows.values() for square in row if square]


def tallies_by_place(result: Result) -> dict[Place, list[Tally]]:
    """A cell is in the square that its id names, and in those of all its cases."""
    own = result.collective, result.dtype, result.op
    found: dict[Place, list[Tally]] = {own: []}
    for tally in tallies_of(result):
        found.setdefault((tally.collective, tally.dtype, tally.op), []).append(tally)
    # A program has no cases. How the ranks start and exit says nothing about a call.
    found[own] += [
        Tally(
            own[0] or "", own[1] or "", own[2], UNKNOWN, each.outcome, known=each.known is not None
        )
        for each in result.breaches
        if each.case is None and not each.rule.startswith("world.")
    ]
    return found


def has_unplaced_failures(result: Result) -> bool:
    """Older releases kept only the first case of a breach. The others may be in other squares."""
    has_more_cases = any(breach.case and breach.count > 1 for breach in result.breaches)
    own = result.collective, result.dtype, result.op
    return result.tallies is None and has_more_cases and not _is_square(own)


def squares(results: Sequence[Result]) -> dict[Place, Square]:
    tallies: dict[Place, list[Tally]] = defaultdict(list)
    for result in results:
        for place, found in tallies_by_place(result).items():
            tallies[place] += found
    suspects = {(r.collective, r.dtype, r.op) for r in results if has_unplaced_failures(r)}
    return {
        place: Square(place, _kind(found, _may_hold(suspects, place)), _account(found))
        for place, found in tallies.items()
        if _is_square(place)
    }


def panels(results: Sequence[Result]) -> list[Panel]:
    found = squares(results)
    dtypes = in_order({dtype for _, dtype, _ in found if dtype})
    ops: dict[str, set[str]] = {}
    for collective, _, op in found:
        ops.setdefault(collective or "", set()).update([op] if op else [])

    def row(collective: str, op: str | None) -> list[Square | None]:
        return [found.get((collective, dtype, op)) for dtype in dtypes]

    reducing = [
        Panel(name, dtypes, {op: row(name, op) for op in in_order(ops[name])})
        for name in in_order(ops)
        if ops[name]
    ]
    moving = {name: row(name, None) for name in in_order(ops) if not ops[name]}
    return [*reducing, Panel("without an op", dtypes, moving)] if moving else reducing


def outcome_counts(tallies: Iterable[Tally]) -> str:
    """Such as "12 pass, 3 known wrong"."""
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts[f"known {tally.outcome}" if tally.known else tally.outcome] += tally.cases
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())


def _is_square(place: Place) -> bool:
    collective, dtype, op = place
    return bool(collective and dtype and (op or collective in MOVING))


def _may_hold(cells: Iterable[Place], square: Place) -> bool:
    """None is an axis that the cell leaves open."""
    return any(all(a in (None, b) for a, b in zip(cell, square, strict=True)) for cell in cells)


def _kind(tallies: Sequence[Tally], is_unsure: bool) -> str:
    """Support is judged on plain calls, but a failure of any call always shows."""
    failing = [tally for tally in tallies if tally.outcome in FAILURES]
    if not all(tally.known for tally in failing):
        return "fail"
    if any(tally.trait == PLAIN for tally in failing):
        return "known"
    plain = {tally.outcome for tally in tallies if tally.trait == PLAIN}
    if "pass" in plain:
        support = "pass partial" if "unsupported" in plain else "pass"
    else:
        support = "unsupported" if "unsupported" in plain else "not_run"
    if failing:
        return f"{support} flawed"
    return f"{support} unsure" if is_unsure and support != "not_run" else support


def _account(tallies: Sequence[Tally]) -> str:
    """A line for the plain calls, and one for each trait with which a call fails."""
    failing = {tally.trait for tally in tallies if tally.outcome in FAILURES}
    lines = []
    for trait in (each for each in TRAITS if each == PLAIN or each in failing):
        if counts := outcome_counts(tally for tally in tallies if tally.trait == trait):
            lines.append(f"{phrase_of(trait) or 'plain calls'}: {counts}")
    return "\n".join(lines)
