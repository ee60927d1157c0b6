# Written by `collcheck repro`.
#
# WRONG  handles/poll/reduce_scatter/float32/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule handle.completes: `is_completed()` turns True once the work is done.
# Seen:
#   on ranks 0, 1, 2: is_completed() stayed False, although wait() then returned
#
# Run it with python. It needs only torch and the backend.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import faulthandler
import os
import sys
import tempfile
import time

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 2
DEADLINE = 10  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        input0 = torch.tensor([1.0, 2.0], dtype=torch.float32).to(device)
        input1 = torch.tensor([2.0, 3.0], dtype=torch.float32).to(device)
    if rank == 1:
        input0 = torch.tensor([11.0, 12.0], dtype=torch.float32).to(device)
        input1 = torch.tensor([12.0, 13.0], dtype=torch.float32).to(device)
    output = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        handles = [dist.reduce_scatter(output, [input0, input1], op=dist.ReduceOp.MIN,
            async_op=True)]
        complaint = poll(handles, {"input0": input0, "input1": input1, "output": output}, DEADLINE / 2)
        require(not complaint, complaint)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("input0", input0, torch.tensor([1.0, 2.0], dtype=torch.float32))
        expect("input1", input1, torch.tensor([2.0, 3.0], dtype=torch.float32))
        expect("output", output, torch.tensor([1.0, 2.0], dtype=torch.float32))
    if rank == 1:
        expect("input0", input0, torch.tensor([11.0, 12.0], dtype=torch.float32))
        expect("input1", input1, torch.tensor([12.0, 13.0], dtype=torch.float32))
        expect("output", output, torch.tensor([2.0, 3.0], dtype=torch.float32))


def poll(handles, tensors, timeout):
    """A call that failed is completed too, and only wait() says so. What it writes is undone."""
    deadline = time.monotonic() + timeout
    while not all(map(is_completed, handles)):
        if time.monotonic() > deadline:
            wait(handles)
            return NEVER_COMPLETED
        time.sleep(0.0002)
    if not all(map(is_completed, handles)):
        return 'is_completed() was True, and then False again'
    wait([handle for handle in handles if isinstance(handle, torch.Future)])
    results = {name: writable(tensor).clone() for name, tensor in tensors.items()}
    wait(handles)
    for name, result in results.items():
        writable(tensors[name]).copy_(result)
    return None


def wait(handles):
    for handle in handles:
        value_of(handle)


NEVER_COMPLETED = 'is_completed() stayed False'


def is_completed(handle):
    """torch's coalesced calls hand back a future in place of a Work."""
    if isinstance(handle, torch.Future):
        return bool(handle.done())
    return bool(handle.is_completed())


def writable(tensor):
    """torch does not copy into a tensor that requires a gradient, or into an expanded one."""
    view = tensor.detach() if tensor.requires_grad else tensor
    if 0 in view.stride():
        return view[tuple((slice(None if stride else 1) for stride in view.stride()))]
    return view


def value_of(handle):
    return handle.wait()


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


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


def run(rank, folder):
    faulthandler.enable()
    faulthandler.dump_traceback_later(20, exit=True)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    device = torch.device("cpu")
    store = dist.FileStore(os.path.join(folder, "store"), RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    faulthandler.dump_traceback_later(DEADLINE, exit=True)
    check(rank, device, store)
    # Give the peers a moment, so that they do not take this rank's leaving for an error.
    store.add("done", 1)
    for _ in range(100):
        time.sleep(0.01 * (store.add("done", 0) < RANKS))
    faulthandler.dump_traceback_later(20, exit=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            mp.start_processes(run, (folder,), RANKS, start_method="fork")
        except mp.ProcessExitedException as error:
            sys.exit(f"FAILED: {error}")
        except mp.ProcessRaisedException as error:
            print(error, file=sys.stderr)
            sys.exit(2)
    print("passed")
