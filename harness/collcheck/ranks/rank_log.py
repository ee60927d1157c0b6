"""The log of a rank, with a heading wherever its output belongs to another world, cell or case."""

import re
from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec

from collcheck.common.withholding import Secrets
from collcheck.ranks.logs import Log
from collcheck.ranks.requests import Printed
from collcheck.spec.cases import Case
from collcheck.worker.marks import MARK, PLACE
from collcheck.worker.protocol import Place

_MARKS = re.compile(re.escape(MARK) + rb"([A-Z])([^\n]*)\n")
_LONGEST_MARK = 1 << 13
_MOST_UNREAD = 1 << 18  # bytes that wait for the supervisor
_LEFT_OUT = "[collcheck left out {} bytes here]\n"


class RankLog(Log):
    def __init__(self, path: Path, secrets: Secrets, ranks: list[int]) -> None:
        super().__init__(path, secrets)
        self._ranks = ranks
        self._half_mark = b""
        self._place, self._case = Place(), b"null"  # a case is decoded only if it prints something
        self._headed: tuple[Place, bytes] | None = None
        self._is_mid_line = False
        self._unread: deque[tuple[Place, Case | None, bytes]] = deque()
        self._unread_bytes = self._left_out = 0

    def feed(self, data: bytes) -> bool:
        """Take bytes from the pipe. False if they were only marks."""
        data, self._half_mark = _split_off_half_mark(self._half_mark + data)
        parts = _MARKS.split(data)
        texts = parts[::3]
        if texts[0]:
            self.write(texts[0])
        for kind, body, text in zip(parts[1::3], parts[2::3], texts[1:], strict=True):
            if kind == PLACE:
                with suppress(msgspec.DecodeError):
                    self._place, self._case = msgspec.json.decode(body, type=Place), b"null"
            else:
                self._case = body
            if text:
                self.write(text)
        return any(texts)

    def flush(self) -> None:
        if self._half_mark:
            self.write(self._half_mark)
            self._half_mark = b""
        super().flush()
        if self._is_mid_line:
            self._store(b"\n")

    def add_section(self, stage: str, text: str) -> None:
        """Text about the process that did not come through its pipe."""
        self._place = msgspec.structs.replace(self._place, stage=stage)
        self.write(text.encode())
        self.flush()

    def take_unread(self) -> list[Printed]:
        """What has been stored since the last time, or its end if that was very much."""
        found = [
            Printed(self._ranks, place, case, text.decode(errors="replace"))
            for place, case, text in self._unread
        ]
        if found and self._left_out:
            found[0].text = _LEFT_OUT.format(self._left_out) + found[0].text
        self._unread.clear()
        self._unread_bytes = self._left_out = 0
        return found

    def _append(self, text: bytes) -> None:
        if text:
            case = _decoded(self._case)
            self._keep_unread(case, text)
            if self._headed != (self._place, self._case):
                self._headed = self._place, self._case
                heading = self._withheld(self._place.heading(case).encode())
                text = b"\n" * self._is_mid_line + heading + b"\n" + text
            self._is_mid_line = not text.endswith(b"\n")
        super()._append(text)

    def _keep_unread(self, case: Case | None, text: bytes) -> None:
        self._unread.append((self._place, case, text))
        self._unread_bytes += len(text)
        while (excess := self._unread_bytes - _MOST_UNREAD) > 0:
            place, case, oldest = self._unread.popleft()
            # Between lines, because redaction would not recognize half a name.
            cut = oldest.find(b"\n", excess) + 1 or len(oldest)
            if oldest[cut:]:
                self._unread.appendleft((place, case, oldest[cut:]))
            self._unread_bytes -= cut
            self._left_out += cut


def _decoded(case: bytes) -> Case | None:
    found: Case | None = None
    with suppress(msgspec.DecodeError):
        found = msgspec.json.decode(case, type=Case | None)
    return found


def _split_off_half_mark(data: bytes) -> tuple[bytes, bytes]:
    """A command such as mpirun may pass a mark on in pieces."""
    start = data.rfind(MARK[:1], -_LONGEST_MARK)
    end = data[start:] if start >= 0 else b""
    if end and b"\n" not in end and MARK.startswith(end[: len(MARK)]):
        return data[:start], end
    return data, b""
