"""Lossy calls: inputs of one magnitude, and how far a result may be from the exact one."""

from functools import lru_cache

import numpy as np

from collcheck.oracle.bounds import error_bound
from collcheck.oracle.pools import PERIOD, WINDOWS, Pool
from collcheck.oracle.reference import precise, reduced, widened
from collcheck.oracle.rng import Rng
from collcheck.spec.cases import Case
from collcheck.spec.dtypes import DTYPES, Array, DType

RULE = "lossy.bound"
# The magnitude changes from call to call, so that an earlier call's scale does not fit. Even 8-bit
# floats hold these, and their sums.
_EXPONENTS = (-3, -2, -1, 0, 1, 2, 3)
# It also changes a little by rank and by stretch, so that a peer's or a neighbour's does not.
_OF_RANKS = (1, 0.7, 0.85)
_STRETCH = 96


def pool_for(case: Case, members: int, seed: int) -> Pool:
    """Its interval allows only for rounding, since the declared error depends on the window."""
    dtype = DTYPES[case.dtype]
    if case.values is None:
        exponent = 0 if case.op == "PRODUCT" else _EXPONENTS[case.digest % len(_EXPONENTS)]
        return _drawn(seed + (case.epoch << 64), dtype, case.op, case.factor, members, exponent)
    values = np.stack([np.frombuffer(row, dtype.numpy) for row in case.values])
    pool = _pool(np.tile(values, 2), dtype, case.op, case.factor)
    pool.period = max(values.shape[1], 1)
    return pool


def scale_of(op: str | None, members: int, factor: float) -> float:
    """What the op multiplies a sum by, and so its error."""
    return {"AVG": 1 / members, "PREMUL_SUM": abs(factor)}.get(op or "", 1)


def rounding_of(magnitudes: Array, dtype: DType) -> Array:
    """What it costs to store values in the dtype again after they were compressed."""
    return np.asarray(magnitudes * 2.0**-dtype.precision)


@lru_cache(maxsize=128)
def _drawn(
    seed: int, dtype: DType, op: str | None, factor: float, members: int, exponent: int
) -> Pool:
    rng = Rng(seed, "lossy", dtype.name, op, members, exponent)
    shape = (members, (PERIOD + WINDOWS) * dtype.size // dtype.real.size)
    stretches = rng.between(700, 1000, (members, shape[1] // _STRETCH + 1)) / 1000
    values = rng.signs(shape) * np.ldexp(rng.between(1 << 23, 1 << 24, shape), exponent - 24)
    values *= np.repeat(stretches, _STRETCH, axis=1)[:, : shape[1]]
    values *= np.resize(_OF_RANKS, members)[:, None]
    return _pool(values.astype(dtype.real.numpy).view(dtype.numpy), dtype, op, factor)


def _pool(values: Array, dtype: DType, op: str | None, factor: float) -> Pool:
    if op is None:
        return Pool(dtype, values, PERIOD, RULE)
    pool = Pool(dtype, values, PERIOD, RULE, reduced(values, dtype, op, factor))
    pool.choices = [widened(pool.expected, dtype)]
    wide = widened(values, dtype)
    magnitudes = np.abs(wide).sum(axis=0) * scale_of(op, len(values), factor)
    rounding = rounding_of(magnitudes, dtype)
    if op not in ("MIN", "MAX"):
        rounding = rounding + error_bound(wide, dtype.real, op, factor, truncates=False)
    pool.interval = (*precise(wide, op, factor), rounding)
    return pool
