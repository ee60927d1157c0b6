"""What faults of several kinds have in common."""

import numpy as np

from collcheck.selftest import steps
from collcheck.selftest.call import Call
from collcheck.selftest.memory import is_strided
from collcheck.spec.dtypes import Array


def times_float32_reciprocal(call: Call, parts: list[Array]) -> Array:
    return steps.scaled(np.sum(parts, axis=0), float(np.float32(1 / call.size)))


def in_subgroup(call: Call) -> bool:
    return call.place.is_subgroup


def is_misaligned(call: Call) -> bool:
    return any(not tensor.is_sparse and tensor.data_ptr() % 16 for tensor in call.tensors)


def strided_output(call: Call) -> bool:
    return any(map(is_strided, call.outputs))


def is_plain(call: Call) -> bool:
    return all(not t.is_sparse and t.is_contiguous() for t in call.tensors)


def has_plain_input(call: Call) -> bool:
    return not call.inputs[0].is_sparse and call.inputs[0].is_contiguous()
