"""Which rank of a run is under which debugger."""

from typing import Literal

import msgspec

PATIENCE = 86400.0  # seconds, in place of the limits that the ranks keep themselves


class Debugger(msgspec.Struct, frozen=True):
    name: Literal["gdb", "pdb"]
    rank: int

    def __str__(self) -> str:
        return f"{self.name}:{self.rank}"
