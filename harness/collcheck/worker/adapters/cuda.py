"""NVIDIA's and AMD's GPUs, which torch both calls `cuda`. Not yet run on AMD's."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from collcheck.worker.adapter import Adapter

_DRIVER_FILES = ("/proc/driver/nvidia/version", "/sys/module/amdgpu/version")


class CudaAdapter(Adapter):
    def _join_options(self) -> dict[str, Any]:
        """NCCL needs its device for split_group, and for batched messages as a first call."""
        is_wanted = self.assignment.target.backend == "nccl" and torch.__version__ >= "2.3"
        return {"device_id": self.device} if is_wanted else {}

    def versions(self) -> dict[str, str]:
        is_rocm = bool(torch.version.hip)
        found = {"rocm": str(torch.version.hip)} if is_rocm else {"cuda": str(torch.version.cuda)}
        if self.assignment.target.backend == "nccl":
            found["rccl" if is_rocm else "nccl"] = ".".join(map(str, torch.cuda.nccl.version()))
        for file in _DRIVER_FILES:
            with suppress(OSError):
                if version := re.search(r"\b\d+\.\d+[.\d]*", Path(file).read_text()):
                    found["driver"] = version[0]
        return found


class SharedGpuAdapter(CudaAdapter):
    """Several NCCL ranks on one GPU. Written from NCCL's source, and untried."""

    def select_device(self) -> torch.device:
        # NCCL refuses a shared GPU only on one host. From 2.30 the variable lifts that too.
        if os.environ.get("NCCL_MULTI_RANK_GPU_ENABLE", "0") == "0":
            os.environ["NCCL_HOSTID"] = f"{socket.gethostname()}-rank{self.assignment.rank}"
        return super().select_device()
