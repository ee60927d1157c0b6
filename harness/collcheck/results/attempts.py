"""One result for a cell that was begun, cut short, and run again by --resume."""

from collections import Counter

from msgspec.structs import replace

from collcheck.results.measurements import Soak
from collcheck.results.model import Result
from collcheck.results.suspects import by_world, kernels_that_passed, source_of
from collcheck.results.tallies import summed
from collcheck.spec.damage import Kernel
from collcheck.spec.outcomes import INTERMITTENT, Breach, Outcome, worst_first

_Kind = tuple[Outcome, str, str | None]


def merged(earlier: Result, later: Result) -> Result:
    """The later attempt alone if it shows all that the earlier one found, or else their sum."""
    found_again = {_kind(breach) for breach in later.breaches}
    has_more = any(_kind(breach) not in found_again for breach in earlier.breaches)
    if not has_more and not (earlier.soak and earlier.breaches):
        return later
    # What the earlier attempt left undone was the later one's to do.
    done = {outcome: count for outcome, count in earlier.counts.items() if outcome != "not_run"}
    breaches = _breaches(earlier, later)
    result = replace(
        later,
        counts=dict(Counter(done) + Counter(later.counts)),
        calls=earlier.calls + later.calls,
        breaches=breaches,
        rule=breaches[0].rule,
        message=breaches[0].message,
        known=all(breach.known is not None for breach in breaches),
        behaviours=earlier.behaviours | later.behaviours,
        seconds=round(earlier.seconds + later.seconds, 4),
        lossy=[*earlier.lossy, *later.lossy],
        soak=_soak(earlier.soak, later.soak),
        unrecognized=dict(Counter(earlier.unrecognized) + Counter(later.unrecognized)),
    )
    if earlier.tallies:
        result.tallies = summed([*earlier.tallies, *(later.tallies or ())])
    if earlier.passed_over:
        result.passed_over = earlier.passed_over + (later.passed_over or 0)
    result.outcome = result.outcome_of_cases
    return result


def _kind(breach: Breach) -> _Kind:
    return breach.outcome, breach.rule, breach.known


def _breaches(earlier: Result, later: Result) -> list[Breach]:
    """The worst first, and among equals the new before the known."""
    by_kind = {_kind(breach): breach for breach in later.breaches}
    for breach in earlier.breaches:
        if again := by_kind.get(_kind(breach)):
            by_kind[_kind(breach)] = _sum(
                breach, again, kernels_that_passed([earlier, later], later.ranks)
            )
        elif later.cut_short:
            by_kind[_kind(breach)] = breach
        else:
            by_kind[_kind(breach)] = replace(breach, recurrence=INTERMITTENT)
    return worst_first(by_kind.values())


def _sum(earlier: Breach, later: Breach, passed: set[Kernel]) -> Breach:
    damage = () if later.cause_kind else (*earlier.damage, *later.damage)
    source = source_of(by_world(damage)[-1], passed) if damage else None
    return replace(later, count=earlier.count + later.count, damage=damage, source=source)


def _soak(earlier: Soak | None, later: Soak | None) -> Soak | None:
    if earlier is None or later is None:
        return earlier or later
    renumbered = [replace(each, call=earlier.calls + each.call) for each in later.corruptions]
    return replace(
        later,
        seconds=earlier.seconds + later.seconds,
        calls=earlier.calls + later.calls,
        bytes_checked=earlier.bytes_checked + later.bytes_checked,
        corrupted_pieces=earlier.corrupted_pieces + later.corrupted_pieces,
        corruptions=[*earlier.corruptions, *renumbered],
    )
