# Written by `collcheck repro`.
#
# WRONG  pairs/scatter/ranks=4
# Backend: gloo on cpu, torch 2.13.0+cpu
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Seen:
#   2 of 6 elements of `output` differ on rank 0; the first is [1, 1]. Wrong on rank 1 too
#              [1, 0]   [1, 1]
#   expected   4        5
#   actual     4        0.28809
#                       ^ wrong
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
        input0_view = ((3, 2), (1, 3), 0)
        input0_base = placed(torch.tensor([[1.0, 2.0], [4.0, 5.0], [7.0, 1.0]],
            dtype=torch.float16), input0_view, tiled(torch.tensor([0.0],
            dtype=torch.float16), 6)).to(device)
        input0 = input0_base.as_strided(*input0_view)
        input1_view = ((3, 2), (1, 3), 0)
        input1_base = placed(torch.tensor([[2.0, 3.0], [5.0, 6.0], [1.0, 2.0]],
            dtype=torch.float16), input1_view, tiled(torch.tensor([0.0],
            dtype=torch.float16), 6)).to(device)
        input1 = input1_base.as_strided(*input1_view)
    output_view = ((3, 2), (1, 3), 0)
    output_base = placed(torch.tensor([[99.0, 99.0], [99.0, 99.0], [99.0, 99.0]],
        dtype=torch.float16), output_view, tiled(torch.tensor([0.0],
        dtype=torch.float16), 6)).to(device)
    output = output_base.as_strided(*output_view)
    if rank == 0:
        input0_left = input0[0:1]
        input0_middle = input0[1:2]
        input0_right = input0[2:3]
        input1_left = input1[0:1]
        input1_middle = input1[1:2]
        input1_right = input1[2:3]
    output_left = output[0:1]
    output_middle = output[1:2]
    output_right = output[2:3]
    try:
        if rank == 0:
            dist.scatter(output_middle, [input0_middle, input1_middle], src=0)
            dist.scatter(output_left, [input0_left, input1_left], src=0)
            dist.scatter(output_right, [input0_right, input1_right], src=0)
        if rank == 1:
            dist.scatter(output_middle, None, src=0)
            dist.scatter(output_left, None, src=0)
            dist.scatter(output_right, None, src=0)
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("input0", input0, torch.tensor([[1.0, 2.0], [4.0, 5.0], [7.0, 1.0]],
            dtype=torch.float16))
        expect("input1", input1, torch.tensor([[2.0, 3.0], [5.0, 6.0], [1.0, 2.0]],
            dtype=torch.float16))
        expect("output", output, torch.tensor([[1.0, 2.0], [4.0, 5.0], [7.0, 1.0]],
            dtype=torch.float16))
    if rank == 1:
        expect("output", output, torch.tensor([[2.0, 3.0], [5.0, 6.0], [1.0, 2.0]],
            dtype=torch.float16))


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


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
