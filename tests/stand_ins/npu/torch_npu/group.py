"""The stand-in's `hccl`: torch_npu's order, refusals and emulations."""

import os
from dataclasses import replace

import numpy as np
import torch
from streamed import host
from streamed.group import StreamGroup, is_contiguous, is_dense, is_uneven, tensors_of

from collcheck.selftest.memory import elements
from collcheck.selftest.steps import divided, scaled

from . import chips
from .npu import device

_UNSUPPORTED = "\n[ERROR] ERR02007 DIST feature not supported"
_BAD_TYPE = "\n[ERROR] ERR02002 DIST invalid type"
_KNOWN = chips.A5.moved
_REDUCED = {"int8", "int16", "int32", "int64", "float16", "bfloat16", "float32"}
_ROOM_BEFORE_A_COMMUNICATOR = 1 << 20  # on 300I Duo; the manual gives no figure


class HcclGroup(StreamGroup):
    backend = "hccl"
    device = device

    def __init__(self, options, backend_options=None):
        rank, size, members = options.group_rank, options.group_size, options.global_ranks_in_group
        super().__init__(options.store, rank, size, members, options.group_id, options.timeout)
        if not members:
            _check_set_up()
            ports = os.environ.get("HCCL_NPU_SOCKET_PORT_RANGE", "16666")
            if rank == 0:
                host.take(f"port {ports}")
            self.log_world(ports=ports)

    def gather(self, *args):
        raise RuntimeError(f"ProcessGroupHCCL does not support gather{_UNSUPPORTED}")

    def recv_anysource(self, *args):
        raise RuntimeError(f"ProcessGroupHCCL does not support recv{_UNSUPPORTED}")

    def allgather_coalesced(self, *args):
        raise RuntimeError("Backend hccl does not support allgather_coalesced")

    def shutdown(self):
        super().shutdown()
        if not device.communicators:
            device.release()

    def connect(self, peer):
        device.claim()
        is_late = not device.communicators
        is_late = is_late and device.bytes_ever_allocated > _ROOM_BEFORE_A_COMMUNICATOR
        if is_late and chips.chip() is chips.DUO:
            raise _init_error("device memory was allocated first, and too little is left for P2P")
        communicator = super().connect(peer)
        if peer is None and not chips.can_link(communicator.cards):
            communicator.close()
            raise _init_error(f"the devices {communicator.cards} form no valid topology")
        return communicator

    def check(self, calls):
        for call in calls:
            _check_layouts(call)
        if calls[0].op and len({tensor.dtype for tensor in tensors_of(calls)}) > 1:
            raise RuntimeError(f"Tensors must have identical type{_BAD_TYPE}")
        for call in calls:
            check_dtype(call)

    def is_launched(self, calls):
        for call in calls:
            is_uneven_sum = call.entry == "reduce_scatter" and is_uneven(call.inputs)
            is_empty = not any(tensor.numel() for tensor in call.tensors)
            if not (is_empty or chips.takes(call.entry, call.dtype.name, call.op, is_uneven_sum)):
                operator = "Hccl" + call.entry.title().replace("_", "")
                value = " with ".join(filter(None, [call.dtype.name, call.op]))
                detail = f"EI0003: In [{operator}], value [{value}] is invalid."
                device.fail_in_the_queue(operator, detail)
                return False
        return True

    def copies(self, call):
        if call.entry == "all_to_all" or (
            call.entry == "reduce_scatter" and is_uneven(call.inputs)
        ):
            return call.tensors
        if call.entry == "all_gather":
            return call.tensors
        return call.inputs if call.entry == "reduce_scatter" else []

    def _call(self, entry, inputs, outputs, opts):
        call = super()._call(entry, inputs, outputs, opts)
        if call.op == "PREMUL_SUM" and torch.is_tensor(opts.reduceOp.__getstate__()[1]):
            call.factor = 0.0
        return call

    def prepared(self, call):
        if call.entry == "scatter":  # into one buffer, with the strides of the first entry
            inputs = [torch.empty_like(call.inputs[0].host).copy_(t.host) for t in call.inputs]
            return replace(call, inputs=inputs)
        # The list of reduce_scatter is copied before it is scaled.
        if call.op != "PREMUL_SUM" or call.entry == "reduce_scatter":
            return call
        with np.errstate(all="ignore"):
            values = elements(call.inputs[0].host)
            values[...] = scaled(values, call.factor)
        return replace(call, op="SUM")

    def combine(self, call, parts):
        result = super().combine(replace(call, op="SUM") if call.op == "AVG" else call, parts)
        if call.op and os.environ.get("STAND_IN_SATURATES") and call.dtype.kind == "float":
            most = torch.finfo(call.outputs[0].dtype).max
            finite = np.nan_to_num(result.astype(np.float64), posinf=most, neginf=-most)
            result = finite.astype(result.dtype)
        return divided(result, call.size) if call.op == "AVG" else result

    def on_lost_peer(self, error):
        return RuntimeError(f"EI0002: the wait for a peer on the device timed out: {error}")


