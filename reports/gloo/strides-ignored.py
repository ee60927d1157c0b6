# Written by `collcheck repro`.
#
# WRONG  layouts/all_reduce/expanded/all/float32/ranks=3
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule tensor.neighbours: No byte outside a tensor changes, the gaps between its strides included.
# Cause: identical to ignoring the strides of `tensor`, as if it were contiguous
# Seen:
#   on rank 0, 1 element outside `tensor` (shape (1, 2), strides (1, 0)) changed
#     1 past its end, up to 1 away
#   the first was -1.0316635e-25, and is now 0.0
#   stray writes on rank 1 too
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
    tensor_view = ((1, 2), (1, 0), 64)
    if rank == 0:
        tensor_base = placed(torch.tensor([[1.0, 1.0]], dtype=torch.float32),
            tensor_view, tiled(torch.tensor([100.0, 90.0], dtype=torch.float32),
            130)).to(device)
    if rank == 1:
        tensor_base = placed(torch.tensor([[11.0, 11.0]], dtype=torch.float32),
            tensor_view, tiled(torch.tensor([101.0, 89.0], dtype=torch.float32),
            130)).to(device)
    tensor = tensor_base.as_strided(*tensor_view)
    tensor_around = outside(tensor_base, tensor_view)
    try:
        dist.all_reduce(tensor, op=dist.ReduceOp.PRODUCT)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        expect("tensor_base", outside(tensor_base, tensor_view), tensor_around)
        return
    expect("tensor_base", outside(tensor_base, tensor_view), tensor_around)
    expect("tensor", tensor, torch.tensor([[11.0, 11.0]], dtype=torch.float32))


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


def outside(base, view):
    """A copy of the buffer with the view's own elements zeroed."""
    copy = base.cpu().clone()
    copy.as_strided(*view).zero_()
    return copy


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
