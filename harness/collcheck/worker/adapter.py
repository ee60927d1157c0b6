"""The hooks through which a rank meets its device and backend. A target may override any."""

import platform
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from collcheck.worker.protocol import Assignment
from collcheck.worker.store import open_store


class Adapter:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.timeout = timedelta(seconds=assignment.group_timeout)
        self.device = self.select_device()

    def select_device(self) -> torch.device:
        device = torch.device(self.assignment.target.device_of(self.assignment.local_rank))
        module = getattr(torch, device.type, None)
        if device.type != "cpu" and device.index is not None and hasattr(module, "set_device"):
            module.set_device(device.index)  # type: ignore[union-attr]
        return device

    def join(self) -> None:
        assignment = self.assignment
        dist.init_process_group(
            assignment.target.backend,
            store=open_store(assignment),
            rank=assignment.rank,
            world_size=assignment.size,
            timeout=self.timeout,
        )

    def backend_name(self) -> str:
        return str(dist.get_backend())

    def new_group(self, members: Sequence[int]) -> Any:
        return dist.new_group(list(members), timeout=self.timeout)

    def flush(self) -> None:
        """Make a lazy device run what it has queued. Every rank calls this after every call."""

    def synchronize(self) -> None:
        """Wait for the device. Called after results are read, so that late errors surface."""
        if self.device.type != "cpu" and hasattr(self.device_module, "synchronize"):
            self.device_module.synchronize()

    def versions(self) -> dict[str, str]:
        """Libraries and drivers, for the report."""
        return {}

    def leave(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()

    @property
    def device_module(self) -> Any:
        return getattr(torch, self.device.type, None)

    def environment(self) -> dict[str, str]:
        facts = {
            "backend": self.assignment.target.backend,
            "device": str(self.device),
            "host": socket.gethostname(),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "torch_commit": str(torch.version.git_version),
        }
        if self.device.type != "cpu" and hasattr(self.device_module, "get_device_name"):
            facts["device_name"] = str(self.device_module.get_device_name(self.device.index))
        return facts | self.versions()
