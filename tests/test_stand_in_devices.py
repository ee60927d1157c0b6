"""The stand-ins for HCCL and NCCL do what they say they model. This is no evidence about either."""

import os
import subprocess
import sys

import pytest
from npu_host import needs_stand_in, npu_host

pytestmark = needs_stand_in

# One interpreter forks the ranks of every scenario, since importing torch takes seconds.
SCENARIOS = """
import os, signal, sys, tempfile, time, traceback
from datetime import timedelta
import torch, torch.distributed as dist, torch.distributed.tensor, torch_npu

def start(rank, size, store):
    os.environ["LOCAL_RANK"] = str(rank)
    torch.npu.set_device(rank)
    dist.init_process_group(
        "hccl", store=dist.FileStore(store, size), rank=rank, world_size=size,
        timeout=timedelta(seconds=20),
    )

def world(size, function, **env):
    store, children = tempfile.mktemp(dir="."), []
    for rank in range(size):
        if child := os.fork():
            children.append(child)
            continue
        try:
            os.environ.update(env)
            start(rank, size, store)
            result = function(rank)
        except Exception:
            result = " ".join(traceback.format_exc().split())
        if rank == 0:
            print(f"{function.__name__}: {result}", flush=True)
        os._exit(0)
    for child in children:
        os.waitpid(child, 0)

def ones(dtype=torch.float32):
    return torch.ones(1, dtype=dtype).to("npu")

def error_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except RuntimeError as error:
        return " ".join(str(error).split())

def streams(rank):
    tensor, side = ones(), torch.npu.Stream()
    work = dist.all_reduce(tensor, async_op=True)
    seen = [work.get_future().done(), tensor.item()]
    with torch.npu.stream(side):
        work.wait()
    seen.append(tensor.item())
    torch.npu.current_stream().wait_stream(side)
    return [*seen, tensor.item()]

def queue(rank):
    dist.all_reduce(ones(torch.int16), dist.ReduceOp.PRODUCT)
    first = error_of(torch.npu.synchronize)
    dist.all_reduce(tensor := ones())
    return "The process exits for this inner error" in first, tensor.item()

def communicators(rank):
    counts = [len(torch.npu.communicators)]
    dist.barrier()
    counts.append(len(torch.npu.communicators))
    (dist.recv if rank else dist.send)(ones(), 1 - rank)
    return [*counts, len(torch.npu.communicators)]

def first_batch(rank):
    group = dist.new_group(timeout=timedelta(seconds=0.2))
    if rank < 2:
        op = dist.P2POp(dist.irecv if rank else dist.isend, ones(), 1 - rank, group)
        return error_of(dist.batch_isend_irecv, [op])

def killed(rank):
    dist.barrier()

def after_a_kill(rank):
    first = error_of(dist.barrier)
    time.sleep(1)
    return "EJ0001" in first, error_of(dist.barrier)

def three_cards(rank):
    return error_of(dist.barrier)

def across_networks(rank):
    return error_of(dist.barrier)

def no_broadcast(rank):
    dist.broadcast(ones(), 0)
    return error_of(torch.npu.synchronize)

def memory_first(rank):
    torch.ones(1 << 20).to("npu")
    return error_of(dist.barrier)

for function in (streams, queue, communicators):
    world(2, function)
world(3, first_batch)
for function in (killed, after_a_kill):
    world(1, function, STAND_IN_RELEASE_SECONDS="1")
world(3, three_cards, STAND_IN_CHIP="Ascend910A")
world(2, across_networks, STAND_IN_CHIP="Ascend910A", ASCEND_RT_VISIBLE_DEVICES="3,4")
for function in (no_broadcast, memory_first):
    world(1, function, STAND_IN_CHIP="Ascend310P3")
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    command, env = [sys.executable, "-c", SCENARIOS], os.environ | npu_host(folder)
    output = subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=120)
    return dict(line.split(": ", 1) for line in output.splitlines())


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("streams", "[True, 1.0, 1.0, 2.0]"),
        ("queue", "(True, 1.0)"),
        ("communicators", "[0, 1, 2]"),
        ("first_batch", "timed out while it waited for a communicator's members"),
        ("after_a_kill", "(True, None)"),
        ("three_cards", "no valid topology"),
        ("across_networks", "no valid topology"),
        ("no_broadcast", "HcclBroadcast"),
        ("memory_first", "device memory was allocated first"),
    ],
)
def test_the_npu_has_this_trait(seen, scenario, expected):
    assert expected in seen[scenario]
