"""mpi4py, on whichever MPI it loads. Tensors go to it as they are, through DLPack."""

import os
import re
from pathlib import Path
from typing import Any

import mpi4py
import torch

mpi4py.rc.initialize = False  # only a rank may start MPI, not a process that merely imports this

from mpi4py import MPI  # noqa: E402

_OPS = {
    "SUM": MPI.SUM,
    "PRODUCT": MPI.PROD,
    "MIN": MPI.MIN,
    "MAX": MPI.MAX,
    "BAND": MPI.BAND,
    "BOR": MPI.BOR,
    "BXOR": MPI.BXOR,
}


def _op(name: str) -> Any:
    if name not in _OPS:
        raise NotImplementedError(f"MPI has no {name}")
    return _OPS[name]


class Mpi4py:
    def __init__(self, context: Any) -> None:
        # Killed ranks leave their shared memory behind. Open MPI's goes with the world's folder.
        os.environ.update(OMPI_MCA_btl_sm_backing_directory=str(context.folder))
        MPI.Init_thread()
        self.world = MPI.COMM_WORLD
        self.world.Set_errhandler(MPI.ERRORS_RETURN)  # as after mpi4py's own start
        if (self.world.rank, self.world.size) != (context.rank, context.size):
            raise RuntimeError("the launcher does not belong to the MPI that mpi4py has loaded")
        torch.distributed.barrier(context.group)
        # MPICH has no such setting. By now every rank has mapped its segment.
        for segment in re.findall(r"/dev/shm/mpich_shm_\w+", Path("/proc/self/maps").read_text()):
            Path(segment).unlink(missing_ok=True)

    def all_reduce(self, tensor: torch.Tensor, op: str) -> torch.Tensor:
        self.world.Allreduce(MPI.IN_PLACE, tensor, _op(op))
        return tensor

    def reduce(self, tensor: torch.Tensor, dst: int, op: str) -> torch.Tensor:
        buffers = (MPI.IN_PLACE, tensor) if self.world.rank == dst else (tensor, None)
        self.world.Reduce(*buffers, _op(op), dst)
        return tensor

    def reduce_scatter(self, tensor: torch.Tensor, op: str) -> torch.Tensor:
        output = tensor.new_zeros(len(tensor) // self.world.size, *tensor.shape[1:])
        self.world.Reduce_scatter_block(tensor, output, _op(op))
        return output

    def all_gather(self, tensor: torch.Tensor) -> torch.Tensor:
        rows, *rest = tensor.shape or (1,)
        output = tensor.new_zeros(rows * self.world.size, *rest)
        self.world.Allgather(tensor, output)
        return output

    def all_to_all(self, tensor: torch.Tensor) -> torch.Tensor:
        output = tensor.new_zeros(tensor.shape)
        self.world.Alltoall(tensor, output)
        return output

    def broadcast(self, tensor: torch.Tensor, src: int) -> torch.Tensor:
        self.world.Bcast(tensor, src)
        return tensor

    def send(self, tensor: torch.Tensor, dst: int) -> None:
        self.world.Send(tensor, dst)

    def recv(self, tensor: torch.Tensor, src: int) -> torch.Tensor:
        self.world.Recv(tensor, src)
        return tensor

    def barrier(self) -> None:
        self.world.Barrier()

    def versions(self) -> dict[str, str]:
        name, version = MPI.get_vendor()
        return {"mpi4py": mpi4py.__version__, "mpi": f"{name} {'.'.join(map(str, version))}"}

    def close(self) -> None:
        MPI.Finalize()
