"""The combinations that have cells of their own: the commonest values, with special data too."""

from functools import cache
from typing import Any

from collcheck.testing import FORMS, OPS, meaning

from .calls import COMMON_DTYPES
from .subgroups import group_of

Trait = dict[str, Any]  # some fields of a case

_MANY_RANKS = 4  # beyond this, large tensors shrink so that a rank's total stays the same
_LONGER = {"shape": (19, 67)}  # than any vector


def _each(field: str, *values: Any) -> list[Trait]:
    return [{field: value} for value in values]


STEP, MISALIGNED = _each("layout", "step", "misaligned")
ONE_ENTRY = {"layout": "step", "side": "one_entry"}
ONE_RANK = {"layout": "transposed", "side": "one_rank"}  # its refusal costs a world
ASYNC, WAIT_TWICE = _each("mode", "async", "wait_twice")
_TENSOR_FORMS = _each(
    "form", *(f for f in FORMS if f not in ("plain", "adjacent", "tagged", "own", "fan_in"))
)
_FREE_FORMS = _each("form", "uneven", "ring", "ordered", "any_source", "many")
_DATA = _each("data", "nan", "inf", "negative_zero", "subnormal", "extreme", "rounding")
_OPS = [
    *_each("op", "PRODUCT", "MIN", "MAX", "AVG", "PREMUL_SUM"),
    {"op": "BXOR", "dtype": "int32"},
]
_DTYPES = [_LONGER | {"dtype": dtype} for dtype in COMMON_DTYPES if dtype != "float32"]
# Kernels are written for each dtype and op, so those two also count as one trait.
_KERNELS = [
    _LONGER | {"dtype": dtype, "op": op}
    for dtype in COMMON_DTYPES
    for op in OPS
    if meaning(dtype, op) == "yes"
]


@cache
def crossings(ranks: int) -> dict[str, tuple[list[Trait], list[Trait]]]:
    """For each cell, two lists. Each trait of one meets each of the other."""
    mebibyte = (503 * _MANY_RANKS // max(ranks, _MANY_RANKS) + 2, 521)
    shapes = _each("shape", (1, 1), (2, 3, 2, 3, 2), (131, 67), mebibyte)
    # Strides and counts of rows that 16 bits cannot hold.
    wide = shapes + (_each("shape", (2, 66001), (66001, 2)) if ranks <= _MANY_RANKS else [])
    groups = _each("group", group_of("without_rank_0", ranks)) if ranks > 2 else []
    async_groups = [group | ASYNC | layout for layout in ({}, STEP) for group in groups]
    layouts, modes = [STEP, ONE_ENTRY, ONE_RANK, MISALIGNED], [ASYNC, WAIT_TWICE]
    return {
        "layout+mode": (layouts, modes),
        "layout+group": (layouts, groups),
        "layout+form": ([STEP], _FREE_FORMS),
        "layout+data": ([STEP, MISALIGNED], _DATA),
        "layout+shape": (layouts, wide),
        "layout+op": ([STEP, ONE_ENTRY, MISALIGNED], _OPS),
        "layout+dtype": ([STEP, ONE_ENTRY, MISALIGNED], _DTYPES),
        "layout+kernel": ([STEP, MISALIGNED], _KERNELS),
        "mode+group": (modes, groups),
        "mode+form": (modes, _TENSOR_FORMS),
        "mode+data": ([ASYNC], _DATA),
        "mode+shape": (modes, shapes),
        "mode+op": (modes, _OPS),
        "mode+dtype": (modes, _DTYPES),
        "mode+kernel": ([ASYNC], _KERNELS),
        "group+form": (groups, _TENSOR_FORMS),
        "group+data": (groups, _DATA),
        "group+shape": (groups, shapes),
        "group+op": (groups, _OPS),
        "group+dtype": (groups, _DTYPES),
        "group+kernel": (groups, _KERNELS),
        "form+data": (_TENSOR_FORMS, _DATA),
        "form+shape": (_TENSOR_FORMS, wide),
        "form+op": (_TENSOR_FORMS, _OPS),
        "form+dtype": (_TENSOR_FORMS, _DTYPES),
        "data+shape": (_DATA, shapes),
        "async_group+shape": (async_groups, shapes),
        "async_group+op": (async_groups, _OPS),
        "async_group+dtype": (async_groups, _DTYPES),
    }


TRAITS = {
    "layout": "A strided or misaligned tensor.",
    "mode": "An asynchronous call.",
    "group": "A sub-group.",
    "async_group": "An asynchronous call in a sub-group.",
    "form": "A form other than `plain`.",
    "data": "Special values such as NaN, or inputs whose result is rounded.",
    "shape": "An unusual shape: one element, five dimensions, or long rows or columns.",
    "op": "An op other than SUM.",
    "dtype": "A dtype other than float32.",
    "kernel": "Each common dtype with each op.",
}
PAIRS = {pair: pair.split("+") for pair in crossings(_MANY_RANKS)}
