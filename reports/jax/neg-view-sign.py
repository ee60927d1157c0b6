# Written by `collcheck repro`.
#
# WRONG  layouts/all_reduce/neg/all/float32/ranks=3
# Communicator: collcheck.worker.communicators.jax:Jax on cpu, torch 2.13.0+cpu
# Rule reduction.exact: A reduction whose result is exact in every order gives exactly that result.
# Seen:
#   2 of 2 elements of `tensor` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]         [1]
#   inputs     1.0, 11.0   2.0, 12.0
#   expected   12.0        14.0
#   actual     -12.0       -14.0
#              ^ wrong     ^ wrong
#
# Run it with python. It needs only torch and the communicator's class.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import faulthandler
import os
import pathlib
import pkgutil
import socket
import sys
import tempfile
import time
import types

for name, value in {
    "GLOO_SOCKET_IFNAME": "lo",
    "MASTER_ADDR": "127.0.0.1",
    "OMP_NUM_THREADS": "1",
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "1",
    "JAX_ENABLE_X64": "1",
    "TPU_SKIP_MDS_QUERY": "1",
    "no_grpc_proxy": "127.0.0.1",
}.items():
    os.environ.setdefault(name, value)

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    tensor_view = ((2,), (1,), 0)
    if rank == 0:
        tensor_base = placed(torch._neg_view(torch.tensor([1.0, 2.0],
            dtype=torch.float32)), tensor_view, tiled(torch.tensor([0.0],
            dtype=torch.float32), 2)).to(device)
    if rank == 1:
        tensor_base = placed(torch._neg_view(torch.tensor([11.0, 12.0],
            dtype=torch.float32)), tensor_view, tiled(torch.tensor([0.0],
            dtype=torch.float32), 2)).to(device)
    tensor = torch._neg_view(tensor_base.as_strided(*tensor_view))
    try:
        tensor = result_of(comm.all_reduce(tensor, "SUM"), tensor, tensor.shape)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    expect("tensor", tensor, torch.tensor([12.0, 14.0], dtype=torch.float32))


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


def result_of(returned, given, shape):
    require(torch.is_tensor(returned), f"the call returned {returned!r:.80}, and not its result")
    found = returned.shape, returned.dtype, returned.device
    wanted = torch.Size(shape), given.dtype, given.device
    require(found == wanted, f"the result is {found}, not {wanted}")
    return returned


def flat(tensor):
    values = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    if values.dtype == torch.bool:
        values = values.view(torch.uint8)  # a copy would turn the invalid byte 2 into 1
    return values.reshape(-1).clone(memory_format=torch.contiguous_format)


def expect(name, tensor, wanted):
    """The same bits."""
    found = tensor.dtype, tensor.shape
    require(found == (wanted.dtype, wanted.shape), f"{name} is {found}")
    actual, wanted = flat(tensor), flat(wanted)
    for byte in (actual.view(torch.uint8) != wanted.view(torch.uint8)).nonzero()[:1]:
        at = int(byte) // actual.element_size()
        shown = [each[at : at + 4].tolist() for each in (actual, wanted)]
        require(False, f"from element {at}, {name} holds {shown[0]}, not {shown[1]}")


def run(rank, folder, ports):
    global comm
    faulthandler.enable()
    faulthandler.dump_traceback_later(120, exit=True)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    import jax
    device = torch.device("cpu")
    store = dist.FileStore(os.path.join(folder, "store"), RANKS)
    os.environ.update(LOCAL_WORLD_SIZE=str(RANKS), MASTER_PORT=str(ports.pop()))
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    context = types.SimpleNamespace(rank=rank, size=RANKS, device=device, ports=ports)
    context.folder, context.group = pathlib.Path(folder, "shared"), dist.group.WORLD
    context.folder.mkdir(exist_ok=True)
    comm = pkgutil.resolve_name("collcheck.worker.communicators.jax:Jax")(context)
    faulthandler.dump_traceback_later(DEADLINE, exit=True)
    check(rank, device, store)
    # Give the peers a moment, so that they do not take this rank's leaving for an error.
    store.add("done", 1)
    for _ in range(100):
        time.sleep(0.01 * (store.add("done", 0) < RANKS))
    faulthandler.dump_traceback_later(120, exit=True)
    if getattr(comm, "close", None):
        comm.close()
    if dist.is_initialized():
        dist.destroy_process_group()


def free_ports(count):
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in held]
    for each in held:
        each.close()
    return ports


if __name__ == "__main__":
    import collcheck.worker.communicators.jax
    with tempfile.TemporaryDirectory() as folder:
        try:
            mp.start_processes(run, (folder, free_ports(RANKS + 1)), RANKS, start_method="fork")
        except mp.ProcessExitedException as error:
            sys.exit(f"FAILED: {error}")
        except mp.ProcessRaisedException as error:
            print(error, file=sys.stderr)
            sys.exit(2)
    print("passed")
