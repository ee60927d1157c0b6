"""Tensors on the stand-in's device. Each wraps one in host memory."""

import os

import torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from . import npu

aten = torch.ops.aten
_kernels = torch.library.Library("aten", "IMPL")


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host, device):
        self = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=device
        )
        torch._C._set_conj(self, host.is_conj())
        torch._C._set_neg(self, host.is_neg())
        self.host = host
        return self

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        kwargs, device = dict(kwargs or {}), torch.device("npu", npu.current_device())
        is_leaving = torch.device(kwargs.get("device") or device).type == "cpu"
        if is_leaving or (function is aten.copy_.default and args[0].is_cpu):
            npu.synchronize()
        elif function is aten._to_copy.default and kwargs.get("dtype") == torch.float64:
            kwargs["dtype"] = torch.float32
        if "device" in kwargs:
            kwargs["device"] = "cpu"
        if function is aten.resize_.default:
            args[0].host.resize_(*args[1:])
            return _resized(args[0])
        result = function(*tree_map(on_host, args), **tree_map(on_host, kwargs))
        if args and result is on_host(args[0]) and function._schema.is_mutable:
            return args[0]
        if is_leaving:
            return result
        return tree_map(lambda r: cls(r, device) if torch.is_tensor(r) else r, result)


def on_host(value):
    if isinstance(value, list):
        return [*map(on_host, value)]
    return value.host if isinstance(value, NpuTensor) else value


def _resized(tensor):
    tensor.data = NpuTensor(tensor.host, tensor.device)
    return tensor


def _empty_strided(shape, strides, dtype=None, layout=None, device=None, pin_memory=None):
    if npu.selected is None or device.index not in (None, npu.selected):
        raise RuntimeError(f"{device} is not this process's device")
    if dtype == torch.float64 and os.environ.get("STAND_IN_NARROWS"):
        dtype = torch.float32
    host = torch.empty_strided(shape, strides, dtype=dtype)
    return NpuTensor(host, torch.device("npu", npu.selected))


def _empty(shape, memory_format=None, **options):
    return _empty_strided(shape, torch.empty(shape, device="meta").stride(), **options)


def _copy_from(source, destination, non_blocking=False):
    on_host(destination).copy_(on_host(source))
    return destination


def install(module):
    _setup_privateuseone_for_python_backend("npu", module)
    _kernels.impl("empty.memory_format", _empty, "PrivateUse1")
    _kernels.impl("empty_strided", _empty_strided, "PrivateUse1")
    _kernels.impl("_copy_from", _copy_from, "PrivateUse1")
