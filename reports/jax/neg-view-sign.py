# Written by `collcheck repro`. Exits with 1 if the defect is there, 0 if not, 2 if it cannot run.
# WRONG  layouts/all_reduce/neg/all/float32/ranks=3  (collcheck.worker.communicators.jax:Jax on cpu,
# torch 2.13.0+cpu)  Rule: reduction.exact
import faulthandler, os, pathlib, pkgutil, socket, sys, tempfile, time, types
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")
os.environ.setdefault("no_grpc_proxy", "127.0.0.1")
import torch
from torch import distributed as dist, multiprocessing as mp

def run(rank, folder, shared, ports):
    faulthandler.dump_traceback_later(120, exit=True)  # a rank that hangs prints its stack
    import jax
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    context = types.SimpleNamespace(rank=rank, size=2, ports=ports, folder=pathlib.Path(shared))
    context.device, context.group = torch.device("cpu"), dist.group.WORLD
    comm = pkgutil.resolve_name("collcheck.worker.communicators.jax:Jax")(context)
    tensor = torch.tensor([[1, 2], [11, 12]][rank], dtype=torch.float32)
    tensor = torch._neg_view(tensor.new_zeros(2).as_strided((2,), (1,), 0)).copy_(tensor)
    try:
        tensor = comm.all_reduce(tensor, "SUM")
    except Exception as error:
        return print(f"rank {rank} raised, which is not this defect: {error!r}")
    expected = [12, 14]
    if (actual := tensor.tolist()) != expected:
        sys.exit(f"FAILED on rank {rank}: tensor is {actual}, expected {expected}")
    time.sleep(1)  # the other ranks may still be using this one
    getattr(comm, "close", lambda: None)()

if __name__ == "__main__":
    import collcheck.worker.communicators.jax
    ports = [socket.create_server(("127.0.0.1", 0)).getsockname()[1] for _ in range(2)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as shared:
        try:
            mp.start_processes(run, (folder, shared, ports), 2, start_method="fork")
        except Exception as error:
            print(error, file=sys.stderr)
            sys.exit(1 if isinstance(error, mp.ProcessExitedException) else 2)
