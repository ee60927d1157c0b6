"""Intel's GPUs. Not yet run on hardware."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from collcheck.worker.adapter import Adapter, keeping_order


class XpuAdapter(Adapter):
    def _join_options(self) -> dict[str, Any]:
        """Without its device, a first barrier guesses one from the global rank."""
        return {"device_id": self.device} if torch.__version__ >= "2.8" else {}

    def join(self) -> None:
        super().join()
        # XCCL keeps the device. A bound world would make DeviceMesh split it, which XCCL cannot.
        world: Any = dist.group.WORLD
        world.bound_device_id = None

    def new_group(self, members: Sequence[int]) -> Any:
        options = keeping_order(members) | self._join_options()
        return dist.new_group(list(members), timeout=self.timeout, **options)

    def versions(self) -> dict[str, str]:
        driver = self.device_module.get_device_properties(self.device.index).driver_version
        found = {"xpu": str(getattr(torch.version, "xpu", "unknown")), "driver": str(driver)}
        if xccl_version := getattr(torch._C._distributed_c10d, "get_xccl_version", None):
            found["xccl"] = str(xccl_version())
        return found
