"""Patterns over cell ids: shell globs with {a,b} choices, in any spelling of a word."""

import fnmatch
import itertools
import re
from collections.abc import Callable, Iterable
from functools import cache

from collcheck.spec.collectives import COLLECTIVE_SPELLINGS
from collcheck.spec.dtypes import DTYPE_SPELLINGS
from collcheck.spec.ops import OP_SPELLINGS

_SPELLINGS = {
    spelling.casefold(): word.casefold()
    for spelling, word in (DTYPE_SPELLINGS | OP_SPELLINGS | COLLECTIVE_SPELLINGS).items()
}
_COLLECTIVES = {
    *COLLECTIVE_SPELLINGS,
    *("all_gather_object", "broadcast_object_list", "gather_object"),
    *("scatter_object_list", "send_object_list"),
}
_CHOICE = re.compile(r"\{([^{}]*)\}")


def alternatives(pattern: str) -> list[str]:
    """The plain globs that a pattern stands for. The first has each word's usual spelling."""
    choice = _CHOICE.search(pattern)
    if choice is None:
        words = pattern.strip().strip("/").casefold().split("/")
        # A word also stands for itself: `short` is a dtype's other name, and a suite's own.
        spellings = [dict.fromkeys([_SPELLINGS.get(word, word), word]) for word in words]
        return ["/".join(spelt) for spelt in itertools.product(*spellings)]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return [
        glob
        for word in choice[1].split(",")
        for glob in alternatives(before + word.strip() + after)
    ]


@cache
def _compiled(*patterns: str) -> re.Pattern[str]:
    plain = (glob for pattern in patterns for glob in alternatives(pattern))
    globs = [glob + below for glob in plain for below in ("", "/*")]
    return re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE)


def matches(pattern: str, cell_id: str) -> bool:
    """Whether the pattern matches the id, or its first words. `*` crosses slashes."""
    return _compiled(pattern).match(cell_id) is not None


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Tests an id against all the patterns at once, for loops over many ids."""
    return _compiled(*patterns).match


@cache
def from_selection(typed: str) -> str:
    """The pattern that --select means. One that starts with a collective is for every suite."""
    first_words = {glob.partition("/")[0] for glob in alternatives(typed)}
    return f"*/{typed.strip().strip('/')}" if first_words <= _COLLECTIVES else typed
