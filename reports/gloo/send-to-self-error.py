# Written by `collcheck repro`.
#
# ERROR  forms/batch_isend_irecv/own/float32/ranks=2
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule call.no_fault: No call ends in a programming error, a failed assertion, a timeout, a lost
# connection or a device fault, and no small call runs out of memory.
# Seen:
#   RuntimeError: [enforce fail at /__w/pytorch/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:801] state_ >= CONNECTED. 1 vs 4. Pair is not connected ([127.0.0.1]:9626$0 <--> [none])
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
        outgoing0 = torch.tensor([1.0], dtype=torch.float32).to(device)
        incoming0 = torch.tensor([99.0], dtype=torch.float32).to(device)
        outgoing1 = torch.tensor([2.0], dtype=torch.float32).to(device)
        incoming1 = torch.tensor([99.0], dtype=torch.float32).to(device)
    if rank == 1:
        outgoing2 = torch.tensor([11.0], dtype=torch.float32).to(device)
        incoming2 = torch.tensor([99.0], dtype=torch.float32).to(device)
        outgoing3 = torch.tensor([12.0], dtype=torch.float32).to(device)
        incoming3 = torch.tensor([99.0], dtype=torch.float32).to(device)
    try:
        if rank == 0:
            handles = dist.batch_isend_irecv([dist.P2POp(dist.isend, outgoing0, peer=0),
                dist.P2POp(dist.irecv, incoming0, peer=0), dist.P2POp(dist.isend,
                outgoing1, peer=0), dist.P2POp(dist.irecv, incoming1, peer=0)])
        if rank == 1:
            handles = dist.batch_isend_irecv([dist.P2POp(dist.isend, outgoing2, peer=1),
                dist.P2POp(dist.irecv, incoming2, peer=1), dist.P2POp(dist.isend,
                outgoing3, peer=1), dist.P2POp(dist.irecv, incoming3, peer=1)])
        for handle in handles:
            handle.wait()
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
