"""What a target can be used for. It follows from true outcomes: no known defect changes it."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from collcheck.results.axes import in_order, listing
from collcheck.results.model import Blocker, Capability, Result, Status
from collcheck.results.support import CallSupport
from collcheck.spec import patterns
from collcheck.spec.capabilities import CAPABILITIES, METHODS, Use
from collcheck.spec.needs import Need, core_needs, recorded_needs
from collcheck.spec.outcomes import FAILURES, Outcome, worst
from collcheck.spec.traits import TRAITS, phrase_of
from collcheck.targets.target import Target

_SAYING = {"wrong": "wrong", "error": "raises", "hang": "hangs", "crash": "crashes"}
_WORLD_RULES = ("world.start", "world.teardown")


def capabilities_by_target(
    results: Sequence[Result], targets: Iterable[Target]
) -> dict[str, dict[str, Capability]]:
    """A communicator has none, since torch's programs cannot call it."""
    return {
        target.name: {}
        if target.communicator
        else _capabilities([result for result in results if result.target == target.name])
        for target in targets
    }


def _capabilities(results: Sequence[Result]) -> dict[str, Capability]:
    support = CallSupport(results)
    programs = [_without_world_rules(result) for result in results if result.dtype is None]
    found = {name: _capability(name, use, programs, support) for name, use in CAPABILITIES.items()}
    # A world that fails to start or to end does so in whichever cell is running.
    of_worlds = [
        Blocker(breach.outcome, cell=result.id, reason=f"{breach.rule}: {breach.outcome}")
        for result in results
        for breach in result.breaches
        if breach.rule in _WORLD_RULES
    ]
    if of_worlds:
        core = found["core"]
        found["core"] = Capability("defective", [of_worlds[0], *core.blocked_by], core.caveats)
    return found


def _without_world_rules(result: Result) -> Result:
    own = [breach for breach in result.breaches if breach.rule not in _WORLD_RULES]
    if len(own) == len(result.breaches):
        return result
    return replace(result, breaches=own, outcome=worst([b.outcome for b in own] or ["not_run"]))


def _capability(name: str, use: Use, programs: list[Result], support: CallSupport) -> Capability:
    cells = _matching(use.cells, programs)
    plain, unusual = _matching(use.plain, cells), _matching(use.unusual, cells)
    essential = core_needs() if name == "core" else _needs(use.plain)
    needs = list(dict.fromkeys([*essential, *_needs(use.cells)]))

    failing = [_call_blocker(need, support.outcome(need)) for need in needs]
    failing += [_cell_blocker(cell) for cell in cells if cell not in unusual]
    failing = [blocker for blocker in failing if blocker.outcome in FAILURES]
    passed = [cell for cell in plain if cell.ranks > 1 and cell.outcome == "pass"]
    has_run = all(_matching(each, passed) for each in patterns.alternatives(use.plain))
    refused = [_cell_blocker(cell) for cell in plain if _true_outcome(cell) == "unsupported"]
    if has_run:  # a refusal in a world of another size is then a caveat
        refused = []
    # Another torch or device may make other calls, so a workload that ran has all that it needs.
    if name == "core" or not has_run:
        lacking = [need for need in essential if support.outcome(need) == "unsupported"]
        refused = [_call_blocker(need, "unsupported") for need in lacking] or refused

    is_covered = all(support.outcome(need) != "not_run" for need in essential)
    is_finished = not any(cell.cut_short for cell in cells) and not support.has_gaps(needs)
    status: Status = "works" if has_run and is_covered and is_finished else "not_checked"
    if failing or refused:
        status = "defective" if failing else "missing"
    blockers = _once_each([*failing, *refused])
    caveats = [
        *_call_caveats(needs, support),
        *_refusal_caveats(needs, blockers, support),
        *_cell_caveats(cells if not refused else unusual, blockers),
    ]
    return Capability(status, blockers, caveats)


def _matching(pattern: str, results: Iterable[Result]) -> list[Result]:
    return [result for result in results if patterns.matches(pattern, result.id)]


def _needs(pattern: str) -> list[Need]:
    recorded = recorded_needs().items()
    found = (need for cell, needs in recorded if patterns.matches(pattern, cell) for need in needs)
    # Failures with strides are caveats, unless the workload itself shows them.
    plain = (need._replace(form="plain") if need.form == "strided" else need for need in found)
    return list(dict.fromkeys(plain))


def _true_outcome(cell: Result) -> Outcome:
    """A refusal is an `error` where the target has declared support, and still a refusal."""
    is_refused = cell.breaches and all(breach.refused for breach in cell.breaches)
    return "unsupported" if is_refused else cell.outcome


def _call_blocker(need: Need, outcome: Outcome) -> Blocker:
    form = None if need.form == "plain" else need.form
    return Blocker(outcome, need.collective, need.dtype, need.op, form, METHODS[need.collective])


def _cell_blocker(cell: Result) -> Blocker:
    outcome = _true_outcome(cell)
    said = cell.message.partition("\n")[0].removeprefix("MissingApiError: ")
    reason = said if outcome == "unsupported" else None
    return Blocker(outcome, cell=cell.id, reason=reason)


def _once_each(blockers: Iterable[Blocker]) -> list[Blocker]:
    """One world size speaks for a workload."""
    found: dict[object, Blocker] = {}
    for blocker in blockers:
        found.setdefault(_without_size(blocker.cell) if blocker.cell else blocker, blocker)
    return list(found.values())


def _without_size(cell_id: str) -> str:
    return cell_id.rpartition("/")[0]


def _call_caveats(needs: Sequence[Need], support: CallSupport) -> Iterator[str]:
    """Such as "all_reduce and broadcast: wrong with non-contiguous tensors"."""
    by_trait: dict[str, list[tuple[str, Outcome]]] = {}
    for need in needs:
        for tally in support.other_failures(need):
            by_trait.setdefault(tally.trait, []).append((tally.collective, tally.outcome))
    for trait, found in sorted(by_trait.items(), key=lambda item: _place(item[0])):
        outcomes = [each for each in _SAYING if each in {outcome for _, outcome in found}]
        names = listing(in_order({collective for collective, _ in found}))
        yield f"{names}: {' or '.join(map(_SAYING.__getitem__, outcomes))} {phrase_of(trait)}"


def _place(trait: str) -> int:
    return TRAITS.index(trait) if trait in TRAITS else len(TRAITS)


def _refusal_caveats(
    needs: Sequence[Need], blockers: Sequence[Blocker], support: CallSupport
) -> Iterator[str]:
    named = {blocker.collective for blocker in blockers}
    others = [need for need in needs if need.collective not in named]
    if refused := [str(need) for need in others if support.outcome(need) == "unsupported"]:
        yield f"some of its uses need calls that are refused: {', '.join(refused)}"


def _cell_caveats(cells: Sequence[Result], blockers: Sequence[Blocker]) -> Iterator[str]:
    named = {_without_size(blocker.cell) for blocker in blockers if blocker.cell}
    outcomes: dict[str, list[Outcome]] = {}
    for cell in cells:
        if not cell.cut_short:
            outcomes.setdefault(_without_size(cell.id), []).append(_true_outcome(cell))
    for outcome, saying in {**_SAYING, "unsupported": "refused", "not_run": "not run"}.items():
        if ids := [i for i, each in outcomes.items() if worst(each) == outcome and i not in named]:
            yield f"{saying} in {', '.join(ids)}"
