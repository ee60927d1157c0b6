"""Ascend's NPUs, through torch_npu. Written from its source, and not yet run on hardware."""

import importlib
import math
import os
from contextlib import suppress
from datetime import timedelta

import torch
import torch.distributed as dist

from collcheck.worker.adapter import Adapter

_LEAST_CONNECT_TIMEOUT = 120
_EXEC_TIMEOUT_STEP = 68  # older chips round down to a multiple of this
_MOST_EXEC_TIMEOUT = 255 * _EXEC_TIMEOUT_STEP
_FIRST_PORT = 61000  # above Linux's ephemeral ports, from which MASTER_PORT comes
_PORTS_PER_WORLD = 32
_PORT_RANGES = 128


class NpuAdapter(Adapter):
    """The vendor's order is the base class's: import, select the device, form the group."""

    def select_device(self) -> torch.device:
        self._set_timeouts()
        self._set_ports()
        return super().select_device()

    def versions(self) -> dict[str, str]:
        found = {
            "torch_npu": str(importlib.import_module("torch_npu").__version__),
            "gather_from": dist.gather.__module__,  # torch_npu replaces it on import
        }
        for part in ("CANN", "HCCL", "DRIVER"):
            found[part.lower()] = "unknown"
            with suppress(Exception):  # releases before 7.0 cannot be asked
                utils = importlib.import_module("torch_npu.npu.utils")
                found[part.lower()] = str(utils.get_cann_version(part) or "unknown")
        return found

    def _set_timeouts(self) -> None:
        """HCCL must outwait the suite, or a hang would read as a refusal. Users' values stay."""
        seconds = math.ceil(self.assignment.group_timeout / _EXEC_TIMEOUT_STEP) * _EXEC_TIMEOUT_STEP
        execution = _seconds("HCCL_EXEC_TIMEOUT", min(seconds, _MOST_EXEC_TIMEOUT))
        _seconds("HCCL_EVENT_TIMEOUT", execution + 32)
        if _seconds("HCCL_CONNECT_TIMEOUT", 600) < _LEAST_CONNECT_TIMEOUT:
            os.environ["HCCL_CONNECT_TIMEOUT"] = str(_LEAST_CONNECT_TIMEOUT)
        self.timeout = max(self.timeout, timedelta(seconds=execution + 1800))

    def _set_ports(self) -> None:
        """No other world holds this one's first device, so its number can choose the range."""
        first_device = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").partition(",")[0]
        number = int(first_device) % _PORT_RANGES if first_device.isdigit() else 0
        first = _FIRST_PORT + number * _PORTS_PER_WORLD
        os.environ.setdefault("HCCL_IF_BASE_PORT", str(first))
        for name in ("HCCL_HOST_SOCKET_PORT_RANGE", "HCCL_NPU_SOCKET_PORT_RANGE"):
            os.environ.setdefault(name, f"{first}-{first + _PORTS_PER_WORLD - 1}")


def _seconds(variable: str, default: int) -> int:
    return int(float(os.environ.setdefault(variable, str(default))))
