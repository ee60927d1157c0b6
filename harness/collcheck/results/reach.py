"""How far a finding reaches: the collectives, dtypes, ops and world sizes that it does and does not
affect. A value is only cleared by a call that differs from a failing one in that value alone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from collcheck.results.model import Result
from collcheck.results.tallies import PLAIN_SUITES, Tally
from collcheck.spec.collectives import COLLECTIVES, MOVING
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import OPS
from collcheck.spec.outcomes import FAILURES, Breach
from collcheck.spec.traits import UNKNOWN, trait_of

_VALUES = {"collective": list(COLLECTIVES), "dtype": list(DTYPES), "op": list(OPS)}


@dataclass(frozen=True)
class Reach:
    """Along one axis. Each value is in one of the sets."""

    axis: str
    affected: set[str]
    unaffected: set[str] = field(default_factory=set)
    failing_otherwise: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    untried: set[str] = field(default_factory=set)


class _Call(NamedTuple):
    check: tuple[str, ...]  # its cell's id, without the words for the next four fields
    collective: str | None
    dtype: str | None
    op: str | None
    ranks: str
    trait: str


class _Seen(NamedTuple):
    call: _Call
    outcome: str
    telling: set[str]  # the axes about which this says something


class Evidence:
    """The results of one target, by the check that they belong to."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._by_check: dict[tuple[str, ...], list[Result]] = defaultdict(list)
        for result in results:
            self._by_check[_check_of(result)].append(result)
        self._values = _VALUES | {"ranks": [str(n) for n in {result.ranks for result in results}]}

    def reach_of_failures(self, failures: Sequence[tuple[Result, Breach]]) -> list[Reach]:
        failing = {call for result, breach in failures for call in _failing_calls(result, breach)}
        checks = {call.check for call in failing}
        peers = [result for check in checks for result in self._by_check[check]]
        seen = [each for peer in peers for each in _outcomes(peer)]
        return self._reaches(failing, seen, {breach.outcome for _, breach in failures})

    def reach_of_cells(self, cells: Sequence[Result]) -> list[Reach]:
        """For something that is true of whole cells. The other cells are unaffected."""
        affected = {_whole_cell(result) for result in cells}
        checks = {call.check for call in affected}
        peers = [_whole_cell(result) for check in checks for result in self._by_check[check]]
        return self._reaches(affected, [_Seen(call, "pass", set(self._values)) for call in peers])

    def _reaches(
        self, failing: set[_Call], seen: list[_Seen], outcomes: Collection[str] = ()
    ) -> list[Reach]:
        reaches: dict[str, Reach] = {}
        for axis in ("op", "dtype", "collective", "ranks"):
            affected = {getattr(call, axis) for call in failing} - {None}
            alike = {key for call in failing for key in _stand_ins(call, axis)}
            found: dict[str, set[str]] = defaultdict(set)
            for call, outcome, telling in seen:
                if axis in telling and _without(call, axis) in alike:
                    found[outcome].add(getattr(call, axis))
            rest = set(self._values[axis]) - affected
            # A defect of some ops is not to be looked for in a collective that has none.
            if axis == "collective" and reaches["op"].unaffected:
                rest -= set(MOVING)
            # A value that fails with the same outcome in another finding may have this defect too.
            passes = (rest & found["pass"]).difference(*(found[each] for each in outcomes))
            fails = {value for each in FAILURES for value in rest & found[each]} - passes
            refused = (rest & found["unsupported"]) - fails - passes
            untried = rest - fails - passes - refused
            reaches[axis] = Reach(axis, affected, passes, fails, refused, untried)
        return [reaches[axis] for axis in self._values if reaches[axis].affected]


def _check_of(result: Result) -> tuple[str, ...]:
    own = (result.collective, result.dtype, result.op, f"ranks={result.ranks}")
    suite, *words = result.id.split("/")
    return "plain" if suite in PLAIN_SUITES else suite, *(word for word in words if word not in own)


def _whole_cell(result: Result) -> _Call:
    axes = result.collective, result.dtype, result.op
    return _Call(_check_of(result), *axes, str(result.ranks), UNKNOWN)


def _call(result: Result, tally: Tally) -> _Call:
    axes = tally.collective, tally.dtype, tally.op
    return _Call(_check_of(result), *axes, str(result.ranks), tally.trait)


def _without(call: _Call, axis: str) -> tuple[object, ...]:
    return tuple(None if name == axis else value for name, value in call._asdict().items())


def _stand_ins(call: _Call, axis: str) -> Iterator[tuple[object, ...]]:
    """The calls that can show whether another value of the axis has this call's failure."""
    for trait in (call.trait, UNKNOWN):
        yield _without(call._replace(trait=trait), axis)
        if axis == "collective":
            yield _without(call._replace(trait=trait, op=None), axis)
            yield _without(call._replace(trait=trait, op=call.op or "SUM"), axis)


def _failing_calls(result: Result, breach: Breach) -> Iterator[_Call]:
    """A breach keeps only its first case. The tallies have the others."""
    case = breach.case
    if case is None:
        yield _whole_cell(result)
        return
    trait = trait_of(case, result.suite)
    yield _call(result, Tally(case.collective, case.dtype, case.op, trait))
    # Tallies do not tell two known defects apart that break one rule in one cell.
    kind = breach.outcome, breach.rule, breach.known is not None
    if sum((b.outcome, b.rule, b.known is not None) == kind for b in result.breaches) == 1:
        for tally in result.tallies or ():
            if (tally.outcome, tally.rule, tally.known) == kind:
                yield _call(result, tally)


def _outcomes(result: Result) -> Iterator[_Seen]:
    named = {"ranks", *(axis for axis in _VALUES if getattr(result, axis))}
    tallies = result.tallies or []
    if not tallies:  # a program, or a cell of an older release
        yield _Seen(_whole_cell(result), result.outcome, named)
    # A trait is coarse. In a cell that mixes traits, a dtype may have met only a harmless layout.
    is_uniform = len({tally.trait for tally in tallies}) == 1
    for tally in tallies:
        telling = {*named, *_VALUES} if is_uniform else named
        yield _Seen(_call(result, tally), tally.outcome, telling)
