"""Diagnosis: naming the cause of wrong values, but only one that reproduces the observed bits."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.diagnosis import addressing, arithmetic, precision, routing, scales
from collcheck.oracle.diagnosis.failed_call import Explanation, FailedCall
from collcheck.spec.outcomes import CAUSE_KINDS, Breach, CauseKind
from collcheck.spec.records import RankResult
from collcheck.spec.rules import VALUE_RULES

_ADDRESSING: tuple[CauseKind, ...] = ("strides_ignored", "offset_ignored")
# The kinds that can explain a breach of each rule.
KINDS_BY_RULE: dict[str, tuple[CauseKind, ...]] = {
    **dict.fromkeys(VALUE_RULES, CAUSE_KINDS),
    "tensor.neighbours": _ADDRESSING,
    "tensor.input": ("wrong_root",),
}

_EXPLANATIONS: dict[CauseKind, Callable[[FailedCall], Iterator[Explanation]]] = {
    "strides_ignored": addressing.strides_ignored,
    "offset_ignored": addressing.offset_ignored,
    "wrong_root": routing.wrong_root,
    "untouched": routing.untouched,
    "tail_untouched": routing.untouched,
    "slots_permuted": routing.slots_permuted,
    "previous_data": routing.previous_data,
    "other_op": arithmetic.other_op,
    "wrong_divisor": arithmetic.wrong_divisor,
    "rank_left_out": arithmetic.rank_left_out,
    "rank_counted_twice": arithmetic.rank_counted_twice,
    "narrower_type": precision.narrower_type,
    "truncated": precision.truncated,
}
# Where one of these fits, it is named before all below it: they would say the same in other words.
# An untouched all_reduce of two ranks, for one, also leaves a rank out.
_PLAINEST_FIRST: tuple[CauseKind, ...] = (*_ADDRESSING, "wrong_root", "untouched", "tail_untouched")

_ENOUGH_BITS = 16  # to name a cause
_AMPLE_BITS = 256  # to look no further
_NONE = "none of the usual explanations reproduces these bits"
_UNSURE = "unclear: the wrong elements are not enough to choose one explanation"


class Diagnosis:
    """The cause of one breach, narrowed down by each case that breaks its rule."""

    def __init__(self, breach: Breach, most_cases: int) -> None:
        self.first = self.breach = breach  # as it was found, and as it is explained by now
        self._kinds: Collection[CauseKind] = KINDS_BY_RULE[breach.rule]
        self._cases_left = most_cases
        self._weight = 0

    @property
    def is_open(self) -> bool:
        return self._cases_left > 0

    def consider(
        self,
        shown: Breach,
        plan: CasePlan,
        records: Sequence[RankResult],
        earlier: Iterable[CasePlan],
    ) -> None:
        """`shown` is this case's breach. It becomes the evidence if it decides the cause."""
        breach, call = self.breach, FailedCall(plan, records, earlier)
        self._cases_left -= 1
        if plan.case.lossy:  # it may round as it likes
            self._kinds = [k for k in self._kinds if k not in ("narrower_type", "truncated")]
        fits = _fits(call, self._kinds)
        if (
            not fits
            and plan.case.lossy
            and not breach.cause_kind
            and (scaled := scales.wrong_scales(call))
        ):
            self.breach, self._cases_left = replace(shown, cause=scaled), 0
            return
        if not fits and plan.total_bytes > addressing.LARGEST_BYTES and breach.cause_kind is None:
            self._kinds = [kind for kind in self._kinds if kind in _ADDRESSING]  # not yet tried
            self.breach = replace(breach, cause=_NONE)
            return
        if not fits:
            self._cases_left = 0
            if self._weight < _AMPLE_BITS:  # otherwise this case shows a second defect
                cause = _NONE if breach.rule in VALUE_RULES else None
                self.breach = replace(breach, cause_kind=None, cause=cause)
            return
        self._kinds = list(fits)
        self._weight += _AMPLE_BITS if breach.rule == "tensor.neighbours" else call.weight()
        best = _best(fits) if self._weight >= _ENOUGH_BITS else None
        if best is None:
            self.breach = replace(breach, cause=_UNSURE)
        elif best.kind != breach.cause_kind:
            sentence = best.sentence
            if plan.case.lossy:
                sentence = sentence.replace("identical to", "within the declared error of")
            self.breach = replace(shown, cause_kind=best.kind, cause=sentence)
        if best and self._weight >= _AMPLE_BITS and best.kind != "untouched":
            self._cases_left = 0


@np.errstate(all="ignore")
def _fits(call: FailedCall, kinds: Collection[CauseKind]) -> dict[CauseKind, Explanation]:
    fits: dict[CauseKind, Explanation] = {}
    for kind, explain in _EXPLANATIONS.items():
        if fits and kind not in _PLAINEST_FIRST and _is_settled(call, fits):
            break
        if kind in kinds and kind not in fits and (call.results or kind in _ADDRESSING):
            fits |= {fit.kind: fit for fit in explain(call) if fit.kind in kinds}
    return fits


def _is_settled(call: FailedCall, fits: Collection[CauseKind]) -> bool:
    return any(kind in fits for kind in _PLAINEST_FIRST) and call.weight() >= _ENOUGH_BITS


def _best(fits: dict[CauseKind, Explanation]) -> Explanation | None:
    if set(fits) == {"other_op", "wrong_divisor"}:  # SUM in place of AVG divides by one
        return fits["wrong_divisor"]
    if all(kind in fits for kind in _ADDRESSING):
        return None
    plainest = [fits[kind] for kind in _PLAINEST_FIRST if kind in fits]
    return plainest[0] if plainest else next(iter(fits.values())) if len(fits) == 1 else None
