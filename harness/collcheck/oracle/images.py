"""Folding a long, nearly periodic run of bytes into a small image, and reading one."""

from collections.abc import Iterator

import numpy as np

from collcheck.spec.dtypes import Array
from collcheck.spec.records import Folded, Image

_CHUNK_BYTES = 1 << 18  # compared at once, so that the temporary stays in cache
_TILE_BYTES = 1 << 15


def fill(raw: Array, block: bytes) -> None:
    """Repeat `block` over a uint8 array."""
    if not len(raw):
        return
    row = np.frombuffer(block, np.uint8)
    whole = len(raw) - len(raw) % len(row)
    raw[:whole].reshape(-1, len(row))[:] = row
    raw[whole:] = row[: len(raw) - whole]


def fold(raw: Array, period: int, row_limit: int | None) -> Image:
    """The image of a uint8 array. It loses nothing, unless it says that it is cut."""
    if len(raw) <= period:
        return raw.tobytes()
    if _repeats_its_start(raw.data, period):
        return raw[:period].tobytes()
    starts = [0]
    chunk = max(_CHUNK_BYTES // period, 1) * period
    for begin in range(period, len(raw), chunk):
        current = raw[begin : begin + chunk]
        differs = current != raw[begin - period :][: len(current)]
        if differs.any():
            rows = np.logical_or.reduceat(differs, np.arange(0, len(differs), period))
            starts += (begin // period + np.flatnonzero(rows)).tolist()
        if row_limit and len(starts) > row_limit:
            break
    kept = starts[:row_limit]
    kept_rows = [raw[start * period : (start + 1) * period].tobytes() for start in kept]
    return Folded(kept, kept_rows, is_cut=len(kept) < len(starts))


def _repeats_its_start(data: memoryview, period: int) -> bool:
    """The usual case. `startswith` compares several times faster than NumPy."""
    rows = data[:period].tobytes() * max(min(len(data), _TILE_BYTES) // period, 1)
    return all(rows.startswith(data[at : at + len(rows)]) for at in range(0, len(data), len(rows)))


def runs(image: Image, size: int) -> Iterator[tuple[int, int, bytes]]:
    """(begin, end, row): the bytes from begin to end, of `size` in all, repeat the row."""
    if isinstance(image, bytes):
        yield 0, size, image
        return
    period = len(image.rows[0])
    begins = [start * period for start in image.starts]
    last_end = min(begins[-1] + period, size) if image.is_cut else size
    yield from zip(begins, [*begins[1:], last_end], image.rows, strict=True)


def unfold(image: Image, size: int) -> Array:
    """The bytes themselves; those that a cut image lacks are zero."""
    raw = np.zeros(size, np.uint8)
    for begin, end, row in runs(image, size):
        fill(raw[begin:end], row)
    return raw
