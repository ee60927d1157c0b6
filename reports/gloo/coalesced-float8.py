# Written by `collcheck repro`.
#
# ERROR  movement/all_gather_coalesced/float8_e4m3fn/ranks=3
# Backend: gloo on cpu, torch 2.1.2.post4
# Rule call.no_fault: No call ends in a programming error, a failed assertion, a timeout, a lost
# connection or a device fault, and no small call runs out of memory.
# Seen:
#   RuntimeError: Unsupported TypeMeta in ATen: nullptr (uninitialized) (please report this error)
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
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        input0 = torch.tensor([-3.75, 60.0], dtype=torch.float8_e4m3fn).to(device)
        input1 = torch.tensor([120.0, -3.5, 240.0],
            dtype=torch.float8_e4m3fn).to(device)
        input2 = torch.tensor([0.07031, 0.05078, 2.5, -40.0],
            dtype=torch.float8_e4m3fn).to(device)
    if rank == 1:
        input0 = torch.tensor([-176.0, -32.0], dtype=torch.float8_e4m3fn).to(device)
        input1 = torch.tensor([3.25, 26.0, 0.125], dtype=torch.float8_e4m3fn).to(device)
        input2 = torch.tensor([-0.08594, 3.75, 15.0, -24.0],
            dtype=torch.float8_e4m3fn).to(device)
    output0_0 = torch.tensor([0.2188, -0.01172], dtype=torch.float8_e4m3fn).to(device)
    output0_1 = torch.tensor([-0.02734, 0.2344, -0.05469],
        dtype=torch.float8_e4m3fn).to(device)
    output0_2 = torch.tensor([-1.0, -0.75, -0.1719, 0.005859],
        dtype=torch.float8_e4m3fn).to(device)
    output1_0 = torch.tensor([0.03906, 0.001953], dtype=torch.float8_e4m3fn).to(device)
    output1_1 = torch.tensor([-0.1875, -1.5, -0.001953],
        dtype=torch.float8_e4m3fn).to(device)
    output1_2 = torch.tensor([1.25, -0.2188, -0.875, 1.625],
        dtype=torch.float8_e4m3fn).to(device)
    try:
        dist.all_gather_coalesced([[output0_0, output0_1, output0_2], [output1_0,
            output1_1, output1_2]], [input0, input1, input2])
    except Exception as error:
        sys.exit(f"rank {rank}: the call raised {error!r}")


def run(rank, folder):
    faulthandler.enable()
    faulthandler.dump_traceback_later(60, exit=True)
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
