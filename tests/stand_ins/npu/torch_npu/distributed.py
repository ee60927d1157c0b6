"""The stand-in's `hccl`: the vendor's order, refusals and quirks around the reference backend."""

import json
import os
from fnmatch import fnmatch
from pathlib import Path

import torch
import torch.distributed as dist

from collcheck.selftest.backend.group import ReferenceGroup

from . import npu
from .tensor import NpuTensor, on_host

_REDUCED = {"int8", "int16", "int32", "int64", "float16", "bfloat16", "float32"}
_MOVED = _REDUCED | {"bool", "uint8", "uint16", "uint32", "uint64", "float64"}
_FORWARDED = (
    "broadcast allreduce allreduce_coalesced reduce reduce_scatter reduce_scatter_single allgather"
    " all_gather_single scatter alltoall all_to_all_single send recv barrier"
)


class HcclGroup(dist.ProcessGroup):
    def __init__(self, options, backend_options=None):
        super().__init__(options.group_rank, options.group_size)
        if not options.global_ranks_in_group:
            _check_set_up(options)
        self._inner = ReferenceGroup(options)

    def getBackendName(self):
        return "hccl"

    def getGroupName(self):
        return self._inner.getGroupName()

    def setGroupName(self, name):
        self._inner.setGroupName(name)

    def shutdown(self):
        self._inner.shutdown()

    def gather(self, *args):
        raise RuntimeError("ProcessGroupHCCL does not support gather")

    def recv_anysource(self, *args):
        raise RuntimeError("ProcessGroupHCCL does not support recv")


def _forwarding(name):
    def method(self, *args, **kwargs):
        tensors = [t for t in torch.utils._pytree.tree_leaves(args) if torch.is_tensor(t)]
        op = next((arg.reduceOp.op.name for arg in args if hasattr(arg, "reduceOp")), None)
        for tensor in tensors:
            _check_tensor(name, tensor, op)
        if tensors and _fails_in_the_library(_dtype(tensors[0]), op):
            npu.late_errors.append("HCCL function error: EI0003, error code is 5")
            return self._inner.barrier()
        if name in ("send", "recv"):
            args = (*args[:2], 0)  # tags are ignored
        return getattr(self._inner, name)(*map(on_host, args), **kwargs)

    return method


for _name in _FORWARDED.split():
    setattr(HcclGroup, _name, _forwarding(_name))


def gather(tensor, gather_list=None, dst=0, group=None, async_op=False):
    """By all_gather, and without group_dst."""
    size = dist.get_world_size(group)
    if dist.get_rank() != dst:
        gather_list = [torch.empty_like(tensor) for _ in range(size)]
    return dist.all_gather(gather_list, tensor, group, async_op)


def _check_set_up(options):
    if npu.selected != int(os.environ["LOCAL_RANK"]):
        raise RuntimeError("the group was formed before the local rank's device was selected")
    if int(os.environ.get("HCCL_CONNECT_TIMEOUT", "120")) < 120:
        raise RuntimeError("HCCL_CONNECT_TIMEOUT is below its minimum")
    execution = int(os.environ.get("HCCL_EXEC_TIMEOUT", "1836"))
    event = int(os.environ.get("HCCL_EVENT_TIMEOUT", "1868"))
    if min(event, options.timeout.total_seconds()) <= execution:
        raise RuntimeError("HCCL_EXEC_TIMEOUT is not the shortest timeout")
    if options.group_rank == 0:
        ports = os.environ.get("HCCL_NPU_SOCKET_PORT_RANGE", "16666")
        npu.take(f"port {ports}")
        if folder := os.environ.get("STAND_IN_HOST"):
            with Path(folder, "worlds").open("a") as log:
                print(json.dumps({"devices": [*npu.visible()], "ports": ports}), file=log)


def _check_tensor(name, tensor, op):
    if not isinstance(tensor, NpuTensor):
        raise RuntimeError("No backend type associated with device type cpu")
    if not (tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)):
        raise RuntimeError("Tensors must be contiguous")
    if op in ("BAND", "BOR", "BXOR"):
        raise RuntimeError(f"Cannot use ReduceOp.{op} with HCCL")
    accepted = set(_REDUCED if op else _MOVED)
    if "scatter" not in name:
        accepted |= {"bool", "uint8"}
    if fnmatch(npu.get_device_name(), "Ascend950*"):
        accepted |= {"uint64", "float64"}
    if _dtype(tensor) not in accepted:
        raise RuntimeError(
            f"HCCL {name}: Unsupported data type {_dtype(tensor)}\n"
            "ERR02007 DIST feature not supported"
        )


def _fails_in_the_library(dtype, op):
    """torch_npu's own checks let these through."""
    return op == "PRODUCT" and dtype in ("int16", "bfloat16")


def _dtype(tensor):
    return str(tensor.dtype).removeprefix("torch.")
