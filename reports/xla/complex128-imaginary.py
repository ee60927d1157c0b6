# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  reductions/reduce/complex128/PRODUCT/ranks=3  (xla on CPU, torch 2.9.1)
# Rule: reduction.exact
# It needs collcheck, which starts this target's ranks; the rest is torch.
import sys
import torch
import torch.distributed as dist

def check(rank, device, store):
    values = [[9.750722926864223e+110+9.449863274807142e+110j, 3.6893488147419103e+19j],
              [-2.6727647100921956e-51+0j, -3.696145908901084e-92+4.443336187521166e-92j]][rank]
    tensor = torch.tensor(values, dtype=torch.complex128).to(device)
    try:
        dist.reduce(tensor, dst=0, op=dist.ReduceOp.PRODUCT)
        flush()  # makes a lazy device run the call
    except Exception as error:
        return print(f"rank {rank} raised, which is not this defect: {error!r}")
    expected = ([-2.606138813680958e+60-2.5257261076100798e+60j,
                 -1.6393017096931053e-72-1.3636371528117376e-72j])
    if rank == 0 and (actual := tensor.tolist()) != expected:
        sys.exit(f"FAILED on rank {rank}: tensor is {actual}, expected {expected}")

if __name__ == "__main__":
    from collcheck.repro.hosting import host
    sys.exit(host(__file__, "xla", ranks=2, rounds=1, deadline=30))
