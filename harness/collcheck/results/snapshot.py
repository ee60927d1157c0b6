"""A run without its evidence: how each cell stands. Small enough to commit, and all that `diff`
needs."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import tomlkit

from collcheck.common.text import UsageError, read_text
from collcheck.results.brace_patterns import compressed, expanded
from collcheck.results.measurements import Point
from collcheck.results.model import SCHEMA, Report, Result, Verdict
from collcheck.results.store import check_schema, load_report
from collcheck.spec.outcomes import FAILURES, OUTCOMES, Outcome

HEADING = "Written by `collcheck snapshot`. Each list holds the cells that stand as its key says."


class CellStatus(NamedTuple):
    """As text: `partly unsupported`, or `known wrong reduction.exact + error refusal.clean`."""

    outcome: Outcome
    breaches: tuple[str, ...] = ()  # "outcome rule", the worst first
    is_known: bool = False
    is_partial: bool = False  # some cases were refused, and the others passed

    @classmethod
    def of(cls, result: Result) -> "CellStatus":
        broken = sorted({(-OUTCOMES.index(b.outcome), b.outcome, b.rule) for b in result.breaches})
        breaches = tuple(f"{outcome} {rule}" for _, outcome, rule in broken)
        is_partial = result.outcome == "unsupported" and bool(result.counts.get("pass"))
        return cls(
            result.outcome, breaches * (result.outcome in FAILURES), result.known, is_partial
        )

    @property
    def word(self) -> str:
        return self._qualifier + self.outcome

    @property
    def _qualifier(self) -> str:
        return ("known " if self.is_known else "") + ("partly " if self.is_partial else "")

    def __str__(self) -> str:
        return self._qualifier + (" + ".join(self.breaches) or self.outcome)


class Snapshot(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Of one target in one run."""

    target: str
    verdict: Verdict  # of the whole run
    collcheck: str
    tier: str
    seed: int
    explore: bool = False
    narrowed: list[str] = []
    environment: dict[str, str]
    # None in the snapshots of older releases, which did not hold them.
    variables: dict[str, str] | None = None  # of the run's environment
    env: dict[str, str] | None = None  # those that the target sets
    capabilities: dict[str, str] = {}  # the status of each
    behaviours: dict[str, str]
    curves: dict[str, list[Point]] = {}  # by cell, with the sweep's dtype and op
    cells: dict[str, list[str]]  # ids by standing; a file holds products of ids
    # What tells a fix from a refusal. Both hold products of ids, also in memory.
    refused_cases: dict[int, list[str]] = {}  # by their number, for cells not wholly refused
    failing_in_part: list[str] = []  # failing cells that also have passing cases

    @property
    def standings(self) -> dict[str, CellStatus]:
        return {cell: _standing(text) for text, cells in self.cells.items() for cell in cells}

    @property
    def cells_run(self) -> set[str]:
        return {cell for text, cells in self.cells.items() if text != "not_run" for cell in cells}

    def status_of(self, capability: str) -> str:
        return self.capabilities.get(capability, "not_checked")

    def draws_differ(self, other: "Snapshot") -> bool:
        """Whether the same cell may hold other cases in the two runs, by chance."""
        return self.explore != other.explore or (self.explore and self.seed != other.seed)

    @property
    def refusals(self) -> Counter[str]:
        """The number of refused cases in each cell that is not wholly refused."""
        return Counter(
            {
                cell: count
                for count, products in self.refused_cases.items()
                for product in products
                for cell in expanded(product)
            }
        )

    @property
    def facts(self) -> dict[str, str]:
        """Of the environment and the run."""
        run = {"collcheck": self.collcheck, "tier": self.tier, "narrowed": "; ".join(self.narrowed)}
        run["seed"] = f"{self.seed}{(', exploring' if self.explore else '')}"
        return self.environment | {name: value for name, value in run.items() if value}

    def emptied(self) -> "Snapshot":
        """Stands for this target in a run that does not have it."""
        return msgspec.structs.replace(self, cells={}, behaviours={}, curves={}, capabilities={})

    def with_only(self, kept: Collection[str]) -> "Snapshot":
        cells = {text: [cell for cell in ids if cell in kept] for text, ids in self.cells.items()}
        curves = {
            name: each for name, each in self.curves.items() if name.partition(" ")[0] in kept
        }
        return msgspec.structs.replace(self, cells=cells, curves=curves)

    @property
    def counts(self) -> Counter[str]:
        return Counter(standing.word for standing in self.standings.values())


