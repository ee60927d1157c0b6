"""The hooks through which a rank meets its device and backend. A target may override any."""

import inspect
import platform
import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import cached_property
from typing import Any

import torch
import torch.distributed as dist
from msgspec.structs import replace

from collcheck.targets.target import Target
from collcheck.targets.torch_defects import GROUP_CLASS
from collcheck.worker.context import dist_fn
from collcheck.worker.device_locks import mark_own_devices
from collcheck.worker.errors import MissingApiError
from collcheck.worker.protocol import Assignment
from collcheck.worker.store import open_store


class Adapter:
    _later_store: Any = None  # of a world that was formed again

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.timeout = timedelta(seconds=assignment.group_timeout)
        mark_own_devices(assignment.local_rank, assignment.local_size)
        self.device = self.select_device()

    @classmethod
    def count_devices(cls, target: Target) -> int:
        """How many devices this process sees. Called in a probe, which forms no group."""
        module = getattr(torch, target.device_type, None)
        if module is None or not hasattr(module, "device_count"):
            raise RuntimeError(f"torch {torch.__version__} has no torch.{target.device_type}")
        is_available = getattr(module, "is_available", lambda: True)
        return int(module.device_count()) if is_available() else 0

    @classmethod
    def name_device(cls, target: Target) -> str:
        """The first device's model. Called in a probe, like `count_devices`."""
        module = getattr(torch, target.device_type, None)
        return str(module.get_device_name(0)) if hasattr(module, "get_device_name") else ""  # type: ignore[union-attr]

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
            store=self._later_store or open_store(assignment),
            rank=assignment.rank,
            world_size=assignment.size,
            timeout=self.timeout,
            **self._join_options(),
        )
        # torch_npu's transfer_to_npu, for one, answers a request for nccl with hccl.
        if (formed := str(dist.get_backend())) != assignment.target.backend:
            raise RuntimeError(f"asked for {assignment.target.backend}, and got {formed}")

    def rejoin(self, size: int) -> None:
        """Leave the world, and form a new one of its first ranks, with `self.timeout`."""
        c10d: Any = dist.distributed_c10d
        self._later_store = c10d.PrefixStore("again", c10d._get_default_store())
        self.leave()
        self.assignment = replace(self.assignment, size=size)
        self.join()

    def _join_options(self) -> dict[str, Any]:
        return {}

    def backend_name(self) -> str:
        return str(dist.get_backend())

    def new_group(self, members: Sequence[int]) -> Any:
        return dist.new_group(list(members), timeout=self.timeout, **keeping_order(members))

    def flush(self) -> None:
        """Make a lazy device run what it has queued. Every rank calls this after every call."""

    def line_up(self) -> None:
        """Wait for all ranks. An all_reduce does that also where barrier does nothing."""
        dist_fn("all_reduce")(torch.zeros(1).to(self.device))

    def scripted(self) -> AbstractContextManager[object]:
        """Surrounds a function that runs on every rank, as opposed to a single case."""
        return nullcontext()

    def synchronize(self) -> None:
        """Wait for the device. Called after results are read, so that late errors surface."""
        if not self._is_cpu and hasattr(self.device_module, "synchronize"):
            self.device_module.synchronize()

    def memory_in_use(self) -> dict[str, int]:
        """Bytes of device memory, by any name. Called to look for leaks."""
        module, usage = self.device_module, {}
        if not self._is_cpu and hasattr(module, "memory_allocated"):
            usage["device bytes in tensors"] = int(module.memory_allocated())
        if not self._is_cpu and hasattr(module, "mem_get_info"):
            free, total = module.mem_get_info()
            usage["device bytes"] = int(total - free)
        return usage

    def versions(self) -> dict[str, str]:
        """Libraries and drivers, for the report."""
        return {}

    def leave(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()

    @cached_property
    def _is_cpu(self) -> bool:
        """Cached, as torch builds the type's name anew each time."""
        return self.device.type == "cpu"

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
        if not self._is_cpu and hasattr(self.device_module, "get_device_name"):
            facts["device_name"] = str(self.device_module.get_device_name(self.device.index))
        if type(group := dist.group.WORLD) is not dist.ProcessGroup:
            facts[GROUP_CLASS] = "none" if group is None else type(group).__name__
        if caveat := self.assignment.target.caveat:
            facts["caveat"] = caveat
        return facts | self.versions()


def keeping_order(members: Sequence[int]) -> dict[str, Any]:
    """The options with which `new_group` leaves its members in this order."""
    if list(members) == sorted(members):
        return {}
    if "sort_ranks" not in inspect.signature(dist.new_group).parameters:
        raise MissingApiError(f"torch {torch.__version__} always sorts a group's ranks")
    return {"sort_ranks": False}
