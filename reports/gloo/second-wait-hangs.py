# Written by `collcheck repro`.
#
# HANG  handles/wait_twice/isend/float32/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule call.returns: Every call returns or raises within its deadline.
# Seen:
#   ranks 0, 1, 2 did not return within 0.5 s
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
        outgoing0 = torch.tensor([2.0, 3.0], dtype=torch.float32).to(device)
    if rank == 1:
        incoming0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        if rank == 0:
            handles = [dist.isend(outgoing0, dst=1)]
        if rank == 1:
            handles = [dist.irecv(incoming0, src=0)]
        complaint = wait_twice(handles)
        require(not complaint, complaint)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return


def wait_twice(handles):
    wait(handles)
    return wait_again(handles)


def wait(handles):
    for handle in handles:
        value_of(handle)


def wait_again(handles):
    try:
        wait(handles)
    except Exception as error:
        return f'the first wait() returned, and the second raised {error!r:.200}'
    return None


def value_of(handle):
    return handle.wait()


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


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
