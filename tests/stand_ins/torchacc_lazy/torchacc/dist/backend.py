"""The stand-in's `lazy` group. Gloo plays the inner NCCL group, and CPU tensors play CUDA's."""

import torch.distributed as dist
from torch_xla.distributed.xla_backend import ProcessGroupXla


class LazyGroup(ProcessGroupXla):
    def __init__(self, store, rank, size, timeout):
        super().__init__(store, rank, size, timeout)
        self.inner = dist.ProcessGroupGloo(store, rank, size, timeout)

    def getBackendName(self):
        return "lazy"

    def allreduce(self, tensors, opts):
        return (super() if tensors[0].is_xla else self.inner).allreduce(tensors, opts)

    def allgather(self, outputs, tensors, opts):
        return (super() if tensors[0].is_xla else self.inner).allgather(outputs, tensors, opts)

    def barrier(self, opts):
        return self.inner.barrier(opts)

    def refuse(self, *args):
        raise NotImplementedError

    reduce = gather = scatter = alltoall_base = recv_anysource = refuse


dist.Backend.register_backend("lazy", LazyGroup, devices=["xla"])
