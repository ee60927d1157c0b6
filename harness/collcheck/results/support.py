"""What the results of one target say about each call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from collcheck.results.model import Result
from collcheck.results.tallies import PLAIN_SUITES, Tally, tallies_of
from collcheck.spec.capabilities import METHODS
from collcheck.spec.needs import Need
from collcheck.spec.outcomes import FAILURES, Outcome, worst
from collcheck.spec.traits import PLAIN

_Call = tuple[str, str | None, str | None]  # collective, dtype, op


class _Evidence(NamedTuple):
    tally: Tally
    # Its cell is there to check this call, on several ranks. A chance pass elsewhere shows little.
    is_decisive: bool


class CallSupport:
    def __init__(self, results: Sequence[Result]) -> None:
        self._evidence: dict[_Call, list[_Evidence]] = defaultdict(list)
        self._unfinished = {(r.collective, r.dtype, r.op) for r in results if r.cut_short}
        for result in results:
            for tally in tallies_of(result):
                suites = PLAIN_SUITES if tally.trait == PLAIN else ("forms",)
                evidence = _Evidence(tally, result.ranks > 1 and result.suite in suites)
                self._evidence[tally.collective, tally.dtype, tally.op].append(evidence)
            if result.id.startswith(("barrier/barrier/sync/", "barrier/barrier/async/")):
                evidence = _Evidence(_barrier_tally(result), result.ranks > 1)
                self._evidence["barrier", None, None].append(evidence)

    def outcome(self, need: Need) -> Outcome:
        """On contiguous tensors of ordinary values. `not_run` if the run cannot tell."""
        if need.form == "plain":
            return _outcome(self._of(need, PLAIN))
        plain, in_form = _outcome(self._of(need, PLAIN)), _outcome(self._of(need, need.form))
        # The workload itself checks a form that the tier has no cell for.
        return plain if in_form == "not_run" else worst([plain, in_form])

    def other_failures(self, need: Need) -> list[Tally]:
        """Those of the same call with an unusual trait."""
        return [
            tally
            for tally, _ in self._evidence.get(need[:3], ())
            if tally.trait not in (PLAIN, need.form)
            and tally.outcome in FAILURES
            and not tally.refused
        ]

    def has_gaps(self, needs: Iterable[Need]) -> bool:
        """Whether the run stopped before it got to a cell of one of these calls."""
        return any(need[:3] in self._unfinished for need in needs)

    def collectives(self) -> dict[str, Outcome]:
        """`pass` if any plain call of it passes, or else what became of them."""
        outcomes: dict[str, set[Outcome]] = {name: set() for name in METHODS}
        for call in self._evidence:
            outcomes.setdefault(call[0], set()).add(_outcome(self._of(Need(*call), PLAIN)))
        return {
            name: "pass" if "pass" in found else worst(found - {"not_run"} or ["not_run"])
            for name, found in outcomes.items()
        }

    def _of(self, need: Need, trait: str) -> list[_Evidence]:
        return [each for each in self._evidence.get(need[:3], ()) if each.tally.trait == trait]


def _outcome(evidence: Sequence[_Evidence]) -> Outcome:
    if failures := [tally.outcome for tally, _ in evidence if _is_defect(tally)]:
        return worst(failures)
    if any(tally.rule == "refusal.core" for tally, _ in evidence):
        return "unsupported"
    decisive = [tally for tally, is_decisive in evidence if is_decisive]
    if any(tally.outcome == "pass" for tally in decisive):
        return "pass"
    return "unsupported" if any(tally.is_refusal for tally in decisive) else "not_run"


def _is_defect(tally: Tally) -> bool:
    return tally.outcome in FAILURES and not tally.is_refusal


def _barrier_tally(result: Result) -> Tally:
    """A barrier has no tensors, so its cells hold programs and no cases."""
    is_refused = bool(result.breaches) and all(breach.refused for breach in result.breaches)
    return Tally("barrier", "", outcome=result.outcome, refused=is_refused)
