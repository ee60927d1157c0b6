"""Arrays as Python expressions that build the same tensors, bit for bit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from collcheck.oracle.reference import widened
from collcheck.spec.cases import Shape
from collcheck.spec.dtypes import Array, DType

SPELT_OUT = 24  # elements; a longer tensor repeats its blocks


def tensor_of(blocks: Sequence[Array], counts: Sequence[int], shape: Shape, dtype: DType) -> str:
    """A tensor whose segments repeat the blocks, each to its count of elements."""
    segments = [(block, count) for block, count in zip(blocks, counts, strict=True) if count]
    if not segments:
        return f"torch.empty({shape}, dtype=torch.{dtype.name})"
    if math.prod(shape) <= SPELT_OUT:
        whole = np.concatenate([np.resize(block, count) for block, count in segments])
        return literal(whole.reshape(shape), dtype)
    parts = [
        literal(block, dtype) if len(block) == count else f"tiled({literal(block, dtype)}, {count})"
        for block, count in segments
    ]
    flat = parts[0] if len(parts) == 1 else f"torch.cat([{', '.join(parts)}])"
    return flat if len(shape) == 1 else f"{flat}.reshape({shape})"


def list_of(blocks: Sequence[Array], counts: Sequence[int], shape: Shape, exact: bool) -> str:
    """The same finite values as a Python list, which is flat if it is long.

    Unless they are `exact`, the numbers have just the digits that it takes to make the tensor.
    """

    def spelt(values: Array) -> str:
        texts = [_plain_number(value, exact) for value in values.reshape(-1, 1)]
        return str(np.array(texts, object).reshape(values.shape).tolist()).replace("'", "")

    segments = [(block, count) for block, count in zip(blocks, counts, strict=True) if count]
    if math.prod(shape) <= SPELT_OUT:
        return spelt(np.concatenate([np.resize(*each) for each in segments]).reshape(shape))
    parts = []
    for block, count in segments:
        times, rest = divmod(count, len(block))
        whole = spelt(block) if times == 1 else f"{spelt(block)} * {times}"
        parts.append(f"({spelt(block)} * {times + 1})[:{count}]" if rest else whole)
    return " + ".join(parts)


def _plain_number(value: Array, exact: bool) -> str:
    if value.dtype.kind in "biu":
        return str(int(value[0]))
    if value.dtype.kind == "c":
        return repr(complex(value[0])).strip("()")
    number = float(value[0])
    if number.is_integer() and abs(number) < 1e9 and repr(number) != "-0.0":
        return str(int(number))
    return repr(number) if exact else _shortest(number, value.dtype)


def literal(values: Array, dtype: DType) -> str:
    flat = values.reshape(-1)
    if dtype.is_inexact and _has_odd_nan(flat, dtype):
        raw = f"torch.tensor({list(flat.tobytes())}, dtype=torch.uint8)"
        return f"{raw}.view(torch.{dtype.name}).reshape({values.shape})"
    texts = np.array([_number(flat[at : at + 1], dtype) for at in range(len(flat))], object)
    nested = str(texts.reshape(values.shape).tolist()).replace("'", "")
    return f"torch.tensor({nested}, dtype=torch.{dtype.name})"


def with_plain_nans(values: Array, dtype: DType) -> Array:
    """For values whose NaNs' signs and payloads do not matter."""
    parts = widened(values, dtype)
    return np.where(np.isnan(parts), np.nan, parts).astype(dtype.real.numpy).view(dtype.numpy)


def _has_odd_nan(values: Array, dtype: DType) -> bool:
    return with_plain_nans(values, dtype).tobytes() != values.tobytes()


def _number(value: Array, dtype: DType) -> str:
    if not dtype.is_inexact:
        return str(value[0].item())
    parts = [_shortest(float(part), dtype.real.numpy) for part in widened(value, dtype)]
    return parts[0] if len(parts) == 1 else f"complex({', '.join(parts)})"


def _shortest(number: float, dtype: np.dtype[Any]) -> str:
    """The fewest digits that round to the same value. The script imports `nan` and `inf`."""
    with np.errstate(all="ignore"):
        for digits in range(4, 17):
            short = float(f"{number:.{digits}g}")
            if float(np.array(short).astype(dtype)) == number:
                return repr(short)
    return repr(number)
