"""A cell's cases, counted by each case's own collective, dtype and op."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from collcheck.spec.cases import Case
from collcheck.spec.outcomes import Breach, Outcome, worst_first
from collcheck.spec.traits import PLAIN, UNKNOWN, trait_of

if TYPE_CHECKING:
    from collcheck.results.model import Result

PLAIN_SUITES = ("reductions", "movement")  # their cells hold plain calls, and no others


class Tally(msgspec.Struct, frozen=True, omit_defaults=True):
    collective: str
    dtype: str
    op: str | None = None
    trait: str = PLAIN  # what is unusual about the calls; see spec/traits.py
    outcome: Outcome = "pass"
    rule: str | None = None  # that the calls broke
    known: bool = False  # they failed, and the target lists all their breaches
    refused: bool = False  # they failed only in that they were refused
    cases: int = 1

    @property
    def is_refusal(self) -> bool:
        """Whether the calls were refused, cleanly or not."""
        is_unclean = self.rule in ("refusal.clean", "refusal.recovers")
        return self.refused or is_unclean or self.outcome == "unsupported"


def tally_of(case: Case, suite: str, outcome: Outcome, breaches: Sequence[Breach] = ()) -> Tally:
    """Of one case."""
    tally = Tally(case.collective, case.dtype, case.op, trait_of(case, suite), outcome)
    if not breaches:
        return tally
    return replace(
        tally,
        rule=worst_first(breaches)[0].rule,
        known=all(breach.known is not None for breach in breaches),
        refused=all(breach.refused for breach in breaches),
    )


def summed(tallies: Iterable[Tally]) -> list[Tally]:
    counts: Counter[Tally] = Counter()
    for tally in tallies:
        counts[replace(tally, cases=1)] += tally.cases
    return [replace(tally, cases=cases) for tally, cases in counts.items()]


def tallies_of(result: "Result") -> list[Tally]:
    """A run of the first release kept only the counts, and the first case of each breach."""
    if result.tallies is not None:
        return result.tallies
    tallies = [
        replace(
            tally_of(breach.case, result.suite, breach.outcome, [breach]),
            refused=breach.rule in ("refusal.core", "refusal.declared"),
        )
        for breach in result.breaches
        if breach.case
    ]
    if result.collective and result.dtype:
        trait = PLAIN if result.suite in PLAIN_SUITES else UNKNOWN
        tallies += [
            Tally(result.collective, result.dtype, result.op, trait, outcome, cases=cases)
            for outcome, cases in result.counts.items()
            if outcome in ("pass", "unsupported")
        ]
    return tallies
