"""Tracing damaged data back to the cards and links that can have done it.

The rival of each is a defect that all ranks share. That would strike each route as often as the
cell uses it, so a suspect gains the more from a damaged call, the fewer of the routes it lies on.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from collcheck.oracle.diagnosis.damaged_input import chances_by_member
from collcheck.oracle.diagnosis.failed_call import FailedCall
from collcheck.oracle.diagnosis.routes import (
    Outline,
    Part,
    Positions,
    Route,
    outline_of,
    parts_on,
    parts_on_all,
    routes_of,
)
from collcheck.spec.cases import Case, Members
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.damage import Damage, Kernel, Suspect
from collcheck.spec.dtypes import Array

_DOUBT = 0.25  # the damage in a reduction may be of a kind that was not tried
_SURE = 0.95


class _Kind(NamedTuple):
    """Damage whose suspects have the same rivals."""

    collective: str
    form: str
    positions: Positions


def is_traceable(case: Case, world_size: int) -> bool:
    """Views and extreme or chosen values are where software fails, and say little of hardware."""
    is_plain = case.layout == "contiguous" and case.data in ("exact", "rounding")
    return is_plain and not (case.values or case.lossy) and len(case.members(world_size)) > 1


class Tracer:
    """Adds up damaged calls, either all point-to-point or all collective."""

    def __init__(self, places: Sequence[str], is_direct: bool) -> None:
        self.calls = 0
        self._places, self._is_direct = tuple(places), is_direct
        self._traced = self._from_root = self._to_root = 0
        self._kernels: dict[Kernel, None] = {}  # in the order seen
        self._sent: Counter[int] = Counter()
        self._received: Counter[int] = Counter()
        self._log_chances: dict[_Kind, dict[Part, list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def add(self, call: FailedCall) -> None:
        case, members = call.plan.case, call.plan.members
        receivers = {rank for _, rank in call.deliveries}
        if call.are_reduced:
            sources, readings = _readings_of_a_reduction(call, receivers)
        else:
            routes = {(members[source], rank) for source, rank in call.deliveries}
            sources, readings = {source for source, _ in routes}, [(1.0, routes)]
        self.calls += 1
        self._kernels[case.dtype, case.op] = None
        self._sent.update(sources)
        self._received.update(receivers)
        if COLLECTIVES[case.collective].rooted:
            self._from_root += sources == {members[case.root]}
            self._to_root += receivers == {members[case.root]}
        if not readings:
            return
        self._traced += 1
        chances: dict[Part, float] = defaultdict(float)
        for chance, routes in readings:
            for part in parts_on_all(routes):
                chances[part] += chance
        every_route = routes_of(outline_of(case), len(self._places))
        positions = [every_route[route] for _, routes in readings for route in routes]
        outputs, inputs = ({each[side] for each in positions} for side in (0, 1))
        shared = (
            outputs.pop() if len(outputs) == 1 else None,
            inputs.pop() if len(inputs) == 1 else None,
        )
        for part, chance in chances.items():
            self._log_chances[_Kind(case.collective, case.form, shared)][part].append(
                math.log2(chance)
            )

    def damage(self, made: Mapping[Outline, int]) -> Damage:
        """`made` counts all the calls of the cell, right and wrong."""
        calls: Counter[Part] = Counter()
        evidence: dict[Part, float] = defaultdict(float)
        for kind, by_part in self._log_chances.items():
            shares = _shares(kind, made, len(self._places))
            for part, logs in by_part.items():
                calls[part] += len(logs)
                evidence[part] += sum(logs) - len(logs) * math.log2(shares[part])
        ranks = range(len(self._places))
        return Damage(
            places=self._places,
            calls=self.calls,
            traced=self._traced,
            sent=tuple(self._sent[rank] for rank in ranks),
            received=tuple(self._received[rank] for rank in ranks),
            from_root=self._from_root,
            to_root=self._to_root,
            is_direct=self._is_direct,
            kernels=tuple(self._kernels),
            suspects=tuple(
                Suspect(*part, count, round(evidence[part], 2))
                for part, count in sorted(calls.items())
                if 2 * count >= self._traced
            ),
        )


def _readings_of_a_reduction(
    call: FailedCall, receivers: set[int]
) -> tuple[set[int], list[tuple[float, set[Route]]]]:
    """The source, if it is sure; and the chance of each set of routes being the damaged one."""
    members, first = call.plan.members, call.results[0]
    found = chances_by_member(call, first)
    if found is None and len(receivers) > 1:
        return set(), []
    chances = _with_doubt(members, found)
    readings = [(chances[source], {(source, rank) for rank in receivers}) for source in members]
    if len(receivers) == 2 and (last := call.results[-1]).rank != first.rank:
        # Over a link that is bad both ways, each of the two gets the other's input damaged.
        back = _with_doubt(members, chances_by_member(call, last))
        routes = {(last.rank, first.rank), (first.rank, last.rank)}
        readings.append((chances[last.rank] * back[first.rank], routes))
    is_sure = found is not None and found.max() >= _SURE
    return {max(chances, key=chances.__getitem__)} if is_sure else set(), readings


def _with_doubt(members: Members, chances: Array | None) -> dict[int, float]:
    even = 1 / len(members)
    return {
        rank: even if chances is None else (1 - _DOUBT) * float(chances[at]) + _DOUBT * even
        for at, rank in enumerate(members)
    }


def _shares(kind: _Kind, made: Mapping[Outline, int], world_size: int) -> dict[Part, float]:
    """How much of the traffic of such calls goes through each part."""
    through: Counter[Part] = Counter()
    total = 0
    for route, count in _traffic(kind, made, world_size):
        total += count
        through.update(dict.fromkeys(parts_on(route), count))
    return {part: count / total for part, count in through.items()}


def _traffic(
    kind: _Kind, made: Mapping[Outline, int], world_size: int
) -> Iterator[tuple[Route, int]]:
    """Software often fails at one place in a buffer, so damage is set against that place alone."""
    for outline, count in made.items():
        if (outline.collective, outline.form) == (kind.collective, kind.form):
            for route, positions in routes_of(outline, world_size).items():
                if all(
                    wanted in (None, at)
                    for wanted, at in zip(kind.positions, positions, strict=True)
                ):
                    yield route, count
