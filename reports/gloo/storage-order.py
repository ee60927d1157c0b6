# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  layouts/all_reduce/transposed/one_rank/float32/ranks=3  (gloo on cpu, torch 2.13.0+cpu)
# Cause: identical to ignoring the strides of `tensor`, as if it were contiguous
import faulthandler, os, sys, tempfile, time
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
import torch
from torch import distributed as dist, multiprocessing as mp

def run(rank, folder):
    faulthandler.dump_traceback_later(60, exit=True)  # a rank that hangs prints its stack
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    tensor = torch.tensor([[[1, 2], [3, 4]], [[11, 12], [13, 14]]][rank], dtype=torch.float32)
    if rank == 0:
        tensor = tensor.new_zeros(4).as_strided((2, 2), (1, 2), 0).copy_(tensor)
    try:
        dist.all_reduce(tensor, op=dist.ReduceOp.SUM)
    except Exception as error:
        return print(f"rank {rank} refused the call, which is allowed: {error!r}")
    expected = [[12, 14], [16, 18]]
    if (actual := tensor.tolist()) != expected:
        sys.exit(f"FAILED on rank {rank}: tensor is {actual}, expected {expected}")
    time.sleep(1)  # the other ranks may still be using this one
    dist.destroy_process_group()

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            mp.start_processes(run, (folder,), 2, start_method="fork")
        except Exception as error:
            print(error, file=sys.stderr)
            sys.exit(1 if isinstance(error, mp.ProcessExitedException) else 2)
