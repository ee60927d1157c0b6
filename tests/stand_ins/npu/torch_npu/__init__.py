"""A stand-in for torch_npu: an `npu` device in Python, and an `hccl` with the vendor's quirks.

It exercises collcheck's side of the matter, and is no evidence about HCCL. To run it:

    collcheck run --target tests/stand_ins/npu/hccl-stand-in.toml --tier smoke

With that folder on PYTHONPATH, `--target hccl` runs it too.

Modelled on purpose, besides the streams and communicators of `streamed`:

- What torch_npu lets through and the chip lacks (`chips.py`) fails in the task queue. The next
  operation raises, and all later ones silently do nothing. TASK_QUEUE_ENABLE=0 raises at once.
- A device whose process was killed gives EJ0001 in the next process's first collective.
- AVG and PREMUL_SUM are done in place around a SUM, and a tensor as the factor counts as 0.
- Channels-last tensors, the list of `scatter`, the output of `reduce_scatter_single`, and the
  tensors of coalesced calls and of the older `batch_isend_irecv` are used in storage order.
- `gather`, `gather_object` and `batch_isend_irecv` are replaced. The newer batch (A2 and A3, from
  CANN 9) leaves its block open when it refuses a message.

Not modelled: the dtypes that operators take, and private formats. Besides those of `streamed`:

STAND_IN_CHIP             the device name (Ascend910B3); also Ascend910A, Ascend310P3, Ascend950PR
STAND_IN_OLD_BATCH        the older batch on A2 and A3 too, as before CANN 9
STAND_IN_RELEASE_SECONDS  how long a killed process keeps its device (0); needs STAND_IN_HOST
STAND_IN_NARROWS          float64 becomes float32 on its way to the device, too
STAND_IN_SATURATES        reductions give the largest finite value for infinity, and 0 for NaN
"""

import sys
from pathlib import Path

import torch.distributed as dist

sys.path.append(str(Path(__file__).parents[2]))  # for `streamed`

from streamed import tensor

from . import distributed, group, npu

__version__ = "0+stand.in"

tensor.install(npu.device)
dist.Backend.register_backend("hccl", group.HcclGroup, extended_api=True, devices=["npu"])
dist.is_hccl_available = lambda: True
dist.gather = distributed.gather
dist.gather_object = distributed.gather_object
dist.batch_isend_irecv = distributed.batch_isend_irecv
