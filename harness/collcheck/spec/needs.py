"""The calls that each workload makes, as recorded in `needs.toml` from a run on gloo."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES, is_core
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import OPS

FILE = Path(__file__).with_name("needs.toml")


class Need(NamedTuple):
    collective: str
    dtype: str | None = None  # a barrier has none
    op: str | None = None
    form: str = "plain"  # or "strided", if a tensor was not contiguous

    def __str__(self) -> str:
        return " ".join(word for word in self if word not in (None, "plain"))


@cache
def recorded_needs() -> dict[str, list[Need]]:
    """By a cell's id, less its world size."""
    table = msgspec.toml.decode(FILE.read_bytes(), type=dict[str, list[str]])
    return {cell: [*map(_parsed, calls)] for cell, calls in table.items()}


def calls_needed_by(cell_id: str) -> list[Case]:
    """A backend that takes these has no cause to refuse the workload. Empty if that is unknown."""
    needs = recorded_needs().get(cell_id.rpartition("/")[0], [])
    if any(need.form == "strided" for need in needs):
        return []
    return [Case(n.collective, n.dtype, n.op, form=n.form) for n in needs if n.dtype]


def core_needs() -> list[Need]:
    return [
        Need(name, dtype, op)
        for name, collective in COLLECTIVES.items()
        for dtype in DTYPES
        for op in (OPS if collective.reduces else [None])
        if is_core(Case(name, dtype, op))
    ]


def _parsed(text: str) -> Need:
    collective, *words = text.split()
    dtype = words.pop(0) if words else None
    op = words.pop(0) if words and words[0] in OPS else None
    return Need(collective, dtype, op, *words)
