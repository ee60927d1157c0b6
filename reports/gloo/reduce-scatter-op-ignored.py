# Written by `collcheck repro`.
#
# WRONG  groups/contiguous/functional_reduce_scatter_single_coalesced/ranks=3
# Backend: gloo on cpu, torch 2.6.0
# Rule reduction.exact: A reduction whose result is exact in every order gives exactly that result.
# Cause: identical to SUM in place of MIN
# Seen:
#   2 of 2 elements of `result0` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]       [1]
#   inputs     1, 11     2, 12
#   expected   1         2
#   actual     12        14
#              ^ wrong   ^ wrong
#
# Run it with python. It needs only torch and the backend.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import faulthandler
import os
import sys
import tempfile
import time

for name, value in {
    "GLOO_SOCKET_IFNAME": "lo",
    "MASTER_ADDR": "127.0.0.1",
    "OMP_NUM_THREADS": "1",
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
}.items():
    os.environ.setdefault(name, value)

import torch
import torch._dynamo  # the first functional collective would import it, which takes seconds
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.multiprocessing as mp

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        input0 = torch.tensor([1, 2, 2, 3], dtype=torch.int32).to(device)
        input1 = torch.tensor([3, 4, 5, 4, 5, 6], dtype=torch.int32).to(device)
        input2 = torch.tensor([5, 6, 7, 1, 6, 7, 1, 2], dtype=torch.int32).to(device)
    if rank == 1:
        input0 = torch.tensor([11, 12, 12, 13], dtype=torch.int32).to(device)
        input1 = torch.tensor([13, 14, 15, 14, 15, 16], dtype=torch.int32).to(device)
        input2 = torch.tensor([15, 16, 17, 11, 16, 17, 11, 12],
            dtype=torch.int32).to(device)
    try:
        result0, result1, result2 = either(funcol, "reduce_scatter_single_coalesced",
            "reduce_scatter_tensor_coalesced")([input0, input1, input2], "min", [0, 0,
            0], dist.group.WORLD)
        result0 = result0.clone()  # any use waits for it
        result1 = result1.clone()  # any use waits for it
        result2 = result2.clone()  # any use waits for it
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("input0", input0, torch.tensor([1, 2, 2, 3], dtype=torch.int32))
        expect("input1", input1, torch.tensor([3, 4, 5, 4, 5, 6], dtype=torch.int32))
        expect("input2", input2, torch.tensor([5, 6, 7, 1, 6, 7, 1, 2],
            dtype=torch.int32))
        expect("result0", result0, torch.tensor([1, 2], dtype=torch.int32))
        expect("result1", result1, torch.tensor([3, 4, 5], dtype=torch.int32))
        expect("result2", result2, torch.tensor([5, 6, 7, 1], dtype=torch.int32))
    if rank == 1:
        expect("input0", input0, torch.tensor([11, 12, 12, 13], dtype=torch.int32))
        expect("input1", input1, torch.tensor([13, 14, 15, 14, 15, 16],
            dtype=torch.int32))
        expect("input2", input2, torch.tensor([15, 16, 17, 11, 16, 17, 11, 12],
            dtype=torch.int32))
        expect("result0", result0, torch.tensor([2, 3], dtype=torch.int32))
        expect("result1", result1, torch.tensor([4, 5, 6], dtype=torch.int32))
        expect("result2", result2, torch.tensor([6, 7, 1, 2], dtype=torch.int32))


def either(module, name, older_name):
    return getattr(module, name, None) or getattr(module, older_name)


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
    faulthandler.dump_traceback_later(60, exit=True)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    device = torch.device("cpu")
    store = dist.FileStore(os.path.join(folder, "store"), RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    faulthandler.dump_traceback_later(DEADLINE, exit=True)
    check(rank, device, store)
    # Give the peers a moment, lest they take this rank's leaving for an error.
    store.add("done", 1)
    for _ in range(100):
        time.sleep(0.01 * (store.add("done", 0) < RANKS))
    faulthandler.dump_traceback_later(60, exit=True)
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
