"""Operands whose reduction is exact in any order, and what the collectives make of them."""

import numpy as np

from collcheck.testing import Array, Rng

from .compare import drawn

PREMUL_FACTOR = 0.5
_FACTORS = 4  # of a product that are not 1 or -1


def operands(rng: Rng, op: str, ranks: int, *shape: int) -> Array:
    """A row for each rank."""
    values = drawn(rng, 15, ranks, *shape)
    if op == "PRODUCT":
        return np.where(rng.places(values.shape) < _FACTORS, values, np.sign(values))
    return values * ranks if op == "AVG" else values


def reduced(op: str, rows: Array) -> Array:
    if op == "PREMUL_SUM":
        return np.asarray(PREMUL_FACTOR * rows.sum(axis=0))
    method = {"SUM": "sum", "AVG": "mean", "PRODUCT": "prod", "MIN": "min", "MAX": "max"}[op]
    return np.asarray(getattr(rows, method)(axis=0))


def results_of(collective: str, op: str, rows: Array) -> Array:
    """Each rank's matrix, from each rank's. The root is the last rank, and outsiders get zeros."""
    ranks, _, columns = rows.shape
    if collective in ("reduce_scatter", "scatter", "all_to_all"):
        chunks = rows.reshape(ranks, ranks, -1, columns)
        if collective == "all_to_all":
            return chunks.swapaxes(0, 1).reshape(rows.shape)
        return np.asarray(chunks[-1]) if collective == "scatter" else reduced(op, chunks)
    if collective in ("all_gather", "gather"):
        result = rows.reshape(-1, columns)
    else:
        result = rows[-1] if collective == "broadcast" else reduced(op, rows)
    results = np.stack([result] * ranks)
    if collective in ("gather", "reduce"):
        results[:-1] = 0
    return results
