# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  examples/all_reduce/MAX/ranks=2  (collcheck.worker.communicators.deepspeed:DeepSpeed on CPU
# at kernel level 2, torch 2.13.0+cpu)  Rule: reduction.exact
import faulthandler, os, pathlib, pkgutil, socket, sys, tempfile, time, types
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
os.environ.setdefault("DS_ACCELERATOR", "cpu")
import torch
from torch import distributed as dist, multiprocessing as mp

def run(rank, folder, shared, ports):
    faulthandler.dump_traceback_later(300, exit=True)  # a rank that hangs prints its stack
    import deepspeed
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    context = types.SimpleNamespace(rank=rank, size=2, ports=ports, folder=pathlib.Path(shared))
    context.device, context.group = torch.device("cpu"), dist.group.WORLD
    comm = pkgutil.resolve_name("collcheck.worker.communicators.deepspeed:DeepSpeed")(context)
    tensor = torch.tensor([[1], [11]][rank], dtype=torch.float32)
    try:
        tensor = comm.all_reduce(tensor, "MAX")
    except Exception as error:
        return print(f"rank {rank} raised, which is not this defect: {error!r}")
    expected = [11]
    if (actual := tensor.tolist()) != expected:
        sys.exit(f"FAILED on rank {rank}: tensor is {actual}, expected {expected}")
    time.sleep(1)  # the other ranks may still be using this one
    getattr(comm, "close", lambda: None)()

if __name__ == "__main__":
    import collcheck.worker.communicators.deepspeed
    ports = [socket.create_server(("127.0.0.1", 0)).getsockname()[1] for _ in range(2)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as shared:
        try:
            mp.start_processes(run, (folder, shared, ports), 2, start_method="fork")
        except Exception as error:
            print(error, file=sys.stderr)
            sys.exit(1 if isinstance(error, mp.ProcessExitedException) else 2)
