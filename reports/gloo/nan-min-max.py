# Written by `collcheck repro`.
#
# WRONG  special/nan/all_reduce/float32/MIN/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule reduction.special: Infinities, NaN, zeros and extremes follow IEEE 754. MIN and MAX may
# propagate or ignore a NaN, subnormals may flush to zero, and an infinity or NaN in one part of a
# complex number may make the other part NaN, or both.
# Seen:
#   1 of 2 elements of `tensor` differ on rank 0; the first is [0]. Wrong on ranks 1, 2 too
#              [0]                                   [1]
#   inputs     -4.3661617e+12, nan, -1.0756547e+36   nan, -6.586853e-22, nan
#   expected   nan                                   nan
#   actual     -4.3661617e+12                        nan
#              ^ wrong
#
# Run it with python. It needs only torch and the backend.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import faulthandler
import os
import sys
import tempfile
import time
from math import inf, nan

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 3
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        tensor = torch.tensor([225, 36, 126, 212, 0, 0, 192, 255],
            dtype=torch.uint8).view(torch.float32).reshape((2,)).to(device)
    if rank == 1:
        tensor = torch.tensor([0, 0, 192, 255, 78, 19, 71, 156],
            dtype=torch.uint8).view(torch.float32).reshape((2,)).to(device)
    if rank == 2:
        tensor = torch.tensor([-1.0756547e+36, nan], dtype=torch.float32).to(device)
    try:
        dist.all_reduce(tensor, op=dist.ReduceOp.MIN)
    except Exception as error:
        sys.exit(f"rank {rank}: the call raised {error!r}")
    expect_near("tensor", tensor, torch.tensor([nan, nan], dtype=torch.float64),
        torch.tensor([-1.0756546963906997e+36, -6.586852748302006e-22],
        dtype=torch.float64))


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


def flat(tensor):
    values = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    if values.dtype == torch.bool:
        values = values.view(torch.uint8)  # a copy would turn the invalid byte 2 into 1
    return values.reshape(-1).clone(memory_format=torch.contiguous_format)


def expect_near(name, tensor, *legal, within=0.0, plus=0.0):
    """Each element is one of the legal ones, or near enough to the first `plus` a remainder."""
    actual = flat(tensor)
    actual = (torch.view_as_real(actual) if actual.is_complex() else actual).double().reshape(-1)
    right = (actual - legal[0] - plus).abs() <= within
    for choice in legal:
        right |= (actual == choice) | (actual.isnan() & choice.isnan())
    for at in (~right).nonzero()[:1, 0].tolist():
        choices = " or ".join(str(choice[at].item()) for choice in legal)
        require(False, f"element {at} of {name} is {actual[at].item()}, not {choices}")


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
