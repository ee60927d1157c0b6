"""Tensors on a stand-in's device. Each wraps one in host memory."""

import warnings
from functools import cache

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from .operators import OPERATORS

aten = torch.ops.aten
_kernels = torch.library.Library("aten", "IMPL")
_fallbacks = torch.library.Library("_", "IMPL")
_COPIES = (aten.copy_.default, aten._to_copy.default)
_CALL_THE_GROUP = ("_c10d_functional", "_c10d_functional_autograd", "_dtensor")
_BUSY_WORK = 2048  # rows of the matrices with which the suite keeps a stream busy
_device = None


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        device = torch.device(_device.type, _device.current_device())
        self = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=device
        )
        torch._C._set_conj(self, host.is_conj())
        torch._C._set_neg(self, host.is_neg())
        self.host = host
        return self

    def __init__(self, host):
        pass

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.host.untyped_storage()  # which FSDP frees and allocates again

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        if function is aten.record_stream.default:
            return None
        if function is aten._to_sparse.sparse_dim:
            raise NotImplementedError("the stand-in does not support sparse tensors")
        if any(each is not cls for each in types):  # DTensor and the like unwrap themselves first
            return NotImplemented
        kwargs = dict(kwargs or {})
        if _is_composite(function):  # these come here only in inference mode
            return function.decompose(*args, **kwargs)
        if function.namespace in _CALL_THE_GROUP:
            return function._op_dk(torch.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        is_leaving = torch.device(kwargs.get("device") or _device.type).type == "cpu"
        if function is aten._to_copy.default and not is_leaving and kwargs.get("dtype"):
            kwargs["dtype"] = _device.narrowed(kwargs["dtype"], is_cast=True)
        if "device" in kwargs:
            kwargs["device"] = "cpu"
        host_args, host_kwargs = on_host(args), {k: on_host(v) for k, v in kwargs.items()}
        runs = function.is_view or _take_turn(function, args, is_leaving)
        writes = function._schema.is_mutable and bool(args)
        if writes and not runs:
            return args[0] if function._schema.returns else None
        if function is aten.mm.default and min(*args[0].shape, *args[1].shape) >= _BUSY_WORK:
            return cls(torch.zeros(()).expand(len(args[0]), args[1].shape[1]))  # seconds on a CPU
        result = OPERATORS.get(function, function)(*host_args, **host_kwargs)
        if writes and result is host_args[0]:
            return _following_its_host(args[0])
        if is_leaving:
            return result
        result = _on_device(result, runs)
        if function.is_view:  # torch finds a functional collective's work by the storage
            for view in result if isinstance(result, list | tuple) else [result]:
                torch._functionalize_unsafe_set(view, args[0])
        return result


@cache
def _is_composite(function):
    return function.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)


def _take_turn(function, args, is_leaving):
    """Wait for the current stream. False if the device drops the operation."""
    is_accepted = _device.accepts_work()
    _device.current_stream().synchronize()
    # Blocking copies to and from the host go past any queue.
    is_transfer = function in _COPIES and (is_leaving or any(each.is_cpu for each in args[:2]))
    return is_accepted or is_transfer


def on_host(value):
    if isinstance(value, list | tuple):
        return [on_host(each) for each in value]
    return value.host if isinstance(value, DeviceTensor) else value


def _on_device(result, is_written):
    if isinstance(result, list | tuple):
        return type(result)(_on_device(each, is_written) for each in result)
    if not torch.is_tensor(result):
        return result
    return DeviceTensor(result if is_written else torch.zeros_like(result))


def _following_its_host(tensor):
    host = on_host(tensor)
    if (tensor.shape, tensor.stride()) != (host.shape, host.stride()):
        tensor.data = DeviceTensor(host)
    return tensor


def _empty_strided(shape, strides, dtype=None, layout=None, device=None, pin_memory=None):
    # torch's device guard for a backend in Python knows only the index 0.
    if _device.selected is None or device.index not in (None, 0, _device.selected):
        raise RuntimeError(f"{device} is not this process's device")
    host = torch.empty_strided(shape, strides, dtype=_device.narrowed(dtype, is_cast=False))
    _device.bytes_ever_allocated += host.nbytes
    return DeviceTensor(host)


def _empty(shape, memory_format=None, **options):
    like = torch.empty(shape, device="meta", memory_format=memory_format)
    return _empty_strided(shape, like.stride(), **options)


def _copy_from(source, destination, non_blocking=False):
    _device.accepts_work()
    _device.current_stream().synchronize()
    on_host(destination).copy_(on_host(source))
    return destination


def _ignore_pinning():
    """DDP needs pinned memory, which a backend in Python lacks. So all memory counts as pinned."""
    stock = torch.library.get_kernel("aten::empty_strided", "CPU")

    def empty_strided(keys, *args, pin_memory=None, **options):
        return stock.call_boxed(keys, *args, **options)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the replaced kernel
        _kernels.impl("empty_strided", empty_strided, "CPU", with_keyset=True)
        _kernels.impl("is_pinned", lambda tensor, device=None: True, "CPU")


def _install_autocast():
    """Only linear layers are cast."""

    def linear(*tensors):
        dtype = torch.get_autocast_dtype(_device.type)
        with torch.autocast(_device.type, enabled=False):
            return aten.linear(*(each if each is None else each.to(dtype) for each in tensors))

    _fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    _kernels.impl("linear", linear, "AutocastPrivateUse1")


def _load_storage(storage, location):
    """What `torch.load` takes for the device's memory is the host tensor inside a wrapper."""
    return storage if location.startswith(_device.type) else None


def _scatter(*args):
    raise NotImplementedError("the stand-in does not support DataParallel")


def install(device):
    global _device
    _device = device
    _setup_privateuseone_for_python_backend(device.type, device)
    torch.autograd.set_multithreading_enabled(False)  # its threads serve only the index 0
    torch._C._scatter = _scatter
    _ignore_pinning()
    _install_autocast()
    torch.serialization.register_package(0, lambda storage: None, _load_storage)
    _kernels.impl("empty.memory_format", _empty, "PrivateUse1")
    _kernels.impl("empty_strided", _empty_strided, "PrivateUse1")
    _kernels.impl("_copy_from", _copy_from, "PrivateUse1")
