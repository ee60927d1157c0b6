"""How far a correctly rounded reduction can be from the exact one, in any order of the ranks."""

import math

import numpy as np

from collcheck.spec.dtypes import Array, DType

_OWN_ROUNDING = 1 + 2.0**-40  # the bounds are computed in float64 too


@np.errstate(all="ignore")
def error_bound(inputs: Array, dtype: DType, op: str, factor: float, truncates: bool) -> Array:
    """For each column of float64 inputs; valid while partial results stay finite and normal."""
    ranks, precision = len(inputs), dtype.precision - truncates
    # A narrow type may be computed in float32 and then narrowed, which rounds twice.
    twice = 1 + 2.0 ** (precision - 24) if dtype.precision < 24 else 1.0

    def growth(steps: int) -> float:
        return math.expm1(steps * math.log1p(twice * 2.0**-precision))

    if op == "SUM":
        bound = _sum_bound(inputs, precision, twice)
    elif op == "PRODUCT":
        bound = growth(ranks - 1) * np.abs(inputs).prod(axis=0)
    else:
        # Two more roundings, of the scale and of its product, whether it comes first or last.
        scale = 1 / ranks if op == "AVG" else abs(factor)
        bound = growth(ranks + 1) * scale * np.abs(inputs).sum(axis=0)
    return np.asarray(bound * _OWN_ROUNDING)


def _sum_bound(inputs: Array, precision: int, twice: float) -> Array:
    """No partial sum exceeds the larger one-signed total plus the error so far."""
    largest = np.maximum(inputs.clip(min=0).sum(axis=0), -inputs.clip(max=0).sum(axis=0))
    error = np.zeros_like(largest)
    for _ in inputs[1:]:
        _, exponent = np.frexp((largest + error) * _OWN_ROUNDING)
        error += np.ldexp(twice, exponent - precision - 1) * (largest > 0)
    return np.asarray(error)
