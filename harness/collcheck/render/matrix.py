"""The support matrix: a square for each collective, dtype and op."""

from collections.abc import Iterable
from dataclasses import dataclass

from collcheck.results.axes import in_order
from collcheck.results.model import Result

Place = tuple[str | None, str | None, str | None]  # collective, dtype, op

# Each kind of square has a sign of its own, so that colour is never needed.
LEGEND = {
    "pass": ("✓", "passes"),
    "pass flawed": ("✓*", "plain calls pass; other calls hit a known defect"),
    "pass partial": ("½", "some calls pass, others are refused"),
    "unsupported": ("·", "refused"),
    "unsupported flawed": ("·*", "plain calls are refused; other calls hit a known defect"),
    "known": ("K", "known defect"),
    "fail": ("✕", "new failure"),
    "not_run": ("?", "not run"),
}


@dataclass(frozen=True)
class Panel:
    """One reducing collective with a row for each op, or the others with a row each."""

    title: str
    dtypes: list[str]
    rows: dict[str, list[tuple[Place, str | None]]]  # a key of LEGEND; None if there is no cell


def place_of(result: Result) -> Place:
    """Where a cell leaves an axis open, its worst failing case says where it belongs."""
    case = result.breaches[0].case if result.breaches else None
    if case is None:
        return result.collective, result.dtype, result.op
    return result.collective or case.collective, result.dtype or case.dtype, result.op or case.op


def panels(results: Iterable[Result]) -> list[Panel]:
    cells: dict[Place, list[Result]] = {}
    for result in results:
        cells.setdefault(place_of(result), []).append(result)
    dtypes = in_order({dtype for collective, dtype, _ in cells if collective and dtype})
    ops: dict[str, set[str]] = {}
    for collective, dtype, op in cells:
        if collective and dtype:
            ops.setdefault(collective, set()).update([op] if op else [])

    def row(collective: str, op: str | None) -> list[tuple[Place, str | None]]:
        places = [(collective, dtype, op) for dtype in dtypes]
        return [(place, _kind(cells[place]) if place in cells else None) for place in places]

    found = [
        Panel(name, dtypes, {op: row(name, op) for op in in_order(ops[name])})
        for name in in_order(ops)
        if ops[name]
    ]
    moving = {name: row(name, None) for name in in_order(ops) if not ops[name]}
    return [*found, Panel("without an op", dtypes, moving)] if moving else found


def _kind(results: list[Result]) -> str:
    """Support is judged on plain calls, but a failure of any call always shows."""
    if any(result.is_new_failure for result in results):
        return "fail"
    plain = [result for result in results if _is_plain(result)] or results
    if any(result.known for result in plain):
        return "known"
    passes = any(result.counts.get("pass") for result in plain)
    refuses = any(result.counts.get("unsupported") for result in plain)
    if not passes and not refuses:
        return "not_run"
    if any(result.known for result in results):
        return "pass flawed" if passes else "unsupported flawed"
    if passes:
        return "pass partial" if refuses else "pass"
    return "unsupported"


def _is_plain(result: Result) -> bool:
    """Its id names nothing beyond the matrix's own axes, such as a layout or a form."""
    return result.id.count("/") == 3 + (result.op is not None) and result.collective is not None
