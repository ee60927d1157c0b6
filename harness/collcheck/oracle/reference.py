"""The NumPy reference of a reduction over the first axis."""

import numpy as np

from collcheck.spec.dtypes import Array, DType

UFUNCS: dict[str, np.ufunc] = {
    "SUM": np.add,
    "AVG": np.add,
    "PREMUL_SUM": np.add,
    "PRODUCT": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "BAND": np.bitwise_and,
    "BOR": np.bitwise_or,
    "BXOR": np.bitwise_xor,
}


def widened(values: Array, dtype: DType) -> Array:
    """Floats as float64; a complex number becomes two."""
    with np.errstate(invalid="ignore"):
        return np.ascontiguousarray(values).view(dtype.real.numpy).astype(np.float64)


def reduced(inputs: Array, dtype: DType, op: str, factor: float) -> Array:
    """The result in the dtype. NumPy's bool add and multiply are OR and AND, as wanted here."""
    if dtype.kind == "complex" and op == "PRODUCT":
        return np.asarray(inputs.astype(np.complex128).prod(axis=0).astype(dtype.numpy))
    if dtype.is_inexact:
        with np.errstate(over="ignore", invalid="ignore"):
            high, _ = precise(widened(inputs, dtype), op, factor)
            return high.astype(dtype.real.numpy).view(dtype.numpy)
    if dtype.kind == "integer" and op == "AVG":
        total = inputs.sum(axis=0, dtype=np.int64 if dtype.limits.min else np.uint64)
        return np.asarray((total // total.dtype.type(len(inputs))).astype(dtype.numpy))
    result = UFUNCS[op].reduce(inputs, axis=0, dtype=dtype.numpy)
    return np.asarray(result * dtype.numpy.type(factor) if op == "PREMUL_SUM" else result)


@np.errstate(all="ignore")
def precise(inputs: Array, op: str, factor: float) -> tuple[Array, Array]:
    """The reduction of float64 inputs as an unevaluated sum `high + low`, good to 100 bits."""
    high, low = inputs[0], np.zeros_like(inputs[0])
    for row in inputs[1:]:
        if op == "PRODUCT":
            high, low = _times(high, low, row)
        elif op in ("MIN", "MAX"):
            high = UFUNCS[op](high, row)
        else:
            high, error = _two_sum(high, row)
            low = low + error
    if op == "PREMUL_SUM":
        high, low = _times(high, low, np.float64(factor))
    if op == "AVG":
        ranks = np.float64(len(inputs))
        quotient = high / ranks
        back, error = _times(quotient, np.zeros_like(low), ranks)
        high, low = quotient, (high - back - error + low) / ranks
    low = np.where(np.isfinite(low), low, 0)
    total, error = _two_sum(high, low)
    return np.where(low == 0, high, total), np.where(low == 0, low, error)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Knuth's sum: the rounded result and its exact error."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def _times(high: Array, low: Array, factor: Array | np.float64) -> tuple[Array, Array]:
    """(high + low) * factor, by Dekker's exact product."""
    product = high * factor
    (a1, a2), (b1, b2) = _halves(high), _halves(np.asarray(factor))
    return product, (a1 * b1 - product + a1 * b2 + a2 * b1) + a2 * b2 + low * factor


def _halves(values: Array) -> tuple[Array, Array]:
    spread = values * float((1 << 27) + 1)
    upper = spread - (spread - values)
    return upper, values - upper
