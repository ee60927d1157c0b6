"""Intel's GPUs. Not yet run on hardware."""

import torch

from collcheck.worker.adapter import Adapter


class XpuAdapter(Adapter):
    def versions(self) -> dict[str, str]:
        driver = self.device_module.get_device_properties(self.device.index).driver_version
        found = {"xpu": str(getattr(torch.version, "xpu", "unknown")), "driver": str(driver)}
        if xccl_version := getattr(torch._C._distributed_c10d, "get_xccl_version", None):
            found["xccl"] = str(xccl_version())
        return found
