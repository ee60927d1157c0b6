# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  reductions/all_reduce/bool/SUM/ranks=2  (gloo on cpu, torch 2.13.0+cpu)
# Rule: reduction.exact
import faulthandler, os, sys, tempfile, time
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
import torch
from torch import distributed as dist, multiprocessing as mp

def run(rank, folder):
    faulthandler.dump_traceback_later(60, exit=True)  # a rank that hangs prints its stack
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    tensor = torch.tensor([[1, 1], [1, 0]][rank], dtype=torch.bool)
    try:
        dist.all_reduce(tensor, op=dist.ReduceOp.SUM)
    except Exception as error:
        return print(f"rank {rank} refused the call, which is allowed: {error!r}")
    expected = [1, 1]
    if (actual := tensor.view(torch.uint8).tolist()) != expected:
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
