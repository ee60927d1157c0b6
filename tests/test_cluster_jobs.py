"""Jobs on loopback: real torchrun, and the variables that srun sets."""

import os
import socket
import subprocess
import sys

import psutil
import pytest
from jobs import TARGET, job_in, torchrun, wait_until

from collcheck.common.text import UsageError
from collcheck.ranks.cluster.job import find_job, first_host

ONE_CELL = ("--tier", "smoke", "--select", "world/identity/*")
TORCHRUN = {
    "TORCHELASTIC_RUN_ID": "none",
    "RANK": "5",
    "WORLD_SIZE": "8",
    "GROUP_RANK": "1",
    "LOCAL_RANK": "1",
    "LOCAL_WORLD_SIZE": "4",
    "MASTER_ADDR": "head",
    "MASTER_PORT": "29500",
}
BATCH_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"}


@pytest.fixture
def job(tmp_path):
    with job_in(tmp_path) as job:
        yield job


def test_plain_torchrun_makes_its_own_secret(job):
    command = [*torchrun("--nproc-per-node", 2, "--master-addr", "127.0.0.1"), "run", *ONE_CELL]
    env = {"COLLCHECK_SECRET": None, "PET_MASTER_PORT": str(job.port), "COLLCHECK_PORT": None}
    job.start("host", [*command, "--out", "out"], env)
    end = job.finished("host")
    assert end.status == 0, end.output
    assert end.results["world/identity/ranks=2"]["outcome"] == "pass"
    assert (job.folder / "host/collcheck/secret").stat().st_mode & 0o777 == 0o600


def test_srun_with_worlds_smaller_and_larger_than_the_job(job):
    target = job.folder / "troubled.toml"
    target.write_text(TARGET)
    options = [*ONE_CELL, "--target", str(target), "--ranks", "2,3,4"]
    job.start_task(0, 3, *options)

    def lets_a_stranger_talk():
        with socket.socket() as stranger:
            return not stranger.connect_ex(("127.0.0.1", job.port)) and stranger.send(bytes(999))

    wait_until(lets_a_stranger_talk)
    for rank in (1, 2):
        job.start_task(rank, 3, *options)
    ends = [job.finished(f"task{rank}") for rank in range(3)]
    assert [end.status for end in ends] == [0, 0, 0], ends[0].output
    results = list(ends[0].results.values())
    assert [result["outcome"] for result in results] == ["pass", "pass", "not_run"]
    assert "the job has 3" in results[2]["message"]
    ranks = ends[0].report["environment"]["troubled"]["ranks"]
    assert [rank["device"] for rank in ranks] == ["cpu:0", "cpu:0", "cpu:1"]


def test_the_loss_of_rank_0_ends_the_others_and_leaves_no_process(job):
    target = job.folder / "troubled.toml"
    target.write_text(TARGET)
    for rank in range(2):
        job.start_task(rank, 2, "--target", str(target), "--select=*/all_reduce/float16/SUM/*")
    wait_until((job.folder / "stalled").exists)
    family = [p for task in job.processes.values() for p in psutil.Process(task.pid).children(True)]
    job.processes["task0"].kill()
    end = job.finished("task1", timeout=60)
    assert end.status == 2
    assert "lost rank 0 at 127.0.0.1" in end.output
    assert len(family) >= 4
    assert not psutil.wait_procs(family, timeout=30)[1]


def test_mismatched_versions_are_reported_everywhere_at_the_start(job):
    """The other torch is a stand-in: only its metadata exists."""
    record = job.folder / "site/torch-2.0.1.dist-info/METADATA"
    record.parent.mkdir(parents=True)
    record.write_text("Name: torch\nVersion: 2.0.1\n")
    path = os.pathsep.join([str(job.folder / "site"), *sys.path])
    job.start_task(0, 2)
    job.start_task(1, 2, env={"PYTHONPATH": path})
    for end in map(job.finished, ("task0", "task1")):
        assert (end.status, len(end.output.splitlines())) == (2, 1)
        assert "torch is " in end.output
        assert f"but 2.0.1 on {socket.gethostname()}" in end.output
        assert not end.folder.exists()


def test_hosts_without_a_common_secret_say_what_to_set(job):
    for rank in range(2):
        job.start_task(rank, 2, env={"COLLCHECK_SECRET": None})
    refused = job.finished("task1")
    assert (refused.status, len(refused.output.splitlines())) == (2, 1)
    assert "set COLLCHECK_SECRET" in refused.output
    wait_until(lambda: "set COLLCHECK_SECRET" in job.output("task0"))


@pytest.mark.parametrize(
    ("rank", "args", "env", "words"),
    [
        (0, [], {"COLLCHECK_JOIN_TIMEOUT": "1"}, "of the job did not reach port"),
        (1, [], {"COLLCHECK_JOIN_TIMEOUT": "1"}, "could not join rank 0 at 127.0.0.1"),
        (1, [], {"COLLCHECK_SECRET": "short"}, "fewer than 16 characters"),
        (0, ["-n", "2"], {}, "one world runs at a time"),
    ],
)
def test_a_job_that_cannot_begin_ends_with_one_line(job, rank, args, env, words):
    job.start_task(rank, 2, *args, env=env)
    end = job.finished(f"task{rank}")
    assert (end.status, len(end.output.splitlines())) == (2, 1)
    assert words in end.output


def test_torchrun_is_read_in_preference_to_the_srun_that_started_it():
    job = find_job(TORCHRUN | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"})
    assert (job.rank, job.size, job.node, job.local_rank) == (5, 8, 1, 1)
    assert (job.address, job.port) == ("head", 22500)


@pytest.mark.parametrize(
    "env",
    [
        {"RANK": "0", "WORLD_SIZE": "2"},
        BATCH_SCRIPT,
        BATCH_SCRIPT | {"SLURM_STEP_NUM_TASKS": "1"},
    ],
)
def test_a_process_on_its_own_is_in_no_job(env):
    assert find_job(env) is None


@pytest.mark.parametrize(
    ("start", "is_a_job"),
    [
        ("pass", True),  # a task of `srun`, started from the interactive shell
        ("take_a_terminal()", False),  # a command in that shell
        ("take_a_terminal(); os.environ['SLURM_TASK_PID'] = str(os.getpid())", True),
    ],
)
def test_only_the_shell_of_srun_pty_is_on_its_own(start, is_a_job):
    step = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "4000", "SLURM_STEP_NODELIST": "n1"}
    step |= dict.fromkeys(["SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID"], "0")
    step |= {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "1"}
    code = f"""
import fcntl, os, termios
from collcheck.ranks.cluster.job import find_job
def take_a_terminal():
    fcntl.ioctl(os.openpty()[1], termios.TIOCSCTTY, 0)
{start}
print(find_job(os.environ) is not None)
"""
    command = [sys.executable, "-c", code]
    found = subprocess.check_output(command, env=os.environ | step, start_new_session=True)
    assert found.decode().strip() == str(is_a_job)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RANK", "8"),
        ("WORLD_SIZE", "many"),
        ("MASTER_ADDR", ""),
        ("COLLCHECK_PORT", "70000"),
        ("COLLCHECK_HOST_TIMEOUT", "nan"),
    ],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        find_job(TORCHRUN | {name: value})


@pytest.mark.parametrize(
    ("nodes", "first"),
    [("a,b", "a"), ("gpu-[007-009,012],b", "gpu-007"), ("r[1,3]n[4-5].ib", "r1n4.ib")],
)
def test_the_first_host_of_a_slurm_list(nodes, first):
    assert first_host(nodes) == first