class _File(msgspec.Struct):
    schema: int
    targets: list[Snapshot]


def snapshots_of(report: Report) -> list[Snapshot]:
    return [_snapshot(report, target) for target in report.environment]


def load_snapshots(path: Path) -> list[Snapshot]:
    """From a file that `snapshot_text` wrote, or from a stored run."""
    if path.suffix.casefold() != ".toml" or path.is_dir():
        return snapshots_of(load_report(path))
    try:
        table = msgspec.toml.decode(read_text(path))
        total = table.pop("cells", None)
        check_schema(table.get("schema"), path)
        snapshots = msgspec.convert(table, _File, str_keys=True).targets
        for each in snapshots:
            each.cells = {
                k: [i for t in texts for i in expanded(t)] for k, texts in each.cells.items()
            }
        found = sum(len(each.standings) for each in snapshots)
    except (msgspec.DecodeError, ValueError) as error:
        raise UsageError(f"{path}: cut off, or not a collcheck snapshot: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: not a collcheck snapshot: it is nested too deeply") from None
    if found != total:
        raise UsageError(f"{path}: cut off or edited: it holds {found} of {total} cells")
    return snapshots


def snapshot_text(snapshots: list[Snapshot]) -> str:
    document = tomlkit.document().add(tomlkit.comment(HEADING))
    document["schema"] = SCHEMA
    document["cells"] = sum(len(each.standings) for each in snapshots)
    tables = msgspec.to_builtins(snapshots, str_keys=True)
    for table in tables:
        lists = {key: tomlkit.item(list(compressed(ids))) for key, ids in table["cells"].items()}
        table["cells"] = {key: array.multiline(True) for key, array in lists.items()}
        for count, products in table.get("refused_cases", {}).items():
            table["refused_cases"][count] = tomlkit.item(products).multiline(True)
        if "failing_in_part" in table:
            table["failing_in_part"] = tomlkit.item(table["failing_in_part"]).multiline(True)
    document["targets"] = tables
    return document.as_string()


def _snapshot(report: Report, target: str) -> Snapshot:
    results = [result for result in report.results if result.target == target]
    cells, refusing = defaultdict(list), defaultdict(list)
    for result in results:
        cells[CellStatus.of(result)].append(result.id)
        if result.refused_cases and (result.breaches or result.counts.get("pass")):
            refusing[result.refused_cases].append(result.id)
    failing_in_part = [r.id for r in results if r.outcome in FAILURES and r.counts.get("pass")]
    order = sorted(cells, key=lambda each: (-OUTCOMES.index(each.outcome), str(each)))
    facts, settings = report.environment[target], report.run.settings
    return Snapshot(
        target=target,
        verdict=report.verdict,
        collcheck=report.run.collcheck,
        tier=settings.tier,
        seed=settings.seed,
        explore=settings.explore,
        narrowed=report.run.narrowed,
        environment={k: v for k, v in facts.items() if isinstance(v, str) and k != "host"},
        variables=report.run.variables,
        env=next(each.env for each in settings.targets if each.name == target),
        capabilities={
            name: each.status for name, each in report.capabilities.get(target, {}).items()
        },
        behaviours=report.behaviours.get(target, {}),
        curves={
            f"{result.id} {settings.sweep.dtype} {settings.sweep.op}": result.curve
            for result in report.results
            if settings.sweep and result.curve and result.target == target
        },
        cells={str(standing): cells[standing] for standing in order},
        refused_cases={count: list(compressed(refusing[count])) for count in sorted(refusing)},
        failing_in_part=list(compressed(failing_in_part)),
    )


@cache
def _standing(text: str) -> CellStatus:
    bare = text.removeprefix("known ").removeprefix("partly ")
    for outcome in OUTCOMES:
        if bare.partition(" ")[0] == outcome:
            breaches = tuple(bare.split(" + ")) if " " in bare else ()
            return CellStatus(outcome, breaches, text.startswith("known "), "partly " in text)
    raise ValueError(f"{text!r} names no outcome")
