"""Reductions as a correct backend might do them, written without the oracle's code."""

import numpy as np

COMBINE = {
    "PRODUCT": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "BAND": np.bitwise_and,
    "BOR": np.bitwise_or,
    "BXOR": np.bitwise_xor,
}


@np.errstate(all="ignore")
def reduce_in_some_order(rows, op, factor, random):
    """A random binary tree in the rows' own dtype. A scale comes first or last, at random."""
    ranks, combine = len(rows), COMBINE.get(op, np.add)
    scales_first = random.random() < 0.5
    partials = [scaled(row, op, ranks, factor) if scales_first else row for row in rows]
    is_ring = random.random() < 0.5
    random.shuffle(partials)
    while len(partials) > 1:
        a = partials.pop(-1 if is_ring else random.randrange(len(partials)))
        b = partials.pop(random.randrange(len(partials)))
        partials.append(combine(a, b).astype(rows.dtype))
    return partials[0] if scales_first else scaled(partials[0], op, ranks, factor)


def scaled(row, op, ranks, factor):
    if op not in ("AVG", "PREMUL_SUM") or row.dtype == bool:
        return row
    if op == "AVG" and row.dtype.kind in "iu":
        return (row.astype(object) // ranks).astype(row.dtype)
    scale = np.asarray(1 / ranks if op == "AVG" else factor)
    # The scale is rounded to the dtype, unless the dtype has no room for it.
    rounded = scale.astype(row.dtype)
    if row.dtype.itemsize == 1 and abs(scale) < 1 / 64:
        return (row.astype(np.float64) * scale).astype(row.dtype)
    return (row * rounded).astype(row.dtype)
