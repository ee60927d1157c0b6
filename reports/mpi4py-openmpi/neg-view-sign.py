# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  layouts/all_reduce/neg/all/float32/ranks=3  (collcheck.worker.communicators.mpi4py:Mpi4py
# on cpu, torch 2.13.0+cpu)  Rule: reduction.exact
# It needs collcheck, which starts this target's ranks; the rest is torch.
import sys
import torch
import torch.distributed as dist

def check(rank, device, store):
    tensor = torch.tensor([[1, 2], [11, 12]][rank], dtype=torch.float32)
    tensor = torch._neg_view(tensor.new_zeros(2).as_strided((2,), (1,), 0)).copy_(tensor)
    try:
        tensor = comm.all_reduce(tensor, "MAX")
        flush()  # makes a lazy device run the call
    except Exception as error:
        return print(f"rank {rank} raised, which is not this defect: {error!r}")
    expected = [11, 12]
    if (actual := tensor.tolist()) != expected:
        sys.exit(f"FAILED on rank {rank}: tensor is {actual}, expected {expected}")

if __name__ == "__main__":
    from collcheck.repro.hosting import host
    sys.exit(host(__file__, "mpi4py-openmpi", ranks=2, rounds=1, deadline=30))
