"""A stand-in for torch's NCCL backend, on a `gpu` device in Python.

It exercises collcheck's side of the matter, and is no evidence about NCCL. To run it:

    collcheck run --target tests/stand_ins/nccl/nccl-stand-in.toml --tier smoke

Modelled on purpose, besides the streams and communicators of `streamed`, whose variables it takes:

- With a `device_id`, each group connects when it is made, and messages use its communicator.
- A refusal inside a batch, a coalescing block, `all_to_all`, `scatter`, or an uneven `all_gather`
  or `reduce_scatter` leaves the library collecting calls, so that later ones do nothing.
- Nothing checks the strides in `reduce_scatter_single`, `scatter`, `gather`'s outputs and most
  coalesced calls. Those, channels-last tensors and transposed messages are used in storage order.
- `reduce_scatter` writes a channels-last output into a copy that is then lost. In a group of one,
  it ignores the factor of PREMUL_SUM.
- float8 reductions saturate, AVG scales first, and bfloat16 PREMUL_SUM misreads its factor.
- The watchdog aborts the process at a timeout or the loss of a peer.
- With STAND_IN_STRICT_GROUPS=1, a call raises if another group has one that was not waited for.
  torch forbids that, though NCCL nearly always gets through.
"""

import os
import resource
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch
import torch.distributed as dist
from streamed import tensor
from streamed.device import Device
from streamed.group import (
    MESSAGES,
    StreamGroup,
    coalesced_batch,
    is_contiguous,
    is_dense,
    is_uneven,
    library,
    tensors_of,
)

_FLOATS = {"float16", "bfloat16", "float32", "float64"}
_FLOAT8 = {"float8_e4m3fn", "float8_e5m2"}
_FLOAT8_AS_BYTES = {"float8_e4m3fnuz", "float8_e5m2fnuz"}
_KNOWN = {"bool", "int8", "uint8", "int32", "int64"} | _FLOATS | _FLOAT8 | _FLOAT8_AS_BYTES


class Gpu(Device):
    type = "gpu"
    visibility = "CUDA_VISIBLE_DEVICES"

    def get_device_name(self, index=None):
        return "stand-in"

    def fail(self, message):
        super().fail(f"CUDA error: {message}")


class NcclGroup(StreamGroup):
    backend = "nccl"
    device = Gpu()
    supports_splitting = True

    class Options(SimpleNamespace):
        pass

    def __init__(self, store, rank, size, options):
        members, name = options.global_ranks_in_group, options.group_name
        super().__init__(store, rank, size, members, name, options._timeout)
        self.log_world()

    def eager_connect_single_device(self, device):
        self.bound_device_id, self.has_pair_communicators = device, False
        self.communicator()

    def perform_nocolor_split(self, device):
        pass

    def _set_sequence_number_for_group(self):
        pass

    def recv_anysource(self, *args):
        raise NotImplementedError("ProcessGroupNCCL does not support recvAnysource")

    def allgather_coalesced(self, *args):
        raise NotImplementedError("ProcessGroupNCCL does not support allgather_coalesced")

    def check(self, calls):
        if os.environ.get("STAND_IN_STRICT_GROUPS"):
            others = set(self.device.communicators) - set(self._communicators.values())
            if not all(work.is_awaited for each in others for work in each.pending):
                raise RuntimeError("internal error: two groups were used at the same time")
        first = calls[0]
        if first.entry == "all_reduce_coalesced" and len({t.dtype for t in tensors_of(calls)}) > 1:
            raise TypeError("Tensors must have identical type")
        for call in calls:
            _check_layouts(call)
            if call.op and call.dtype.name in _FLOAT8_AS_BYTES:
                raise RuntimeError("Unsupported Float8 type for NCCL reduction")
        is_grouped = first.entry in ("all_to_all", "scatter") or _is_uneven(first)
        if is_grouped:
            library.group_start()
        for call in calls:
            _check_dtype(call)
        if is_grouped:
            library.group_end()  # not reached after a refusal

    def copies(self, call):
        if _is_uneven(call):
            return []
        return call.tensors if call.entry in ("all_gather", "reduce_scatter") else []

    def prepared(self, call):
        if call.entry == "reduce_scatter" and not _is_uneven(call):
            call = replace(call, outputs=[call.outputs[0].contiguous()])
        if call.op == "PREMUL_SUM" and call.size == 1 and call.entry.startswith("reduce_scatter"):
            call = replace(call, op="SUM")
        if call.op == "PREMUL_SUM" and call.dtype.name == "bfloat16":
            # The first two bytes of a float32.
            factor = np.array([call.factor], np.float32).view(call.dtype.numpy)[0]
            call = replace(call, factor=float(factor))
        return call

    def combine(self, call, parts):
        if call.op == "AVG" and call.dtype.kind == "float":
            call = replace(call, op="PREMUL_SUM", factor=1 / call.size)
        if not (call.op and call.dtype.name in _FLOAT8 and call.size > 1):
            return super().combine(call, parts)
        most = torch.finfo(call.outputs[0].dtype).max
        wide = super().combine(call, [part.astype(np.float32) for part in parts])
        return wide.clip(-most, most).astype(call.dtype.numpy)

    def on_lost_peer(self, error):
        print(f"Watchdog caught collective operation timeout: {error}", file=sys.stderr, flush=True)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()


def _is_uneven(call):
    lists = {"all_gather": call.outputs, "reduce_scatter": call.inputs}
    return is_uneven(lists.get(call.entry, []))


def _check_layouts(call):
    if call.entry in (*MESSAGES, "all_reduce_coalesced"):
        if not all(map(is_dense, call.tensors)):
            raise ValueError("Tensors must be non-overlapping and dense")
        return
    checked = {
        "all_gather": call.inputs,
        "gather": call.inputs,
        "reduce_scatter": call.outputs,
        "scatter": [],
        "reduce_scatter_single": [],
        "reduce_scatter_single_coalesced": [],
        "all_gather_single_coalesced": [],
    }.get(call.entry, call.tensors)
    if not all(map(is_contiguous, checked)):
        raise ValueError("Tensors must be contiguous")


def _check_dtype(call):
    dtype = call.dtype.name
    if dtype not in _KNOWN:
        raise TypeError(f"Input tensor data type is not supported for NCCL process group: {dtype}")
    if call.op in ("BAND", "BOR", "BXOR"):
        raise ValueError(f"Cannot use ReduceOp.{call.op} with NCCL")
    if call.op == "AVG" and dtype == "bool":
        raise TypeError("Cannot use ReduceOp.AVG with boolean inputs")
    if call.op == "PREMUL_SUM" and dtype not in _FLOATS:
        raise TypeError("PreMulSum Data type must be half, float, bfloat16 or double")


def _split_group(parent_pg=None, split_ranks=(), timeout=None, pg_options=None, group_desc=None):
    if parent_pg not in (None, dist.group.WORLD):
        raise NotImplementedError("the stand-in supports only splits of the world")
    groups = [dist.new_group(ranks, timeout, group_desc=group_desc) for ranks in split_ranks]
    return next((group for group in groups if isinstance(group, NcclGroup)), None)


tensor.install(NcclGroup.device)
c10d = dist.distributed_c10d
c10d.ProcessGroupNCCL = NcclGroup
c10d.is_nccl_available = dist.is_nccl_available = lambda: True
dist.Backend.backend_capability["nccl"] = ["gpu"]
dist.Backend.default_device_backend_map["gpu"] = "nccl"
dist.batch_isend_irecv = coalesced_batch
dist.split_group = dist.device_mesh.split_group = _split_group
torch.cuda.nccl.version = lambda: (0, 0, 0)
