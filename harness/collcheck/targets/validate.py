"""Checking a target file's keys and words, and putting each in its usual spelling."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_origin

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from collcheck.spec.behaviours import BEHAVIOURS
from collcheck.spec.cases import Side
from collcheck.spec.collectives import COLLECTIVE_SPELLINGS, COLLECTIVES
from collcheck.spec.dtypes import DTYPE_SPELLINGS
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.ops import OP_SPELLINGS
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.rules import RULES
from collcheck.spec.words import UsageError, choose
from collcheck.targets.declarations import KnownDefect, Support
from collcheck.targets.target import Target

_WORDS: dict[str, Iterable[str] | Mapping[str, str]] = {
    "collectives": COLLECTIVE_SPELLINGS,
    "dtypes": DTYPE_SPELLINGS,
    "ops": OP_SPELLINGS,
    "layouts": list(LAYOUTS),
    "sides": get_args(Side),
    "forms": ["plain", *(form for each in COLLECTIVES.values() for form in each.forms)],
    "outcome": FAILURES,
    "rule": list(RULES),
}
_TABLE_LISTS = {"supports": Support, "known_defects": KnownDefect}


def validated(
    table: dict[str, Any], place: str, model: type[msgspec.Struct] = Target
) -> dict[str, Any]:
    """Values of the wrong type pass through, for the model's own conversion to name."""
    types = {field.name: field.type for field in msgspec.structs.fields(model)}
    clean: dict[str, Any] = {}
    for typed_key, value in table.items():
        key = choose(typed_key, list(types), "key", place)
        if key in clean:
            raise UsageError(f"{place}: the key {key!r} is given twice")
        if get_origin(types[key]) is list and not isinstance(value, list):
            value = [value]
        clean[key] = _value(key, value, f"{place}: {key}")
    return clean


def _value(key: str, value: Any, place: str) -> Any:
    if key in _WORDS:
        return [choose(str(word), _WORDS[key], key.removesuffix("s"), place) for word in value]
    if key in _TABLE_LISTS:
        return [
            validated(entry, f"{place}[{index}]", _TABLE_LISTS[key])
            if isinstance(entry, dict)
            else entry
            for index, entry in enumerate(value)
        ]
    if key == "behaviours" and isinstance(value, dict):
        return dict(_behaviour(name, choice, place) for name, choice in value.items())
    if key == "env" and isinstance(value, dict):
        return {name: str(int(v)) if isinstance(v, int) else v for name, v in value.items()}
    if key in ("backend", "device", "launcher") and isinstance(value, str):
        return value.strip().lower()
    if key == "torch" and isinstance(value, str):
        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            raise UsageError(f"{place}: {value!r} is no range such as '>=2.6,<2.14'") from None
    return value


def _behaviour(name: str, choice: Any, place: str) -> tuple[str, str]:
    name = choose(name, list(BEHAVIOURS), "behaviour", place)
    return name, choose(str(choice), BEHAVIOURS[name].choices, "choice", f"{place}.{name}")
