"""What every summary opens with: the capabilities, the collectives, and what to implement next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from collcheck.results.axes import in_order, listing
from collcheck.results.model import Blocker, Capability, Result
from collcheck.results.support import CallSupport
from collcheck.spec.capabilities import CAPABILITIES
from collcheck.spec.communicators import METHOD_OF, PARAMETERS
from collcheck.spec.outcomes import FAILURES, OUTCOMES, Outcome, worst
from collcheck.targets.target import Target

_SAYING = {"unsupported": "refused", "error": "raises", "hang": "hangs", "crash": "crashes"}


class Row(NamedTuple):
    name: str
    title: str
    capability: Capability

    @property
    def blockers(self) -> list[str]:
        """A workload is named only where no call explains its failure."""
        blocked_by = self.capability.blocked_by
        calls = [blocker for blocker in blocked_by if blocker.collective]
        return [*dict.fromkeys(map(_described, _grouped(calls or blocked_by)))]

    @property
    def note(self) -> str:
        """In one line."""
        if self.blockers:
            return "; ".join(self.blockers)
        caveats = self.capability.caveats
        more = f" (and {len(caveats) - 1} more)" if caveats[1:] else ""
        return f"caveat: {caveats[0]}{more}" if caveats else ""


class Task(NamedTuple):
    """A missing or defective call."""

    method: str
    calls: str
    blocks: list[str]


class Uses:
    """Of one target."""

    def __init__(
        self, target: Target, capabilities: Mapping[str, Capability], results: Sequence[Result]
    ) -> None:
        self._target = target
        unchecked = {name: Capability("not_checked") for name in CAPABILITIES}
        self.rows = {
            name: Row(name, CAPABILITIES[name].title if name in CAPABILITIES else "", capability)
            for name, capability in {**unchecked, **capabilities}.items()
        }
        self._outcomes = CallSupport(results).collectives()

    @property
    def collectives(self) -> dict[str, list[str]]:
        """By what became of their plain calls. A run that checked none has nothing to list."""
        if self._target.communicator:
            return self._methods
        kinds = {
            "Implemented": ["pass"],
            "Failing": FAILURES,
            "Missing": ["unsupported"],
            "Not checked": ["not_run"],
        }
        found = {
            kind: [name for name, outcome in self._outcomes.items() if outcome in outcomes]
            for kind, outcomes in kinds.items()
        }
        if len(found["Not checked"]) == len(self._outcomes):
            return {}
        return {kind: names for kind, names in found.items() if names or kind == "Missing"}

    @property
    def _methods(self) -> dict[str, list[str]]:
        """A communicator's, under their own names."""
        found: dict[str, list[str]] = {
            kind: [] for kind in ("Implemented", "Failing", "Refused", "Missing", "Not checked")
        }
        kinds = {"pass": "Implemented", "unsupported": "Refused", "not_run": "Not checked"}
        for method in PARAMETERS:
            is_there = method in self._target.known_methods
            kind = kinds.get(self._outcome_of(method), "Failing") if is_there else "Missing"
            found[kind].append(method)
        return {kind: names for kind, names in found.items() if names or kind == "Missing"}

    def _outcome_of(self, method: str) -> Outcome:
        method = "send" if method == "recv" else method
        names = [name for name, each in METHOD_OF.items() if each == method] or [method]
        outcomes = {self._outcomes[name] for name in names}
        return "pass" if "pass" in outcomes else worst(outcomes - {"not_run"} or ["not_run"])

    @property
    def tasks(self) -> list[Task]:
        """The one that blocks the most capabilities first."""
        by_method: dict[str, list[tuple[str, Blocker]]] = {}
        for name, row in self.rows.items():
            for blocker in row.capability.blocked_by:
                if blocker.method:
                    by_method.setdefault(blocker.method, []).append((name, blocker))
        tasks = [
            Task(
                method,
                "; ".join(map(_described, _grouped([blocker for _, blocker in found]))),
                list(dict.fromkeys(name for name, _ in found)),
            )
            for method, found in by_method.items()
        ]
        return sorted(tasks, key=lambda task: -len(task.blocks))


def _grouped(blockers: Sequence[Blocker]) -> list[list[Blocker]]:
    groups: dict[object, list[Blocker]] = {}
    for blocker in sorted(blockers, key=lambda each: -OUTCOMES.index(each.outcome)):
        key = blocker.collective or blocker.cell, blocker.outcome
        groups.setdefault(key, []).append(blocker)
    return list(groups.values())


def _described(group: Sequence[Blocker]) -> str:
    """Such as "reduce (float32 and int32; SUM): refused"."""
    first = group[0]
    saying = _SAYING.get(first.outcome, first.outcome)
    if first.collective is None:
        return first.reason or f"{first.cell}: {saying}"
    axes = "; ".join(_axes(group))
    return f"{first.collective} ({axes}): {saying}" if axes else f"{first.collective}: {saying}"


def _axes(group: Sequence[Blocker]) -> Iterator[str]:
    for axis in ("dtype", "op", "form"):
        values = {getattr(blocker, axis) for blocker in group}
        if values - {None} and not (axis == "form" and None in values):
            yield listing(in_order(values - {None}))
