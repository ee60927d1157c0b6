"""This process's place in a job, read from the variables that torchrun or srun sets."""

import math
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from collcheck.common.text import UsageError
from collcheck.spec.tiers import MAX_RANKS

_PORTS = range(20000, 29000)  # below torchrun's usual ports, and those that the kernel hands out
_LAUNCHERS_OWN = re.compile("TORCHELASTIC_.*|GROUP_(RANK|WORLD_SIZE)|ROLE_(RANK|NAME|WORLD_SIZE)")


class Job(NamedTuple):
    launcher: str
    name: str  # tells it from other jobs that hold the same secret
    rank: int
    size: int
    node: int
    local_rank: int
    address: str  # of the coordinator
    port: int
    join_timeout: float
    host_timeout: float


def find_job(env: Mapping[str, str]) -> Job | None:
    """None for a process that is on its own, as is a batch script's or an interactive shell's."""
    if "TORCHELASTIC_RUN_ID" in env:  # looked for first, since srun often starts torchrun
        launcher, variables = "torchrun", ("WORLD_SIZE", "RANK", "GROUP_RANK", "LOCAL_RANK")
    elif "SLURM_STEP_NUM_TASKS" in env and not _is_under_a_shell(env):
        launcher = "srun"
        variables = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID")
    else:
        return None
    size = _number(env, variables[0], 1, MAX_RANKS)
    if size == 1:
        return None
    rank, node, local_rank = (_number(env, name, 0, size - 1) for name in variables[1:])
    if launcher == "torchrun":
        serial = _number(env, "MASTER_PORT", 0, 65535)
        name, address = f"torchrun on port {serial}", _text(env, "MASTER_ADDR")
        is_one_host = env.get("LOCAL_WORLD_SIZE") == str(size)
    else:
        job, step = (_number(env, name, 0, 2**32) for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))
        serial, name = 31 * job + step, f"srun step {job}.{step}"
        address = env.get("MASTER_ADDR") or first_host(_text(env, "SLURM_STEP_NODELIST"))
        is_one_host = env.get("SLURM_STEP_NUM_NODES") == "1"
    usual_port = _PORTS[serial % len(_PORTS)]
    return Job(
        launcher,
        name,
        rank,
        size,
        node,
        local_rank,
        address="127.0.0.1" if is_one_host else address,
        port=_number(env, "COLLCHECK_PORT", 1, 65535) if env.get("COLLCHECK_PORT") else usual_port,
        join_timeout=_seconds(env, "COLLCHECK_JOIN_TIMEOUT", 120),
        host_timeout=_seconds(env, "COLLCHECK_HOST_TIMEOUT", 30),
    )


def _is_under_a_shell(env: Mapping[str, str]) -> bool:
    """Whether this is a command in the shell of `srun --pty`, which only task 0 runs.

    The tasks of a further `srun` inherit the shell's variables, but not its terminal.
    """
    is_the_task = env.get("SLURM_TASK_PID") == str(os.getpid())
    return "SLURM_PTY_PORT" in env and not is_the_task and _has_a_terminal()


def _has_a_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def forget_launcher() -> None:
    """Ranks that took themselves for torchrun's workers would join its store, not their world's."""
    for name in [*filter(_LAUNCHERS_OWN.fullmatch, os.environ), "COLLCHECK_SECRET"]:
        os.environ.pop(name, None)


def first_host(nodes: str) -> str:
    """Of a Slurm list such as `rack[1-2]n[07-09,12],login`."""
    return re.sub(r"\[(\w+)[^\]]*\]", r"\1", nodes).partition(",")[0]


def _text(env: Mapping[str, str], name: str) -> str:
    if not env.get(name):
        raise UsageError(f"{name} is not set, though the job's other variables are")
    return env[name]


def _number(env: Mapping[str, str], name: str, least: int, most: int) -> int:
    text = _text(env, name).strip()
    if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) <= most:
        raise UsageError(f"{name}: {text!r} is not a whole number from {least} to {most}")
    return int(text)


def _seconds(env: Mapping[str, str], name: str, default: float) -> float:
    try:
        seconds = float(env.get(name, "").removesuffix("s") or default)
    except ValueError:
        seconds = math.nan
    if not 1 <= seconds <= 86400:
        raise UsageError(f"{name}: {env[name]!r} is not a number of seconds from 1 up to a day")
    return seconds
