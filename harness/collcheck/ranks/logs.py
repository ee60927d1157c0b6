"""Log files of a limited size, which keep their beginning and their end and hold no secrets."""

import os
import re
from pathlib import Path

from collcheck.common.withholding import Secrets

LOG_LIMIT = 1 << 20
_KEPT = LOG_LIMIT // 4  # at each end
_LONGEST_LINE = 1 << 16
_GAP = b"\n[collcheck left out %d bytes here]\n"
_EARLIER_GAP = re.compile(rb"\n\[collcheck left out (\d{1,30}) bytes here\]\n")


def append_to_log(path: Path, text: bytes) -> None:
    """A log that would pass the limit loses its middle."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as log:
            if log.tell() + len(text) > LOG_LIMIT:
                log.seek(0)
                text = _without_middle(log.read() + text)
                log.truncate(0)
            log.write(text)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _without_middle(text: bytes) -> bytes:
    """Cuts between lines where it can, because redaction would not recognize half a name."""
    if earlier := _EARLIER_GAP.search(text, _KEPT - _LONGEST_LINE, _KEPT + _LONGEST_LINE):
        head_end, middle_start, left_out = earlier.start(), earlier.end(), int(earlier[1])
    else:
        line_end = text.rfind(b"\n", _KEPT - _LONGEST_LINE, _KEPT)
        head_end = middle_start = line_end if line_end >= 0 else _KEPT
        left_out = 0
    tail_start = len(text) - _KEPT
    tail_start = text.find(b"\n", tail_start, tail_start + _LONGEST_LINE) + 1 or tail_start
    return text[:head_end] + _GAP % (left_out + tail_start - middle_start) + text[tail_start:]


class Log:
    """Takes a process's output in pieces of any size."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path, self._secrets = path, secrets
        self._unfinished = b""  # a line that may end in the first part of a secret
        self._recent = b""
        self.problem: OSError | None = None

    @property
    def recent(self) -> str:
        return (self._recent + self._withheld(self._unfinished)).decode(errors="replace")

    def write(self, text: bytes) -> None:
        if self._secrets:
            text = self._unfinished + text
            end = text.rfind(b"\n") + 1
            text, rest = self._withheld(text[:end]), text[end:]
            if len(rest) > _LONGEST_LINE:
                first, last = rest[: -_LONGEST_LINE // 2], rest[-_LONGEST_LINE // 2 :]
                # If the cut would split a secret, the next piece will move it.
                if self._withheld(first) + self._withheld(last) == self._withheld(rest):
                    text, rest = text + self._withheld(first), last
            self._unfinished = rest
        self._store(text)

    def flush(self) -> None:
        self._store(self._withheld(self._unfinished))
        self._unfinished = b""

    def _withheld(self, text: bytes) -> bytes:
        return os.fsencode(self._secrets.withhold(os.fsdecode(text)))

    def _store(self, text: bytes) -> None:
        self._recent = (self._recent + text)[-_LONGEST_LINE:]
        self._append(text)

    def _append(self, text: bytes) -> None:
        try:
            append_to_log(self.path, text)
        except OSError as error:
            self.problem = error
