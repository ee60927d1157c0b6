"""A stand-in for torch_npu: an `npu` device in Python, and an `hccl` with the documented quirks.

It exercises collcheck's side of the matter, and says nothing about HCCL. Variables:

STAND_IN_CHIP      the device name
STAND_IN_DEVICES   how many the host has
STAND_IN_HOST      a folder in which devices and ports are taken, and worlds are logged
STAND_IN_NARROWS   float64 becomes float32 on its way to the device, too
"""

import torch.distributed as dist

from . import distributed, npu, tensor

__version__ = "0+stand.in"

tensor.install(npu)
dist.Backend.register_backend("hccl", distributed.HcclGroup, extended_api=True, devices=["npu"])
dist.is_hccl_available = lambda: True
dist.gather = distributed.gather
