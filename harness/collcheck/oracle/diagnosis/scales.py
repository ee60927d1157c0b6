"""A lossy sum in which the inputs were decoded with the wrong scales."""

import numpy as np

from collcheck.oracle.diagnosis.failed_call import FailedCall
from collcheck.oracle.reference import widened

_ELEMENTS_PER_FACTOR = 4  # fewer could be fitted by chance
_MOST_SHOWN = 8


@np.errstate(all="ignore")
def wrong_scales(call: FailedCall) -> str | None:
    """The factors on the inputs that give the first wrong result, if there are any."""
    plan = call.plan
    if plan.case.op != "SUM" or not call.results or not call.are_reduced:
        return None
    wrong = call.results[0]
    rows = call.inputs(wrong)
    inputs = widened(rows[:, wrong.positions % rows.shape[1]], plan.dtype)
    actual = widened(wrong.actual, plan.dtype)
    if len(actual) < _ELEMENTS_PER_FACTOR * len(inputs) or not np.isfinite(actual).all():
        return None
    factors = np.linalg.lstsq(inputs.T, actual, rcond=None)[0]
    share = plan.case.lossy + len(inputs) * 2.0**-plan.dtype.precision
    within = share * (np.abs(inputs).max(axis=1) @ np.abs(factors))
    is_right = np.abs(factors - 1).max() <= 2 * share
    if is_right or factors.min() <= 0 or np.abs(factors @ inputs - actual).max() > within:
        return None
    shown = ", ".join(f"{factor:.3g}" for factor in factors[:_MOST_SHOWN])
    more = ", ..." if len(factors) > _MOST_SHOWN else ""
    return f"the ranks' inputs were multiplied by {shown}{more}, as with stale or mixed-up scales"
