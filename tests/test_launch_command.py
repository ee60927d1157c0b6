"""Ranks that a command starts, as mpirun does. Gloo and a stand-in launcher play the parts."""

import json
import shlex
from pathlib import Path

import psutil
import pytest

LAUNCH = shlex.quote(str(Path(__file__).parent / "stand_ins/launch.py"))
STALLS = """
import os, time
import torch.distributed as dist

def stalled_here():
    time.sleep(600)

def all_gather(*args, **kwargs):
    with open(os.environ["PIDS"], "a") as pids:
        print(os.getpid(), file=pids)
    return stalled_here() if dist.get_rank() == 1 else stock(*args, **kwargs)

stock, dist.all_gather = dist.all_gather, all_gather
"""


def write_target(collcheck, lines):
    (collcheck.folder / "mine.toml").write_text(f'backend = "gloo"\nstart_timeout = 90\n{lines}')


@pytest.fixture(scope="module")
def run(module_collcheck):
    folder = module_collcheck.folder
    (folder / "stalls.py").write_text(STALLS)
    command = json.dumps(f"{{python}} {LAUNCH} {{size}} {{script}}")
    lines = f'launcher = "mpirun"\nimports = "stalls"\noptions.command = {command}'
    write_target(module_collcheck, lines)
    cells = ["--select=world/identity", "--select=movement/all_gather/int32"]
    options = ["--target=mine.toml", "--ranks=2", "--case-timeout=2", "-n0"]
    return module_collcheck.run(*options, *cells, env={"PIDS": str(folder / "pids")})


def test_each_rank_takes_its_number_from_the_launcher(run):
    assert run.results["world/identity/ranks=2"]["outcome"] == "pass"


def test_a_hang_shows_each_ranks_own_stack(run):
    message = run.results["movement/all_gather/int32/ranks=2"]["message"]
    of_rank_0, of_rank_1 = message.split("stack of rank 1")
    assert "stalled_here" in of_rank_1
    assert "all_gather" in of_rank_0 and "stalled_here" not in of_rank_0


def test_no_rank_outlives_the_run(run):
    pids = {int(pid) for pid in (run.folder.parent / "pids").read_text().split()}
    left = [p for p in psutil.process_iter(["status"]) if p.pid in pids]
    assert len(pids) >= 2
    assert [p for p in left if p.info["status"] != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('launcher = "mpirun"\noptions.command = "nowhere {script}"', "nowhere is not on the PATH"),
        ('launcher = "mpirun"\noptions.command = "true"', "it has no {script}"),
        ('launcher = "threads"', "needs options.start"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(collcheck, lines, said):
    write_target(collcheck, lines)
    run = collcheck.run("--target=mine.toml", "--select=world/identity", "-n0")
    assert run.status == 2
    assert said in run.output
