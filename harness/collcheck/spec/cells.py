"""A cell: the cases that share a verdict. Suites declare theirs with `@cells`."""

import itertools
import zlib
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.sampling import Give, PerTier, Row, Take, main_size
from collcheck.spec.tiers import Tier

T = TypeVar("T")
Check = TypeVar("Check", bound=Callable[..., None])

# The axes that a check reads itself. A misspelt field would otherwise be in the id and in no case.
_OTHER_AXES = (
    "across", "axis", "devices", "example", "kind", "maker", "of", "pair", "ratios",
    "setting", "size_class", "span", "variant", "what", "when",
)  # fmt: skip


@dataclass(frozen=True)
class Cycle(Generic[T]):
    """Values that take turns over a cell's cases, where a list would multiply them."""

    values: Sequence[T]


@dataclass(eq=False, slots=True)
class Cell:
    id: str
    axes: Mapping[str, Any]
    ranks: int
    tier: Tier
    is_main_size: bool  # of the run's world sizes, this is the one that gets every check
    rows: Sequence[Row] = ()  # of the sampling table

    @property
    def suite(self) -> str:
        return self.id.partition("/")[0]

    @property
    def budget(self) -> SimpleNamespace:
        """What the tier lets the cell spend, by the names in `suites/sampling.py`."""
        found: dict[str, Any] = {}
        for row in reversed(self.rows):
            if isinstance(row, Give) and all(self[a] in values for a, values in row.axes.items()):
                found |= row.budget
        for name, value in found.items():
            if isinstance(value, PerTier):
                found[name] = value.value(self.tier.name, self.is_main_size)
        return SimpleNamespace(**found)

    def __getitem__(self, axis: str) -> Any:
        """The cell's value on an axis; None if it has no such axis."""
        return self.axes.get(axis)

    def shuffled_cycle(self, values: Sequence[T], salt: str = "") -> Iterator[T]:
        """The values again and again, each round in an order of its own that no seed changes."""
        for turn in itertools.count():
            state = zlib.crc32(f"{self.id}/{salt}/{turn}".encode())
            left = list(values)
            while left:
                state = (state * 6364136223846793005 + 1442695040888963407) % (1 << 64)
                yield left.pop((state >> 33) % len(left))

    def sample(self, values: Sequence[T], count: int | None = 1, salt: str = "") -> list[T]:
        """Some of the values; neighbouring cells pick others. A count of None takes them all."""
        if count is None:
            return list(values)
        return list(itertools.islice(self.shuffled_cycle(values, salt), count)) if values else []

    def cases(self, **choices: Any) -> list[Case]:
        """A case for each combination of the lists given. Roots take turns unless given."""
        fields = {key: value for key, value in self.axes.items() if key in Case.__struct_fields__}
        fields |= choices
        fields.setdefault("root", Cycle(range(len(fields.get("group") or range(self.ranks)))))
        if COLLECTIVES[fields["collective"]].reduces:
            fields["op"] = fields.get("op") or "SUM"
        crossed: dict[str, Any] = {k: v for k, v in fields.items() if isinstance(v, list | range)}
        turns: dict[str, Iterator[Any]] = {
            key: self.shuffled_cycle(value.values, key)
            for key, value in fields.items()
            if isinstance(value, Cycle)
        }
        return [
            Case(
                **fields
                | dict(zip(crossed, combination, strict=True))
                | {key: next(values) for key, values in turns.items()}
            )
            for combination in itertools.product(*crossed.values())
        ]


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of one check that have a meaning."""

    name: str
    axes: Mapping[str, Sequence[Any]]
    min_ranks: int
    where: Callable[[Cell], bool]  # sees a cell before it has its whole id
    option: str | None  # the cells exist only in runs that give this setting
    words: Mapping[str, Any]  # what the glossary says of the check's own values

    def cells(self, rows: Sequence[Row], tier: Tier, sizes: Sequence[int]) -> Iterator[Cell]:
        """Those that the rows of the sampling table take."""
        takes = [row for row in rows if isinstance(row, Take) and tier.name in row.tiers]
        for size in (size for size in sizes if size >= self.min_ranks):
            points = {p for row in takes if size in row.sizes(sizes) for p in self._points(row)}
            is_main_size = size in main_size(sizes)
            for point in sorted(points):
                axes = {a: self.axes[a][at] for a, at in zip(self.axes, point, strict=True)}
                cell = Cell(self.name, axes, size, tier, is_main_size, rows)
                if _suits_the_collective(cell) and self.where(cell):
                    words = [str(value) for value in axes.values() if value is not None]
                    cell.id = "/".join([self.name, *words, f"ranks={size}"])
                    yield cell

    def _points(self, row: Take) -> Iterable[tuple[int, ...]]:
        """Each cell of the row, as the index of its value on each axis."""
        if any(None not in values for axis, values in row.axes.items() if axis not in self.axes):
            return ()
        indices = (
            [at for at, value in enumerate(values) if value in row.axes.get(axis, values)]
            for axis, values in self.axes.items()
        )
        return itertools.product(*indices)


def _suits_the_collective(cell: Cell) -> bool:
    collective = COLLECTIVES.get(cell["collective"])
    return collective is None or (
        (cell.ranks > 1 or not collective.point_to_point)
        and ("op" not in cell.axes or (cell["op"] is not None) == collective.reduces)
        and collective.has_form(cell["form"] or "plain")
        and collective.has_mode(cell["mode"] or "sync")
    )


def cells(
    name: str,
    *,
    min_ranks: int = 1,
    where: Callable[[Cell], bool] = lambda cell: True,
    option: str | None = None,
    parts: Mapping[str, str] | None = None,
    **axes: Iterable[Any],
) -> Callable[[Check], Check]:
    """Run a check for each combination of the axes. The ids are `name/value/.../ranks=N`.

    A collective gets only the ops, forms and modes that it has. `where` rules out other
    combinations that have no meaning.

    For the glossary, an axis that is not a table of `spec/` is a dict. It maps each value to its
    description, to a record with a `description`, or to a function with a docstring. For values
    such as "a+b" or "a/b", `parts` describes the words instead.
    """
    if unknown := set(axes) - {*Case.__struct_fields__, *_OTHER_AXES}:
        raise ValueError(f"{name}: {', '.join(unknown)} is no field of a case, and no other axis")

    def declare(check: Check) -> Check:
        listed = {axis: list(values) for axis, values in axes.items()}
        tables = [values for values in axes.values() if isinstance(values, Mapping)]
        words = ChainMap(*map(dict, [parts or {}, *tables]))
        check.__dict__["grid"] = Grid(name, listed, min_ranks, where, option, words)
        return check

    return declare
