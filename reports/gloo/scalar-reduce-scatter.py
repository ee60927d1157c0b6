# Written by `collcheck repro`.
#
# CRASH  sizes/scalar/reduce_scatter_single/float32/SUM/ranks=1
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule call.survives: No call ends a rank's process.
# Seen:
#   rank 0 was killed by SIGSEGV
#     Fatal Python error: Segmentation fault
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

RANKS = 1
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    input = torch.tensor([1.0], dtype=torch.float32).to(device)
    output = torch.tensor(99.0, dtype=torch.float32).to(device)
    try:
        either(dist, "reduce_scatter_single", "reduce_scatter_tensor")(output, input,
            op=dist.ReduceOp.SUM)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return


def either(module, name, older_name):
    return getattr(module, name, None) or getattr(module, older_name)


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
