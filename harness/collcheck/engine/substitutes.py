"""Another op or dtype, where a communicator refuses the one that a cell happened to pick.

Most cells take the ops in turn, and use float32. On an engine that has only SUM, or only 16-bit
floats, they would check little, although they are about sizes, layouts or sequences.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.ops import meaning

_USUAL_DTYPES = ("float32", "bfloat16", "float16")
_EXACTLY_AS_WRITTEN = ("pairs/", "bench/")  # each trait is their subject, or the user's choice

IsRefused = Callable[[Case], bool]  # whether a plain call of this collective, dtype and op is


def substituted(case: Case, cell: Cell | None, is_refused: IsRefused) -> Case:
    """The first alternative that is not refused, or else the case. No cell sets no limits."""
    alternatives = list(_alternatives(case, cell))
    if not alternatives or not is_refused(case):
        return case
    return next((each for each in alternatives if not is_refused(each)), case)


def _alternatives(case: Case, cell: Cell | None) -> Iterator[Case]:
    if meaning(case.dtype, case.op) == "no" or (cell and cell.id.startswith(_EXACTLY_AS_WRITTEN)):
        return
    ops = [case.op, "SUM"] if case.op and not _is_about(cell, "op") else [case.op]
    keeps_dtype = case.values or _is_about(cell, "dtype")
    for dtype in dict.fromkeys([case.dtype, *(() if keeps_dtype else _USUAL_DTYPES)]):
        for op in dict.fromkeys(ops):
            has_a_meaning = meaning(dtype, op) == "yes" and LAYOUTS[case.layout].takes(
                DTYPES[dtype]
            )
            if has_a_meaning and (dtype, op) != (case.dtype, case.op):
                yield replace(case, dtype=dtype, op=op)


def _is_about(cell: Cell | None, axis: str) -> bool:
    if cell is None:
        return False
    crossed = (cell["pair"] or "").split("+")
    return bool(cell[axis]) or cell["axis"] == axis or axis in crossed or "kernel" in crossed
