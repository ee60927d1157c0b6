"""Another op or dtype, where a communicator refuses the one that a cell happened to pick.

Most cells take the ops in turn, and use float32. On an engine that has only SUM, or only 16-bit
floats, they would check little, although they are about sizes, layouts or sequences.
"""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.dtypes import DTYPES, Array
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
    keeps_dtype = _is_about(cell, "dtype") or not _has_only_signs(case)
    for dtype in dict.fromkeys([case.dtype, *(() if keeps_dtype else _USUAL_DTYPES)]):
        for op in dict.fromkeys(ops):
            has_a_meaning = meaning(dtype, op) == "yes" and LAYOUTS[case.layout].takes(
                DTYPES[dtype]
            )
            if has_a_meaning and (dtype, op) != (case.dtype, case.op):
                yield replace(case, dtype=dtype, op=op, values=_values_as(case, dtype))


def _literal_inputs(case: Case) -> list[Array]:
    return [np.frombuffer(row, DTYPES[case.dtype].numpy) for row in case.values or ()]


def _has_only_signs(case: Case) -> bool:
    """Literal inputs other than -1, 0 and 1 may not be exact in another dtype."""
    return all(np.isin(row, (-1, 0, 1)).all() for row in _literal_inputs(case))


def _values_as(case: Case, dtype: str) -> tuple[bytes, ...] | None:
    rows = _literal_inputs(case)
    return tuple(row.astype(DTYPES[dtype].numpy).tobytes() for row in rows) or None


def _is_about(cell: Cell | None, axis: str) -> bool:
    if cell is None:
        return False
    crossed = (cell["pair"] or "").split("+")
    return bool(cell[axis]) or cell["axis"] == axis or axis in crossed or "kernel" in crossed
