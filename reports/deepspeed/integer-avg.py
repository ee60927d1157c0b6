# Written by `collcheck repro`.
#
# ERROR  reductions/all_reduce/bool/AVG/ranks=2
# Communicator: collcheck.worker.communicators.deepspeed:DeepSpeed on CPU at kernel level 1, torch 2.13.0+cpu
# Rule refusal.clean: A rank that refuses a call leaves its tensors unchanged.
# Seen:
#   the call raised on rank 1 and left `tensor` changed: RuntimeError: result type Float can't be
#   cast to the desired output type Bool
#            `tensor`[0]
#   before   False
#   after    True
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
    "DS_ACCELERATOR": "cpu",
}.items():
    os.environ.setdefault(name, value)

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        tensor = torch.tensor([True, False], dtype=torch.bool).to(device)
    if rank == 1:
        tensor = torch.tensor([False, False], dtype=torch.bool).to(device)
    try:
        tensor = result_of(comm.all_reduce(tensor, "AVG"), tensor, tensor.shape)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        if rank == 0:
            expect("tensor", tensor, torch.tensor([True, False], dtype=torch.bool))
        if rank == 1:
            expect("tensor", tensor, torch.tensor([False, False], dtype=torch.bool))
        return
    expect("tensor", tensor, torch.tensor([True, False], dtype=torch.bool))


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
    faulthandler.dump_traceback_later(300, exit=True)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    import deepspeed
    device = torch.device("cpu")
    store = dist.FileStore(os.path.join(folder, "store"), RANKS)
    os.environ.update(LOCAL_WORLD_SIZE=str(RANKS), MASTER_PORT=str(ports.pop()))
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    context = types.SimpleNamespace(rank=rank, size=RANKS, device=device, ports=ports)
    context.folder, context.group = pathlib.Path(folder, "shared"), dist.group.WORLD
    context.folder.mkdir(exist_ok=True)
    comm = pkgutil.resolve_name("collcheck.worker.communicators.deepspeed:DeepSpeed")(context)
    faulthandler.dump_traceback_later(DEADLINE, exit=True)
    check(rank, device, store)
    # Give the peers a moment, so that they do not take this rank's leaving for an error.
    store.add("done", 1)
    for _ in range(100):
        time.sleep(0.01 * (store.add("done", 0) < RANKS))
    faulthandler.dump_traceback_later(300, exit=True)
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
    import collcheck.worker.communicators.deepspeed
    with tempfile.TemporaryDirectory() as folder:
        try:
            mp.start_processes(run, (folder, free_ports(RANKS + 1)), RANKS, start_method="fork")
        except mp.ProcessExitedException as error:
            sys.exit(f"FAILED: {error}")
        except mp.ProcessRaisedException as error:
            print(error, file=sys.stderr)
            sys.exit(2)
    print("passed")
