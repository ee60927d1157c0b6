# Written by `collcheck repro`.
#
# ERROR  forms/batch_isend_irecv/own/float32/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule call.no_fault: No call ends in a programming error, a failed assertion, a timeout, a lost
# connection or a device fault, and no small call runs out of memory.
# Seen:
#   RuntimeError: [enforce fail at /__w/pytorch/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:801] state_ >= CONNECTED. 1 vs 4. Pair is not connected ([127.0.0.1]:38807$0 <--> [none])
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
    if rank == 0:
        expect("outgoing0", outgoing0, torch.tensor([1.0], dtype=torch.float32))
        expect("incoming0", incoming0, torch.tensor([1.0], dtype=torch.float32))
        expect("outgoing1", outgoing1, torch.tensor([2.0], dtype=torch.float32))
        expect("incoming1", incoming1, torch.tensor([2.0], dtype=torch.float32))
    if rank == 1:
        expect("outgoing2", outgoing2, torch.tensor([11.0], dtype=torch.float32))
        expect("incoming2", incoming2, torch.tensor([11.0], dtype=torch.float32))
        expect("outgoing3", outgoing3, torch.tensor([12.0], dtype=torch.float32))
        expect("incoming3", incoming3, torch.tensor([12.0], dtype=torch.float32))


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
