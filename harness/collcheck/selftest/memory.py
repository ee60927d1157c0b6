"""A tensor's memory as NumPy sees it, which spares the backend autograd and torch's dtype gaps."""

import ctypes

import numpy as np

from collcheck.selftest.call import Tensor, dtype_of
from collcheck.spec.dtypes import Array

KIB, MIB = 1 << 10, 1 << 20


def flat(tensor: Tensor, count: int, shift: int = 0) -> Array:
    """Elements side by side from the tensor's first, or `shift` elements on. Nothing is checked."""
    dtype = dtype_of(tensor).numpy
    if not count:
        return np.empty(0, dtype)
    address = tensor.data_ptr() + shift * dtype.itemsize
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype)


def elements(tensor: Tensor) -> Array:
    """The tensor's own elements as they are stored, in its shape."""
    if tensor.is_contiguous():
        return flat(tensor, tensor.numel()).reshape(tuple(tensor.shape))
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    span = flat(tensor, 1 + sum((length - 1) * step for length, step in steps))
    strides = [step * span.itemsize for step in tensor.stride()]
    return np.ndarray(tuple(tensor.shape), span.dtype, span, 0, strides)


def through_lazy_bits(tensor: Tensor, values: Array) -> Array:
    """Stored values as a conj or neg view shows them, and the other way round."""
    values = np.conj(values) if tensor.is_conj() else values
    return np.negative(values) if tensor.is_neg() else values


def is_strided(tensor: Tensor) -> bool:
    """Neither contiguous nor expanded."""
    return not tensor.is_sparse and not tensor.is_contiguous() and 0 not in tensor.stride()


def overlaps_itself(tensor: Tensor) -> bool:
    if tensor.is_sparse or tensor.is_contiguous():
        return False
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
