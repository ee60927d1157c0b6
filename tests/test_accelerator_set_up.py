"""What adapters and the launcher tell backends that cannot run here."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from elsewhere import XLA_PYTHON, needs_xla

from collcheck.ranks.launcher import Launcher
from collcheck.spec import patterns
from collcheck.targets.load import load_target
from collcheck.worker.adapters.cuda import SharedGpuAdapter
from collcheck.worker.adapters.xpu import XpuAdapter
from collcheck.worker.protocol import Assignment


def assignment(target, rank, folder):
    return Assignment(load_target(target), rank, 2, 0, 1, "", str(folder / "store"), 60)


@pytest.mark.parametrize(("lifted", "host_ids"), [("0", 2), ("1", 1)])
def test_ranks_on_one_gpu_pass_for_separate_hosts(monkeypatch, tmp_path, lifted, host_ids):
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    monkeypatch.setenv("NCCL_MULTI_RANK_GPU_ENABLE", lifted)
    monkeypatch.setenv("NCCL_HOSTID", "host")
    seen = set()
    for rank in range(2):
        SharedGpuAdapter(assignment("nccl-shared", rank, tmp_path))
        seen.add(os.environ["NCCL_HOSTID"])
    assert len(seen) == host_ids


@pytest.mark.skipif(torch.__version__ < "2.8", reason="device_id takes only CUDA devices")
def test_xccl_is_told_its_device_and_the_world_is_not_left_bound(monkeypatch, tmp_path):
    world, told = SimpleNamespace(bound_device_id="xpu:0"), []
    monkeypatch.setattr(torch.xpu, "set_device", lambda index: None)
    monkeypatch.setattr(dist, "group", SimpleNamespace(WORLD=world))
    monkeypatch.setattr(dist, "get_backend", lambda: "xccl")
    for name in ("init_process_group", "new_group"):
        monkeypatch.setattr(dist, name, lambda *args, **options: told.append(options["device_id"]))
    adapter = XpuAdapter(assignment("xccl", 1, tmp_path))
    adapter.join()
    adapter.new_group([0, 1])
    assert told == [torch.device("xpu:0")] * 2
    assert world.bound_device_id is None


@pytest.mark.parametrize("chosen", ["", "ib0"])
def test_nccl_uses_loopback_unless_the_user_has_chosen(monkeypatch, tmp_path, chosen):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", chosen)
    environment = os.environ | Launcher(load_target("nccl"), tmp_path, 60)._environment
    assert environment["NCCL_SOCKET_IFNAME"].startswith(chosen or "lo")


# torch_xla's own launcher starts a thread for each of XLA:CPU's devices, as on TPU v2 and v3.
TWO_DEVICES_IN_A_PROCESS = """
import os, threading, torch.distributed as dist, torch_xla, torch_xla.distributed.xla_backend
from collcheck.worker.adapters.xla import _serve_if_wanted

store, both = dist.HashStore(), threading.Barrier(2, timeout=30)

def serve(rank):
    dist.init_process_group("xla", store=store, rank=rank, world_size=2)
    both.wait()
    os.write(1, str(dist.get_rank()).encode())

torch_xla.launch(_serve_if_wanted, (2, serve), "fork")
"""


@needs_xla
def test_xla_ranks_that_share_a_process_have_a_world_each():
    env = os.environ | {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1", "CPU_NUM_DEVICES": "2"}
    command = [XLA_PYTHON, "-c", TWO_DEVICES_IN_A_PROCESS]
    assert sorted(subprocess.check_output(command, env=env, text=True, timeout=120)) == ["0", "1"]


@pytest.mark.parametrize("target", ["nccl", "hccl", "xccl"])
@pytest.mark.parametrize(
    "cell", ["training/ddp/plain", "objects/gather_object/values", "topologies/2"]
)
def test_whole_programs_may_not_be_refused(target, cell):
    globs = [glob for entry in load_target(target).supports for glob in entry.cells]
    assert any(patterns.matches(glob, f"{cell}/ranks=2") for glob in globs)


def test_torchacc_promises_no_subgroups():
    promised = [entry for entry in load_target("torchacc").supports if entry.collectives]
    assert [entry.groups for entry in promised] == [["world"]]
