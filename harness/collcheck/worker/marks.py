"""Marks that a rank puts into its own output, to say what it is working on.

They travel in the same pipe as the output, so the two stay in order. The fork server takes them
out again, and writes a heading only where some output follows. A mark takes about 3 microseconds.
"""

import os

import msgspec

from collcheck.spec.cases import Case
from collcheck.worker.protocol import Place

MARK = b"\x1ecollcheck:"  # then a letter for the kind, JSON, and a newline
PLACE, CASE = b"P", b"C"
_encode = msgspec.json.Encoder().encode


def without_values(case: Case) -> Case:
    """Literal inputs can be long, so their digest takes their place."""
    if case.values is None:
        return case
    return msgspec.structs.replace(case, values=None, draw=case.digest)


class Marks:
    def __init__(self, with_cases: bool) -> None:
        self._output = os.dup(1)  # the backend may redirect its own
        self._with_cases = with_cases
        self._case: Case | None = None

    def place(self, place: Place) -> None:
        self._case = None
        self._write(PLACE, place)

    def case(self, case: Case | None) -> None:
        if self._with_cases and case is not self._case:
            self._case = case
            self._write(CASE, case and without_values(case))

    def _write(self, kind: bytes, body: object) -> None:
        try:  # noqa: SIM105 (`suppress` costs as much as the write, at every call)
            os.write(self._output, b"%b%b%b\n" % (MARK, kind, _encode(body)))
        except OSError:
            pass
