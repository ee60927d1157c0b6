"""Device leases, between real processes. The stand-in refuses a device or a port that is in use."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from npu_host import needs_stand_in, npu_host, worlds_on

from collcheck.engine import target_selection as choice
from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.ranks.leases import Leases
from collcheck.results.settings import Settings
from collcheck.targets.target import DEVICE_INDICES, Target

HOLDER = """
import os, sys
from collcheck.ranks.leases import Leases
from collcheck.targets.target import Target
from collcheck.worker.device_locks import mark_own_devices

leases = Leases(Target(name="t", backend="t", device="mydev:{local_rank}"), 2)
os.environ |= leases.acquire(1)
mark_own_devices(0, 1)
if sys.argv[1] == "outlive":
    leases.release()
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("COLLCHECK_LEASE_DIR", str(tmp_path / "leases"))


def target(device="mydev:{local_rank}", **keys):
    return Target(name="t", backend="t", device=device, **keys)


@pytest.fixture
def holder(request):
    """Another process on device 0."""
    command = [sys.executable, "-c", HOLDER, request.param]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


@pytest.mark.parametrize("holder", ["hold"], indirect=True)
def test_a_world_queues_until_a_crash_frees_the_device(holder):
    leases = Leases(target(), 2)
    assert leases.acquire(1)[DEVICE_INDICES] == "1"
    leases.release()
    with ThreadPoolExecutor() as pool:
        both = pool.submit(leases.acquire, 2)
        was_waiting = not wait([both], timeout=0.5).done
        holder.kill()
        assert both.result(timeout=30)[DEVICE_INDICES] == "0,1"
    assert was_waiting


@pytest.mark.parametrize("holder", ["outlive"], indirect=True)
def test_a_device_is_not_leased_while_its_last_rank_lives(holder):
    leases = Leases(target(start_timeout=0.2), 2)
    with pytest.raises(TooSmallError, match="mydev 0 is still held by a rank"):
        leases.acquire(2)
    holder.kill()
    holder.wait()
    assert leases.acquire(2)[DEVICE_INDICES] == "0,1"


def test_a_rank_that_outlived_the_kill_keeps_its_device():
    leases = Leases(target(), 3)
    leases.acquire(2)
    leases.release(survivors=[1])
    assert Leases(target(), 3).acquire(2)[DEVICE_INDICES] == "0,2"


def test_a_device_is_known_by_its_entry_in_the_visibility_variable():
    def acquire(visible, size):
        cuda = target("cuda:{local_rank}", env={"CUDA_VISIBLE_DEVICES": visible})
        return Leases(cuda, 3).acquire(size)

    assert acquire("5,6,7", 1)["CUDA_VISIBLE_DEVICES"] == "5"
    variables = acquire("2,5,MIG-GPU-ab/1/0", 2)
    assert variables["CUDA_VISIBLE_DEVICES"] == "2,MIG-GPU-ab/1/0"
    assert variables[DEVICE_INDICES] == "0,1"


def test_ranks_can_share_devices(monkeypatch):
    shared = target(leases="shared")
    monkeypatch.setenv(DEVICE_INDICES, Leases(shared, 2).acquire(3)[DEVICE_INDICES])
    assert [*map(shared.device_of, range(3))] == ["mydev:0", "mydev:1", "mydev:0"]


def test_a_world_can_take_all_devices():
    Leases(target(leases="all"), 3).acquire(1)
    assert Leases(target(), 3).count_busy() == 3


def test_a_folder_that_cannot_hold_locks_is_named(monkeypatch):
    monkeypatch.setenv("COLLCHECK_LEASE_DIR", os.devnull)
    with pytest.raises(UnavailableError, match="cannot lease devices in /dev/null"):
        Leases(target(), 1).acquire(1)


@pytest.mark.parametrize(("devices", "workers"), [(2, 1), (8, 2), (16, 4), (64, 6)])
def test_no_more_workers_than_can_have_devices(monkeypatch, devices, workers):
    monkeypatch.setattr(choice, "parallel_worlds", lambda size, tensor_bytes: 6)
    ranks = {"t": sorted({1, 2, min(devices, 4), devices})}
    settings = Settings(targets=[target(devices=devices)], ranks=ranks)
    assert choice.parallel_workers(settings) == workers


@needs_stand_in
@pytest.mark.slow
def test_workers_and_runs_never_meet_on_a_device(collcheck):
    def run(out, visible, *args):
        env = npu_host(collcheck.folder, ASCEND_RT_VISIBLE_DEVICES=visible)
        return collcheck.run("--target=hccl", "--select=world/*", *args, env=env, out=out)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, "first", "4,5,6", "--ranks=1,2", "-n", "2")
        second = pool.submit(run, "second", "5,6", "--ranks=2,3")
    first, second = first.result(), second.result()

    assert (first.status, second.status) == (0, 0), first.output + second.output
    assert {result["outcome"] for result in first.results.values()} == {"pass"}
    too_large = second.results["world/identity/ranks=3"]
    assert too_large["outcome"] == "not_run"
    assert too_large["message"] == "too few devices: needs 3 npu devices, and sees 2"
    worlds = worlds_on(collcheck.folder)
    assert {device for world in worlds for device in world["devices"]} == {"4", "5", "6"}
    ports = {world["devices"][0]: world["ports"] for world in worlds}
    assert len(set(ports.values())) == len(ports) > 1
