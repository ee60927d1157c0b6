"""Checking a target file's keys and words, and putting each in its usual spelling."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from collcheck.common.text import UsageError, choose
from collcheck.spec.behaviours import BEHAVIOURS
from collcheck.spec.capabilities import CAPABILITIES
from collcheck.spec.cases import Side
from collcheck.spec.collectives import COLLECTIVE_SPELLINGS
from collcheck.spec.dtypes import DTYPE_SPELLINGS
from collcheck.spec.forms import FORMS
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import MODES
from collcheck.spec.ops import OP_SPELLINGS
from collcheck.spec.outcomes import FAILURES
from collcheck.spec.rules import RULES
from collcheck.targets.declarations import KnownDefect, Lossy, RuledOut, Support
from collcheck.targets.inheritance import INHERITABLE
from collcheck.targets.sizes import Sizes
from collcheck.targets.target import Target
from collcheck.targets.tensor_sizes import TensorSizes

_WORDS: dict[str, Iterable[str] | Mapping[str, str]] = {
    "collectives": COLLECTIVE_SPELLINGS,
    "dtypes": DTYPE_SPELLINGS,
    "ops": OP_SPELLINGS,
    "layouts": list(LAYOUTS),
    "sides": get_args(Side),
    "forms": list(FORMS),
    "modes": list(MODES),
    "shapes": ["scalar", "empty", "single", "longer"],
    "groups": ["world", "subgroup"],
    "outcome": FAILURES,
    "rule": list(RULES),
    "requires": list(CAPABILITIES),
    "inherit": INHERITABLE,
}
_TABLE_LISTS: dict[str, type[msgspec.Struct]] = {
    "supports": Support,
    "known_defects": KnownDefect,
    "ruled_out": RuledOut,
    "lossy": Lossy,
    "sizes": Sizes,
    "tensor_sizes": TensorSizes,
}
# Facts about the run, not the file.
_NOT_KEYS = (
    "source", "torch_defects", "env_lists", "env_chosen", "is_combination", "device_name",
    "methods",
)  # fmt: skip
_NOT_EMPTY = ("name", "backend", "communicator", "device", "extends", "reason", "outcome")
_SHAPES = {
    "backend": (r"([!-~]*[a-z0-9_])?", "'mybackend'"),
    "device": (r"[a-z_]\w*(:(\d+|\{local_rank\}))?", "'cpu' or 'mydev:{local_rank}'"),
    "adapter": (r"([\w.]+[:.][\w.]+)?", "'my_module:MyAdapter'"),
    "communicator": (r"[\w.]+:[\w.]+", "'my_module:MyCommunicator'"),
    "imports": (r"\w+(\.\w+)*", "'my_package.my_module'"),
    "env_prefixes": (r"[A-Za-z_]\w+\*?", "'MYBACKEND_'"),
    "id": (
        r"([A-Za-z0-9][A-Za-z0-9_-]{0,39})?",
        "'strides-ignored': at most 40 letters, digits, hyphens and underscores",
    ),
    "visibility": (r"\w+", "'MYDEV_VISIBLE_DEVICES'"),
}
_TOML_TYPES = {"str": "text", "int": "a whole number", "float": "a number", "object": "a table"}


def validated(
    table: dict[str, Any], place: str, model: type[msgspec.Struct] = Target
) -> dict[str, Any]:
    """Values of the wrong type pass through, for `converted` to name."""
    fields = {f.name: f.type for f in msgspec.structs.fields(model) if f.name not in _NOT_KEYS}
    clean: dict[str, Any] = {}
    for typed_key, value in table.items():
        key = _key(typed_key, list(fields), place)
        if key in clean:
            raise UsageError(f"{place}: the key {key!r} is given twice")
        if str(fields[key]).startswith("list") and not isinstance(value, list):
            value = [value]
        if model is Sizes:
            clean[key] = _trimmed(value) if key == "device_names" else _lowered(value)
        else:
            clean[key] = _value(key, _trimmed(value), fields[key], f"{place}: {key}")
        if key in _NOT_EMPTY and clean[key] in ("", []):
            raise UsageError(f"{place}: {key} is empty")
    if isinstance(env := clean.get("env"), dict):
        clean["env"] = {name: each for name, each in env.items() if isinstance(each, str)}
        clean["env_lists"] = {name: each for name, each in env.items() if isinstance(each, list)}
    return clean


def converted(table: dict[str, Any], place: str) -> Target:
    try:
        return msgspec.convert(table, Target, strict=False)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at ")
        problem = problem.replace("Object missing required field", "lacks the key")
        problem = re.sub(r"`(\w+)( \| null)?`", lambda m: _TOML_TYPES.get(m[1], m[1]), problem)
        parts = [place, key.strip("`$."), problem[0].lower() + problem[1:]]
        raise UsageError(": ".join(filter(None, parts))) from None


def readings(typed: str) -> tuple[str, ...]:
    """The keys that a word may mean: hyphens do for underscores, the singular for the plural."""
    word = re.sub(r"[- ]", "_", typed.strip().casefold()).replace("behavior", "behaviour")
    return word, f"{word}s", f"{word}es", word.removesuffix("s")


def _key(typed: str, keys: list[str], place: str) -> str:
    for spelling in readings(typed):
        if spelling in keys:
            return spelling
    if "backend" not in keys and readings(typed)[0] in {*Target.__struct_fields__} - {*_NOT_KEYS}:
        raise UsageError(f"{place}: the key {typed!r} belongs above the first table of the file")
    return choose(typed, keys, "key", place)


def _trimmed(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_trimmed, value)]
    return value.strip() if isinstance(value, str) else value


def _lowered(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_lowered, value)]
    return value.strip().lower() if isinstance(value, str) else value


def _value(key: str, value: Any, field_type: Any, place: str) -> Any:
    if key in _WORDS:
        noun = "capability" if key == "requires" else key.removesuffix("s")
        return [choose(str(word), _WORDS[key], noun, place) for word in value]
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
        return {name: _variable_or_list(name, each, place) for name, each in value.items()}
    if key == "options" and isinstance(value, dict):
        return {name: _variable(name, text, place) for name, text in value.items()}
    if key in ("launcher", "leases"):
        choices = get_args(get_args(field_type)[0]) or get_args(field_type)
        return choose(str(value), choices, "choice", place)
    if key in ("backend", "device") and isinstance(value, str):
        value = value.lower()
    if key == "torch":
        _check_range(value, place)
    if key == "refusals":
        _check_patterns(value, place)
    if key in _SHAPES:
        _check_shape(value if isinstance(value, list) else [value], *_SHAPES[key], place)
    return value


def _variable_or_list(name: str, value: Any, place: str) -> str | list[str]:
    listed = value if isinstance(value, list) else [value]
    texts = [_variable(name, each, place) for each in listed]
    if not texts:
        raise UsageError(f"{place}: {name}: the list is empty")
    if len(set(texts)) < len(texts):
        raise UsageError(f"{place}: {name} lists a value twice")
    return texts if len(texts) > 1 else texts[0]


def _variable(name: str, value: Any, place: str) -> str:
    if not isinstance(value, str | int | float):
        raise UsageError(f"{place}: {name}: expected text or a number")
    text = str(int(value) if isinstance(value, bool) else value)
    if not name or "=" in name or "\0" in name + text:
        raise UsageError(f"{place}: {name!r} = {text!r} cannot be a variable")
    return text


def _check_range(value: Any, place: str) -> None:
    try:
        SpecifierSet(str(value))
    except InvalidSpecifier:
        raise UsageError(
            f"{place}: {value!r} is not a version range such as '>=2.6,<2.14'"
        ) from None


def _check_patterns(values: list[Any], place: str) -> None:
    for value in values:
        try:
            if isinstance(value, str) and _matches_anything(value):
                raise UsageError(f"{place}: {value!r} matches every message")
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"{place}: {value!r} is not a regular expression: {error}") from None


def _matches_anything(pattern: str) -> bool:
    """A pattern that matches the empty text, or two unrelated letters, names no refusal."""
    return any(all(re.search(pattern, text) for text in texts) for texts in ([""], ["q", "Z"]))


def _check_shape(values: list[Any], pattern: str, example: str, place: str) -> None:
    for value in values:
        if isinstance(value, str) and not re.fullmatch(pattern, value):
            raise UsageError(f"{place}: {value!r} is not of the form {example}")


def _behaviour(name: str, choice: Any, place: str) -> tuple[str, str]:
    name = choose(name, list(BEHAVIOURS), "behaviour", place)
    return name, choose(str(choice), BEHAVIOURS[name].choices, "choice", f"{place}.{name}")
