"""torch_xla: lazy tensors, and ranks that its own launcher starts."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import metadata
from typing import Any

import torch
import torch.distributed as dist
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr

from collcheck.targets.target import Target
from collcheck.worker.adapter import Adapter, keeping_order
from collcheck.worker.adapters import xla_cpu
from collcheck.worker.adapters.thread_worlds import own_world

_CPU_DEVICES = 64  # XLA:CPU makes as many as it is asked for


def start_ranks(size: int, serve: Callable[[int], None]) -> None:
    if xr.device_type() == "CPU":
        xla_cpu.configure(size)
        if size > 1:
            xla_cpu.run_threads(size, serve)
            return
    os.environ["NEURONCORE_NUM_DEVICES"] = str(size)
    # The runtime has not started in this process, so it is safe to fork.
    torch_xla.launch(_serve_if_wanted, (size, serve), "fork", debug_single_process=size == 1)


def _serve_if_wanted(rank: int, size: int, serve: Callable[[int], None]) -> None:
    # On TPU v2 and v3, a process has two devices and a thread for each.
    shares_its_process = len(xm.get_xla_supported_devices()) > 1
    if rank < size:
        with own_world() if shares_its_process else nullcontext():
            serve(rank)


def mesh_around(members: Sequence[int], size: int) -> list[list[int]]:
    """XLA wants every rank in some group, and for most collectives groups of one size."""
    others, width = [rank for rank in range(size) if rank not in members], len(members)
    return [list(members), *(others[at : at + width] for at in range(0, len(others), width))]


class XlaAdapter(Adapter):
    @classmethod
    def count_devices(cls, target: Target) -> int:
        return _CPU_DEVICES if xr.device_type() == "CPU" else int(xr.global_device_count())

    def select_device(self) -> torch.device:
        found, size = xr.world_size(), self.assignment.size
        if found != size:
            raise RuntimeError(
                f"XLA's world on {xr.device_type()} has {found} devices, not {size};"
                f" run with --ranks {found}"
            )
        return torch.device(torch_xla.device())

    def new_group(self, members: Sequence[int]) -> Any:
        options = {"xla_pg_options": {"mesh": mesh_around(members, self.assignment.size)}}
        order = keeping_order(members)
        return dist.new_group(list(members), timeout=self.timeout, pg_options=options, **order)

    def flush(self) -> None:
        torch_xla.sync()

    def scripted(self) -> AbstractContextManager[object]:
        return xla_cpu.collectives_apart()

    def synchronize(self) -> None:
        # Not every device of the process: a peer's may already be waiting for our next call.
        xm.wait_device_ops(xm.xla_real_devices([str(self.device)]))

    @property
    def device_module(self) -> Any:
        return None  # there are no streams

    def versions(self) -> dict[str, str]:
        kind = str(xr.device_type())
        versions = {"torch_xla": torch_xla.__version__, "pjrt_device": kind, "device_name": kind}
        with suppress(AttributeError):
            versions["device_kind"] = xm.xla_device_kind()
        for package in ("libtpu", "libneuronxla", "torch-neuronx"):
            with suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
        return versions


class TpuAdapter(XlaAdapter):
    @classmethod
    def count_devices(cls, target: Target) -> int:
        """torch_xla falls back to the CPU, and only logs it."""
        return super().count_devices(target) if xr.device_type() == "TPU" else 0
