# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  layouts/scatter/conj/all/complex64/ranks=3  (xla on CPU, torch 2.9.1)
# Cause: `output` was never written: it holds its values from before the call
# It needs collcheck, which starts this target's ranks; the rest is torch.
import sys
import torch
import torch.distributed as dist

def check(rank, device, store):
    values = [[1+7j, 2+6j], [2+6j, 3+5j]]
    inputs = [torch.tensor(each, dtype=torch.complex64).to(device) for each in values]
    output = torch.full((2,), 99, dtype=torch.complex64).to(device)
    output = output.new_zeros(2).as_strided((2,), (1,), 0).conj().copy_(output)
    try:
        dist.scatter(output, inputs if rank == 0 else None, src=0)
        flush()  # makes a lazy device run the call
    except Exception as error:
        return print(f"rank {rank} raised, which is not this defect: {error!r}")
    expected = [[1+7j, 2+6j], [2+6j, 3+5j]][rank]
    if (actual := output.tolist()) != expected:
        sys.exit(f"FAILED on rank {rank}: output is {actual}, expected {expected}")

if __name__ == "__main__":
    from collcheck.repro.hosting import host
    sys.exit(host(__file__, "xla", ranks=2, rounds=1, deadline=30))
