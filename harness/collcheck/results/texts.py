"""Changing every free text in what a run stores, and nothing that its readers rely on."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import msgspec

from collcheck.common.withholding import Secrets
from collcheck.results.settings import Settings

T = TypeVar("T")
# A host or a secret may be called `reduce` or `gloo`. These fields hold the suite's own words.
_OWN_WORDS = {
    *("type", "id", "suite", "target", "name", "backend", "device", "launcher", "tier", "select"),
    *("collective", "dtype", "op", "layout", "case", "outcome", "rule", "status", "behaviours"),
    *("collectives", "dtypes", "ops", "layouts", "sides", "forms", "modes", "shapes", "groups"),
    *("cells", "libraries", "torch"),
    *("collcheck", "inherit", "cause_kind", "recurrence", "topology"),
    *("tallies", "require", "requires"),
}
_COUNTS_BY_TEXT = ("unrecognized", "untried")


def with_texts_changed(value: T, change: Callable[[str], str], kept: Collection[str] = ()) -> T:
    """A copy of a struct. `kept` names further fields to leave alone."""

    def walk(part: Any, field: str = "") -> Any:
        if field in _OWN_WORDS or field in kept:
            return part
        if field in _COUNTS_BY_TEXT and isinstance(part, dict):
            counts: dict[str, int] = {}
            for text, count in part.items():
                counts[change(text)] = counts.get(change(text), 0) + count
            return counts
        if isinstance(part, dict):
            return {key: walk(each, key) for key, each in part.items()}
        if isinstance(part, list | tuple):
            return [walk(each) for each in part]
        return change(part) if isinstance(part, str) else part

    return msgspec.convert(walk(msgspec.to_builtins(value)), type(value))


def secrets_of(settings: Settings) -> Secrets:
    return Secrets(*(table for target in settings.targets for table in target.secret_tables))


def withheld(value: T, secrets: Secrets) -> T:
    """A known defect's reason stays as its target has it, since the two are matched."""
    return with_texts_changed(value, secrets.withhold, kept=["known"]) if secrets else value