def _init_error(reason):
    """The manual states these limits, and not the words with which they are enforced."""
    return RuntimeError(
        "HCCL function error: hcclCommInitRootInfoConfig, error code is 1\n"
        f"[ERROR] ERR02200 DIST call hccl api failed.\n{reason}"
    )


def _check_set_up():
    if device.selected != int(os.environ["LOCAL_RANK"]):
        raise RuntimeError("the group was formed before the local rank's device was selected")
    if int(os.environ.get("HCCL_CONNECT_TIMEOUT", "120")) < 120:
        raise RuntimeError("HCCL_CONNECT_TIMEOUT is below its minimum")
    execution = int(os.environ.get("HCCL_EXEC_TIMEOUT", "1836"))
    if int(os.environ.get("HCCL_EVENT_TIMEOUT", "1868")) <= execution:
        raise RuntimeError("HCCL_EXEC_TIMEOUT is not the shortest timeout")


def _check_layouts(call):
    contiguous, dense = {
        "all_gather": (call.inputs, call.outputs),
        "reduce_scatter": (call.outputs, call.inputs),
        "reduce_scatter_single": (call.inputs, []),
        "scatter": (call.outputs, []),
        "all_reduce_coalesced": ([], call.tensors),
        "reduce_scatter_single_coalesced": ([], call.tensors),
        "all_gather_single_coalesced": ([], []),
    }.get(call.entry, (call.tensors, []))
    if not all(map(is_dense, dense)):
        raise RuntimeError(f"Tensors must be non-overlapping and dense{_BAD_TYPE}")
    # The buffer for the list of reduce_scatter gets its first entry's strides, and is checked too.
    is_bad_buffer = call.entry == "reduce_scatter" and not call.inputs[0].is_contiguous()
    if is_bad_buffer or not all(map(is_contiguous, contiguous)):
        raise RuntimeError(f"Tensors must be contiguous{_BAD_TYPE}")
    if call.entry == "all_to_all_single" and not all(tensor.dim() for tensor in call.tensors):
        raise RuntimeError(f"0-dim tensors are not supported in alltoall{_UNSUPPORTED}")


def check_dtype(call):
    dtype = call.dtype.name
    if dtype not in _KNOWN:
        raise RuntimeError(f"Unsupported data type for HCCL process group{_UNSUPPORTED}")
    if call.op is None:
        return
    accepted = _REDUCED | ({"uint64", "float64"} if chips.chip() is chips.A5 else set())
    if call.entry in ("all_reduce", "reduce"):
        accepted |= {"bool", "uint8"}
    is_uneven_sum = call.entry == "reduce_scatter" and is_uneven(call.inputs)
    is_checked = not (is_uneven_sum and chips.chip().uneven_ops)
    if is_checked and dtype not in accepted:
        raise RuntimeError(f"HCCL {call.entry}: Unsupported data type {dtype}{_UNSUPPORTED}")
    if call.op in ("BAND", "BOR", "BXOR"):
        raise RuntimeError(f"Cannot use ReduceOp.{call.op} with HCCL{_UNSUPPORTED}")
    if call.op == "PREMUL_SUM" and call.dtype.kind != "float":
        raise RuntimeError(
            f"PreMulSum Data type must be half, float, bfloat16 or double{_BAD_TYPE}"
        )
