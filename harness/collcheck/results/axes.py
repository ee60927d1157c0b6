"""Saying in a few words what some cells have in common."""

import math
from collections.abc import Iterable, Iterator, Sequence

from collcheck.results.model import Result
from collcheck.results.reach import Reach
from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES, REDUCING
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import OPS

Sample = tuple[Result, Case | None]  # a cell, and the case that speaks for it

_ORDER = {word: place for place, word in enumerate([*COLLECTIVES, *DTYPES, *OPS])}
_FAMILIES = {
    "reducing collective": set(REDUCING),
    "float dtype": {name for name, dtype in DTYPES.items() if dtype.kind == "float"},
    "integer dtype": {name for name, dtype in DTYPES.items() if dtype.kind == "integer"},
}
_MOST_NAMED = 4
_LARGE = 1024  # elements
_ENOUGH_TO_GENERALISE = 4  # cells; fewer share a root or a size by chance


def in_order(words: Iterable[str]) -> list[str]:
    """Collectives, dtypes and ops as the spec lists them; numbers and other words after them."""
    return sorted(words, key=lambda word: (_ORDER.get(word, len(_ORDER)), _padded(word)))


def _padded(word: str) -> str:
    return word.zfill(9) if word.isdecimal() else word


def listing(words: Sequence[object]) -> str:
    *first, last = map(str, words)
    return f"{', '.join(first)} and {last}" if first else last


def shared_axes(samples: Sequence[Sample], reaches: Sequence[Reach]) -> str:
    """Such as "all_reduce and reduce; every dtype tried; SUM"."""
    parts = [_name_values(reach) for reach in reaches if _is_telling(reach, samples)]
    parts = parts or [listing(sorted({result.suite for result, _ in samples}))]
    if all(case for _, case in samples):
        cases = [case for _, case in samples if case]
        parts += _traits(cases)
        if sum("pass" in result.counts for result, _ in samples) >= _ENOUGH_TO_GENERALISE:
            parts += _triggers(cases)
    for reach in reaches:
        if reach.axis == "ranks" and reach.unaffected:
            noun = "rank" if reach.affected == {"1"} else "ranks"
            parts.append(f"{listing(in_order(reach.affected))} {noun}")
    return "; ".join(parts)


def _is_telling(reach: Reach, samples: Sequence[Sample]) -> bool:
    if reach.axis in ("collective", "ranks"):
        return reach.axis == "collective"
    # Where the cells leave an axis open, their failing cases may have taken a value by chance.
    fixed = sum(getattr(result, reach.axis) is not None for result, _ in samples)
    return 2 * fixed > len(samples) or bool(reach.unaffected)


def _name_values(reach: Reach) -> str:
    """What was refused is left out of "every", and "but" names only what was seen to pass."""
    axis, values = reach.axis, reach.affected
    spared = reach.unaffected | reach.failing_otherwise
    is_reducing = axis == "collective" and values | spared <= set(REDUCING)
    noun = "reducing collective" if is_reducing else axis
    tried = " tried" if reach.untried else ""
    # A few dtypes stand for all of them, but a few collectives do not.
    is_sample = axis != "collective" or len(reach.untried) < len(values)
    if len(values) > _MOST_NAMED and not spared and is_sample:
        return f"every {noun}{tried}"
    for family, members in _FAMILIES.items():
        if len(values) >= _MOST_NAMED and values <= members and spared and not spared & members:
            return f"every {family}{' tried' if reach.untried & members else ''}"
    if len(values) <= _MOST_NAMED:
        return listing(in_order(values))
    if len(spared) <= 2 and not reach.failing_otherwise and is_sample:
        return f"every {noun}{tried} but {listing(in_order(spared))}"
    named = ", ".join(in_order(values)[: _MOST_NAMED - 1])
    return f"{named} and {len(values) - _MOST_NAMED + 1} more {axis}s"


def _traits(cases: Sequence[Case]) -> Iterator[str]:
    """The ways in which all the cases depart from an everyday call."""
    everyday = Case("")
    for field in ("layout", "form", "mode"):
        values = sorted({getattr(case, field) for case in cases})
        if getattr(everyday, field) not in values:
            yield f"{listing(values)} {field}{'s' if len(values) > 1 else ''}"
    sides = {case.side for case in cases}
    if len(sides) == 1 and sides != {"all"}:
        side = sides.pop()
        yield f"on {side.replace('_', ' ')}" if side.startswith("one_") else f"on {side}s"
    if all(case.group for case in cases):
        yield "sub-groups"
    if all(case.shape == () for case in cases):
        yield "0-dim"
    if all(0 in case.shape for case in cases):
        yield "empty"


def _triggers(cases: Sequence[Case]) -> Iterator[str]:
    """What sets the failing cases apart, in cells whose other cases pass."""
    smallest = min(math.prod(case.shape) for case in cases)
    if smallest >= _LARGE:
        yield f"seen from {smallest:,} elements"
    if cases[0].root and all(case.root == cases[0].root for case in cases):
        yield f"root {cases[0].root}"
