"""The routes that a call's data takes from rank to rank, and the suspects that lie on each."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from collcheck.spec.calls import REDUCED
from collcheck.spec.cases import Case, Members
from collcheck.spec.collectives import COLLECTIVES, calls_of
from collcheck.spec.damage import SuspectKind

Part = tuple[SuspectKind, tuple[int, ...]]  # a card or a link
Route = tuple[int, int]  # from the rank whose data it is, to the rank that gets it
Position = tuple[int, int] | None  # which of how many pieces; None if there is only one
Positions = tuple[Position, Position]  # in the receiver's outputs, and in the sender's inputs


class Outline(NamedTuple):
    """The fields of a case that decide its routes."""

    collective: str
    form: str
    root: int
    group: Members | None


def outline_of(case: Case) -> Outline:
    return Outline(case.collective, case.form, case.root, case.group)


def parts_on(route: Route) -> set[Part]:
    source, destination = route
    parts: set[Part] = {("sender", (source,)), ("receiver", (destination,))}
    parts |= {("card", (source,)), ("card", (destination,))}
    if source != destination:
        parts |= {("link", route), ("two_way_link", (min(route), max(route)))}
    return parts


def parts_on_all(routes: Iterable[Route]) -> set[Part]:
    return set.intersection(*map(parts_on, routes))


@lru_cache(maxsize=1024)
def routes_of(outline: Outline, world_size: int) -> dict[Route, Positions]:
    collective = COLLECTIVES[outline.collective]
    op = "SUM" if collective.reduces else None
    case = Case(
        outline.collective, op=op, form=outline.form, root=outline.root, group=outline.group
    )
    members, calls = case.members(world_size), calls_of(case, world_size)
    # A collective that grows has a piece of its inputs or outputs for each member.
    has_pieces = collective.grows and not collective.point_to_point
    routes: dict[Route, Positions] = {}
    for rank in members:
        origins = {s.source for operand in calls[rank].operands for s in operand.segments}
        copied = [members[origin] for origin in origins if origin >= 0]
        for source in members if REDUCED in origins else copied:
            slots = {
                s.slot for operand in calls[source].operands for s in operand.segments if s.is_input
            }
            routes[source, rank] = (
                _position(source, members) if has_pieces and len(copied) > 1 else None,
                _position(rank, members) if has_pieces and len(slots) > 1 else None,
            )
    return routes


def _position(rank: int, members: Members) -> Position:
    return members.index(rank), len(members)
