"""Many targets and versions side by side, as one HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from collcheck.render.diff import conclusion, ranking
from collcheck.render.markup import html_page
from collcheck.results.brace_patterns import compressed
from collcheck.results.changes import ABSENT, Column, Comparison
from collcheck.results.snapshot import CellStatus, Snapshot
from collcheck.spec.outcomes import FAILURES, OUTCOMES

Standings = tuple[CellStatus | None, ...]  # one for each column


class _Row(NamedTuple):
    """Cells that stand alike in every column."""

    standings: Standings
    products: dict[str, int]

    @property
    def size(self) -> int:
        return sum(self.products.values())

    @property
    def fails(self) -> bool:
        return any(each and each.outcome in FAILURES for each in self.standings)

    @property
    def differs(self) -> bool:
        return len({each and each._replace(is_known=False) for each in self.standings}) > 1

    @property
    def order(self) -> tuple[bool, bool, int, int]:
        run = [each for each in self.standings if each]
        is_new = any(each.outcome in FAILURES and not each.is_known for each in run)
        worst = max(OUTCOMES.index(each.outcome) for each in run)
        return not is_new, not self.differs, -worst, -self.size


def grid(columns: Sequence[Column], comparisons: Sequence[Comparison]) -> str:
    snapshots = [column.snapshot for column in columns]
    counts = [snapshot.counts for snapshot in snapshots]
    words = {each.word: each for snapshot in snapshots for each in snapshot.standings.values()}
    return html_page(
        "diff.html",
        scripts=["page.js", "diff.js"],
        columns=columns,
        ranking=ranking,
        capabilities=_capabilities(snapshots),
        variables=_variables(snapshots),
        comparisons=comparisons,
        conclusion=conclusion(comparisons),
        facts=_side_by_side([snapshot.facts for snapshot in snapshots]),
        behaviours=_side_by_side([snapshot.behaviours for snapshot in snapshots]),
        counts=[
            (words[word], [each[word] for each in counts])
            for word in sorted(words, key=lambda word: (OUTCOMES.index(words[word].outcome), word))
        ],
        suites=_rows_by_suite(columns),
    )


def _capabilities(snapshots: Sequence[Snapshot]) -> dict[str, list[str]]:
    names = dict.fromkeys(name for snapshot in snapshots for name in snapshot.capabilities)
    rows = {name: [snapshot.status_of(name) for snapshot in snapshots] for name in names}
    return {name: row for name, row in rows.items() if set(row) != {"not_checked"}}


def _variables(snapshots: Sequence[Snapshot]) -> dict[str, list[str]]:
    """An empty entry says nothing: the snapshots of older releases hold no variables."""
    tables = {"": [s.variables for s in snapshots], "env.": [s.env for s in snapshots]}
    return {
        prefix + name: ["" if table is None else table.get(name, ABSENT) for table in each]
        for prefix, each in tables.items()
        for name in sorted({name for table in each for name in table or ()})
    }


def _side_by_side(tables: list[dict[str, str]]) -> dict[str, list[str]]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: [table.get(name, "") for table in tables] for name in names}


def _rows_by_suite(columns: Sequence[Column]) -> dict[str, list[_Row]]:
    standings = [column.snapshot.standings for column in columns]
    alike: dict[str, dict[Standings, list[str]]] = defaultdict(lambda: defaultdict(list))
    for cell in sorted({cell for each in standings for cell in each}):
        alike[cell.partition("/")[0]][tuple(each.get(cell) for each in standings)].append(cell)
    return {
        suite: sorted(
            (_Row(each, compressed(cells)) for each, cells in groups.items()), key=lambda r: r.order
        )
        for suite, groups in alike.items()
    }
