# Written by `collcheck repro`.
#
# WRONG  coalescing/mixed_dtypes/coalesced/all_gather_single/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Seen:
#   4 of 4 elements of `output` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]                    [1]
#   expected   -5767998206383978699   8737693420405054224
#   actual     -5767998416894296064   8737693561610305536
#              ^ wrong                ^ wrong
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
        input_1 = torch.tensor([1.6192323e-07, 7.7576867e-10],
            dtype=torch.float32).to(device)
        output_1 = torch.tensor([99.0, 99.0, 99.0, 99.0],
            dtype=torch.float32).to(device)
        input_2 = torch.tensor([-5767998206383978699, 8737693420405054224],
            dtype=torch.int64).to(device)
    if rank == 1:
        input_1 = torch.tensor([-2.481877e-17, -0.0050606467],
            dtype=torch.float32).to(device)
        output_1 = torch.tensor([99.0, 99.0, 99.0, 99.0],
            dtype=torch.float32).to(device)
        input_2 = torch.tensor([-927820402460258523, 763447931449719800],
            dtype=torch.int64).to(device)
    output_2 = torch.tensor([99, 99, 99, 99], dtype=torch.int64).to(device)
    def calls():
        either(dist, "all_gather_single", "all_gather_into_tensor")(output_1, input_1)
        either(dist, "all_gather_single", "all_gather_into_tensor")(output_2, input_2)
    try:
        blocking_block(calls, None, device)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("input_1", input_1, torch.tensor([1.6192323e-07, 7.7576867e-10],
            dtype=torch.float32))
        expect("output_1", output_1, torch.tensor([1.6192323e-07, 7.7576867e-10,
            -2.481877e-17, -0.0050606467], dtype=torch.float32))
        expect("input_2", input_2, torch.tensor([-5767998206383978699,
            8737693420405054224], dtype=torch.int64))
    if rank == 1:
        expect("input_1", input_1, torch.tensor([-2.481877e-17, -0.0050606467],
            dtype=torch.float32))
        expect("output_1", output_1, torch.tensor([1.6192323e-07, 7.7576867e-10,
            -2.481877e-17, -0.0050606467], dtype=torch.float32))
        expect("input_2", input_2, torch.tensor([-927820402460258523,
            763447931449719800], dtype=torch.int64))
    expect("output_2", output_2, torch.tensor([-5767998206383978699,
        8737693420405054224, -927820402460258523, 763447931449719800],
        dtype=torch.int64))


def blocking_block(call, group, device):
    in_a_block(call, group)


def in_a_block(call, group, **options):
    """Make the calls under torch's coalescing manager. A rank outside the group has none."""
    c10d = torch.distributed.distributed_c10d
    group = group or c10d._get_default_group()
    if c10d._rank_not_in_group(group):
        return call()
    try:
        with c10d._coalescing_manager(group, **options) as manager:
            call()
    finally:
        c10d._world.pg_coalesce_state.pop(group, None)
    return manager.wait() if options else None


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
