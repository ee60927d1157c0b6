"""DeepSpeed's `inference_all_reduce`, which on one host goes through shared memory."""

import os
import uuid
from pathlib import Path
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.comm.torch import build_shm_op

# The first import compiles the kernels. Forked ranks inherit them.
_KERNELS = build_shm_op()
if _KERNELS is None:
    raise ImportError("DeepSpeed cannot build its shared-memory kernels here")


class DeepSpeed:
    def __init__(self, context: Any) -> None:
        # The segments are named after MASTER_PORT, and a port's number can come up again.
        name = [uuid.uuid4().hex]
        dist.broadcast_object_list(name, src=0, group=context.group)
        os.environ.update(MASTER_PORT=name[0], LOCAL_SIZE=str(context.size))
        try:
            deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
            dist.barrier(context.group)
        finally:
            # DeepSpeed never removes them. Unlinked, they go with the ranks, however those end.
            for segment in Path("/dev/shm").glob(f"deepspeed_allreduce_buffer_*_{name[0]}_*"):
                segment.unlink(missing_ok=True)

    def all_reduce(self, tensor: torch.Tensor, op: str) -> torch.Tensor:
        if op not in deepspeed.comm.ReduceOp.__members__:
            raise NotImplementedError(f"DeepSpeed has no {op}")
        deepspeed.comm.inference_all_reduce(tensor, deepspeed.comm.ReduceOp[op])
        return tensor

    def versions(self) -> dict[str, str]:
        # The level decides which dtypes go through shared memory, and so which defects show.
        level = _KERNELS.vector_kernel_level()
        return {"deepspeed": deepspeed.__version__, "device_name": f"CPU at kernel level {level}"}
