"""Reading the words and files that people type, and saying what is wrong with them."""

import codecs
import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

MAX_FILE_BYTES = 16 << 20
_MOST_TYPOS = 4
_MOST_CHOICES_SHOWN = 20
# Controls, what XML forbids, and the marks that would reorder the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


class UsageError(Exception):
    """Bad input. The message is one line that names the place and the cause."""


def printable(text: str) -> str:
    """Control characters as escapes: terminals would obey them, and XML forbids them."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The valid word that was probably meant. If none is close, the valid words, if few."""
    choices = list(dict.fromkeys(valid))
    by_folded = {choice.casefold().lstrip("-"): choice for choice in choices}
    typed = word.casefold().strip().lstrip("-")
    for near in difflib.get_close_matches(typed, by_folded, n=5, cutoff=0.5):
        if _is_typo(typed, near) or _is_part(typed, near) or _is_part(near, typed):
            return f"did you mean {by_folded[near]!r}?"
    if 0 < len(choices) <= _MOST_CHOICES_SHOWN:
        return f"choose from {', '.join(choices)}"
    return "nothing has a similar name"


def _is_typo(typed: str, meant: str) -> bool:
    """About one letter in four may be wrong, missing or out of place."""
    blocks = difflib.SequenceMatcher(None, typed, meant).get_matching_blocks()
    shared, length = sum(block.size for block in blocks), max(len(typed), len(meant))
    return shared > 1 and length - shared <= min(max(length // 4, 1), _MOST_TYPOS)


def _is_part(part: str, whole: str) -> bool:
    """As `timeout` is of `start_timeout`, and `out` of `output`."""
    return len(part) >= 3 and re.search(f"(^|[-_/]){re.escape(part)}", whole) is not None


def choose(word: str, valid: Iterable[str] | Mapping[str, str], what: str, place: str) -> str:
    """The valid word that `word` spells in any letter case. A mapping gives aliases."""
    spellings = valid if isinstance(valid, Mapping) else {choice: choice for choice in valid}
    for spelling, meaning in spellings.items():
        if spelling.casefold() == word.strip().casefold():
            return meaning
    raise UsageError(f"{place}: unknown {what} {word!r}; {suggestion(word, spellings)}")


def read_text(path: Path) -> str:
    """A user's text file, whatever its byte order mark and line endings."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise UsageError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def name_ranks(ranks: Iterable[int]) -> str:
    listed = sorted(set(ranks))
    return f"rank{'s' if len(listed) != 1 else ''} {', '.join(map(str, listed))}"
