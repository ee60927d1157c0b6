"""Worlds that one process starts: as its threads, or through a command such as mpirun."""

import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from collcheck.ranks.requests import Process
from collcheck.targets.target import Target
from collcheck.worker.hosted import RANK_PID_FILE

_MPIRUN = "mpirun -n {size} {python} {script}"


class HostedRank(NamedTuple):
    rank: int
    pid: int
    thread: int

    def stack_in(self, dump: str) -> str:
        """This rank's part of what faulthandler wrote about its process."""
        found = re.search(rf"hread 0x0*{self.thread:x} .*\n((?:  .*\n)*)", dump)
        return found[1] if found else ""


def places(process: Process) -> list[HostedRank]:
    """Where the ranks of a process run, as far as they have started. Empty if it is a rank."""
    with suppress(KeyError, OSError):
        lines = Path(process.env[RANK_PID_FILE]).read_text().splitlines()
        return sorted(HostedRank(*map(int, line.split())) for line in lines)
    return []


def forks_ranks(target: Target) -> bool:
    """Whether the ranks come from the fork server, and so have its imports."""
    if target.launcher == "mpirun":
        return target.options.get("ranks", "").casefold() == "forked"
    return target.launcher != "spawn"


def shares_one_log(target: Target) -> bool:
    """Whether the output of all ranks comes from one process."""
    return target.launcher == "threads" or (target.launcher == "mpirun" and not forks_ranks(target))


def launch_script(target: Target, assignment: str) -> str:
    """What each process of the launch command runs, given the file that holds the assignment."""
    if forks_ranks(target):
        folder = str(Path(assignment).parent)
        return f"from collcheck.worker.placeholder import hold\nhold({folder!r})\n"
    return f"from collcheck.worker.hosted import serve_launched\nserve_launched({assignment!r})\n"


def launch_command(template: str | None, size: int, port: str, script: Path) -> list[str]:
    """Raises ValueError if the template cannot be used here."""
    values = {"size": str(size), "port": port, "python": sys.executable, "script": str(script)}
    words = shlex.split(template or _MPIRUN)
    if not any("{script}" in word for word in words):
        raise ValueError("it has no {script}")
    command = [re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), word) for word in words]
    if shutil.which(command[0]) is None:
        raise ValueError(f"{command[0]} is not on the PATH")
    return command
