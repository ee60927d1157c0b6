"""Showing wrong values: where they are, and inputs, expected and actual in aligned rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from collcheck.oracle.trial import Trial
from collcheck.spec.calls import REDUCED, Piece
from collcheck.spec.dtypes import Array, DType
from collcheck.spec.records import Folded, Image
from collcheck.spec.words import name_ranks

_MOST_INPUTS = 8


@dataclass
class Mismatch:
    """One piece of one rank's tensor, and what is wrong in it."""

    rank: int
    operand: int
    number: int  # of the piece within the operand
    image: Image
    expected: bytes
    count: int = 0
    first: int = 0  # the index in the piece of the first wrong element
    row: Array = field(default_factory=lambda: np.empty(0))  # the block that holds it
    right: Array = field(default_factory=lambda: np.empty(0))  # which of that block's are right

    def piece(self, trial: Trial) -> Piece:
        return trial.calls[self.rank].operands[self.operand].pieces[self.number]


def show_value(value: Array, dtype: DType) -> str:
    """An array's one element, in enough digits to tell it from its neighbours."""
    if dtype.kind == "bool":
        byte = int(value.view(np.uint8)[0])
        return str(bool(byte)) if byte <= 1 else f"byte {byte}"
    if dtype.kind == "float" and dtype.size < 4:
        with np.errstate(invalid="ignore"):
            number = float(value.astype(np.float64)[0])
        return f"nan:0x{value.tobytes()[::-1].hex()}" if np.isnan(number) else f"{number:.5g}"
    return str(value[0])


def show_mismatches(trial: Trial, mismatches: Sequence[Mismatch]) -> str:
    shown = mismatches[0]
    operand, piece = trial.calls[shown.rank].operands[shown.operand], shown.piece(trial)
    in_operand = [m for m in mismatches if (m.rank, m.operand) == (shown.rank, shown.operand)]
    is_cut = any(isinstance(m.image, Folded) and m.image.is_cut for m in in_operand)
    first = shown.first + sum(earlier.size for earlier in operand.pieces[: shown.number])

    def index(flat: int) -> str:
        return str([int(i) for i in np.unravel_index(flat, operand.shape)])

    headline = (
        f"{'at least ' * is_cut}{sum(m.count for m in in_operand)} of"
        f" {sum(each.size for each in operand.pieces)} elements of `{operand.name}` differ on rank"
        f" {shown.rank}; the first is {index(first)}"
    )
    if others := {m.rank for m in mismatches} - {shown.rank}:
        headline += f". Wrong on {name_ranks(others)} too"

    dtype, expected = trial.dtype, np.frombuffer(shown.expected, trial.dtype.numpy)
    centre = shown.first % len(expected)
    table = [["", "inputs", "expected", "within", "actual", ""]]
    for at in range(max(centre - 1, 0), min(centre + 2, len(shown.row))):
        column = trial.start(piece.slot) + at
        table.append(
            [
                index(first + at - centre),
                _inputs(trial, column) if piece.origin == REDUCED else "",
                show_value(expected[at : at + 1], dtype),
                _bound(trial, column) if piece.origin == REDUCED else "",
                show_value(shown.row[at : at + 1], dtype),
                "" if shown.right[at] else "^ wrong",
            ]
        )
    return "\n".join([headline, *_aligned(table)])


def _inputs(trial: Trial, column: int) -> str:
    rows = trial.pool.inputs[:_MOST_INPUTS, column : column + 1]
    more = ", ..." * (len(trial.members) > _MOST_INPUTS)
    return ", ".join(show_value(row, trial.dtype) for row in rows) + more


def _bound(trial: Trial, column: int) -> str:
    if trial.pool.interval is None:
        return ""
    return f"{trial.pool.interval[2].reshape(len(trial.pool.expected), -1)[column].max():.3g}"


def _aligned(columns: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in columns]
    return [
        "   ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()
        for row in zip(*columns, strict=True)
        if any(row[1:])
    ]
