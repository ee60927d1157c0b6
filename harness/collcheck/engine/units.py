"""Reading the numbers in options: counts, durations and sizes."""

import re

from collcheck.common.text import UsageError

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {
    prefix + unit: 1024**power
    for power, prefix in enumerate(["", "k", "m", "g"])
    for unit in ("", "b", "ib")
}


def whole_number(text: str, flag: str, least: int, most: int) -> int:
    try:
        if least <= int(text) <= most:
            return int(text)
    except ValueError:
        pass
    raise UsageError(f"{flag}: {text!r} is not a whole number from {least} to {most}")


def duration(text: str, flag: str, most_days: int) -> float:
    """In seconds."""
    seconds = _amount(text, _SECONDS)
    if not 0 < seconds <= most_days * 86400:
        raise UsageError(
            f"{flag}: {text!r} is not a time such as 30, 10m or 2h, up to {most_days}d"
        )
    return seconds


def byte_count(text: str, flag: str) -> int:
    """K, M and G are powers of 1024, as in nccl-tests."""
    count = _amount(text, _BYTES)
    if not 1 <= count <= 1 << 40:
        raise UsageError(f"{flag}: {text!r} is not a size such as 8, 64K or 128M, up to 1024G")
    return int(count)


def _amount(text: str, units: dict[str, int]) -> float:
    """Zero if the text is no number with one of these units."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", text.strip().lower())
    return float(found[1]) * units.get(found[2], 0) if found else 0
