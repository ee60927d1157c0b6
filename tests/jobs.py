"""Jobs for the tests: processes as srun starts them, and torchrun on hosts made of namespaces."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from conftest import Finished

SECRET = "a secret for the tests alone"
STAND_IN = Path(__file__).parent / "stand_ins"
TARGET = 'backend = "gloo"\ndevice = "cpu:{local_rank}"\nimports = ["troubled_gloo"]\n'
_NAMESPACES = ["--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(holds, timeout=120):
    deadline = time.monotonic() + timeout
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def torchrun(*args):
    return [sys.executable, "-m", "torch.distributed.run", *map(str, args), "-m", "collcheck"]


class Job:
    """Each process has a folder of its own, as its home and working folder."""

    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        self.port = free_port()

    def start(self, name, command, env=None):
        home = self.folder / name
        home.mkdir(exist_ok=True)
        usual = {
            "COLLCHECK_SECRET": SECRET,
            "COLLCHECK_PORT": str(self.port),
            "XDG_CONFIG_HOME": str(home),
            "STALL_SIGN": str(self.folder / "stalled"),
            "PYTHONPATH": os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(STAND_IN)]),
        }
        env = {k: v for k, v in (os.environ | usual | (env or {})).items() if v is not None}
        with (self.folder / f"{name}.txt").open("w") as output:
            self.processes[name] = subprocess.Popen(
                command, cwd=home, env=env, stdout=output, stderr=output
            )

    def start_task(self, rank, size, *args, env=None):
        """A task of a step on two nodes, dealt out in turn."""
        slurm = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": size, "STEP_NUM_NODES": 2}
        slurm |= {"PROCID": rank, "NODEID": rank % 2, "LOCALID": rank // 2}
        slurm |= {"STEP_NODELIST": "127.0.0.[1-2]"}
        variables = {f"SLURM_{name}": str(value) for name, value in slurm.items()}
        command = [sys.executable, "-m", "collcheck", "run", "--out", "out", *args]
        self.start(f"task{rank}", command, variables | (env or {}))

    def output(self, name):
        return (self.folder / f"{name}.txt").read_text()

    def finished(self, name, timeout=240):
        status = self.processes[name].wait(timeout)
        return Finished(status, self.output(name), "", self.folder / name / "out")

    def close(self):
        for process in self.processes.values():
            if process.poll() is None:
                for child in psutil.Process(process.pid).children():
                    child.kill()
                process.kill()
                process.wait()


@contextmanager
def job_in(folder):
    job = Job(folder)
    try:
        yield job
    finally:
        job.close()


class Hosts:
    """Hosts alpha and beta on one cable. Each has its own network, name and process ids."""

    ADDRESSES = (("alpha", "10.9.0.1"), ("beta", "10.9.0.2"))

    def __init__(self, job, networks):
        self.job, self._networks = job, networks
        cable = f"link add eth0 type veth peer name eth0 netns {networks['beta']}"
        self.ip("alpha", cable)
        for name, address in self.ADDRESSES:
            for command in (
                f"addr add {address}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                self.ip(name, command)

    def ip(self, name, command):
        subprocess.run([*self._enter(name), "ip", *command.split()], check=True)

    def torchrun(self, per_host, *args, env=None):
        """The target's file is on alpha alone, and neither host sees the other's folder."""
        folder = self.job.folder
        for name, _ in self.ADDRESSES:
            (folder / name).mkdir()
        (folder / "alpha" / "troubled.toml").write_text(TARGET)
        for node, (name, _) in enumerate(self.ADDRESSES):
            other, address = self.ADDRESSES[1 - node]
            # As on Debian, a host's own name resolves to a loopback address.
            names = folder / f"{name}.hosts"
            names.write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n{address} {other}\n")
            place = ["--node-rank", node, "--master-addr", "alpha"]
            run = torchrun("--nnodes", 2, "--nproc-per-node", per_host, *place)
            steps = [
                ["hostname", name],
                ["mount", "--bind", str(names), "/etc/hosts"],
                ["mount", "-t", "tmpfs", "tmpfs", str(folder / other)],
                [*run, "run", "--target", "troubled.toml", "--out", "out", *args],
            ]
            script = " && ".join(map(shlex.join, steps))
            command = [*self._enter(name), "unshare", *_NAMESPACES, "sh", "-c", script]
            self.job.start(name, command, {"COLLCHECK_PORT": None, **(env or {})})

    def kill(self, name):
        self.job.processes[name].kill()  # which ends every process of its namespace

    def _enter(self, name):
        return ["nsenter", "--net", "--target", str(self._networks[name])]


@contextmanager
def hosts_in(folder):
    if missing := [tool for tool in ("ip", "unshare", "nsenter") if not shutil.which(tool)]:
        pytest.skip(f"network namespaces need {', '.join(missing)}")
    cable = ["ip", "link", "add", "type", "veth"]
    probe = subprocess.run(["unshare", "--net", *_NAMESPACES, *cable], capture_output=True)
    if probe.returncode:
        pytest.skip(f"namespaces cannot be made here: {probe.stderr.decode().strip()}")
    # A network lasts while its holder does, and that ends with its input.
    holder = ["unshare", "--net", "sh", "-c", "echo; cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(holder, **pipes) as alpha, subprocess.Popen(holder, **pipes) as beta:
        assert alpha.stdout.readline() and beta.stdout.readline()
        with job_in(folder) as job:
            yield Hosts(job, {"alpha": alpha.pid, "beta": beta.pid})
