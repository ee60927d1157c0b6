"""Worlds that one process starts: as its threads, or through a command such as mpirun."""

import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from collcheck.ranks.requests import Process
from collcheck.worker.hosted import ROLL

_MPIRUN = "mpirun -n {size} {python} {script}"


class Seat(NamedTuple):
    rank: int
    pid: int
    thread: int

    def stack_in(self, dump: str) -> str:
        """This rank's part of what faulthandler wrote about its process."""
        found = re.search(rf"hread 0x0*{self.thread:x} .*\n((?:  .*\n)*)", dump)
        return found[1] if found else ""


def seats(process: Process) -> list[Seat]:
    """Where the ranks of a process run, as far as they have started. Empty if it is a rank."""
    with suppress(KeyError, OSError):
        lines = Path(process.env[ROLL]).read_text().splitlines()
        return sorted(Seat(*map(int, line.split())) for line in lines)
    return []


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
