"""The processes of one world, as their parent sees them."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from collcheck.ranks.hosted import places
from collcheck.ranks.requests import Exit, Process
from collcheck.worker.hosted import ROLL
from collcheck.worker.rank import STACK_SIGNAL

_OUTPUT_LIMIT = 1 << 16
_STACK_WAIT = 2.0
_KILL_WAIT = 20.0


@dataclass
class _Child:
    process: Process
    log_start: int

    def output(self, start: int) -> str:
        with open(self.process.log, "rb") as log:
            log.seek(max(start, log.seek(0, os.SEEK_END) - _OUTPUT_LIMIT))
            return log.read().decode(errors="replace")


class Children:
    def __init__(self) -> None:
        self._children: dict[int, _Child] = {}
        self._statuses: dict[int, int] = {}  # in the order of death
        signal.signal(signal.SIGCHLD, lambda *_: self._reap())

    def fork(self, process: Process) -> bool:
        """Returns True in the child, which then has its own group, output and environment."""
        log = Path(process.log)
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            pid = os.fork()
            if pid:
                self._children[pid] = _Child(process, file.tell())
                return False
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setpgid(0, 0)  # a session of its own would be a scheduling group, and undo SCHED_BATCH
        os.environ.update(process.env)
        return True

    def exits(self) -> list[Exit]:
        dead = [(self._children.get(pid), status) for pid, status in list(self._statuses.items())]
        return [Exit(c.process.ranks, status, c.output(c.log_start)) for c, status in dead if c]

    def are_idle(self) -> bool:
        try:
            return all(map(_is_asleep, self._alive()))
        except OSError:  # a thread has just ended, or there is no /proc
            return False

    def stacks(self) -> dict[int, str]:
        """What each rank writes to its log when asked."""
        alive = self._alive()
        stacks: dict[int, str] = {}
        for pid, child in list(alive.items()):
            hosted = places(child.process)
            # The signal would end a launch command, or be passed on to ranks that are not ready.
            if hosted or (ROLL in child.process.env and child.process.command):
                del alive[pid]
                # These share one log, so they are asked one after another.
                dumps = {each: _dumps({each: child})[each] for each in {p.pid for p in hosted}}
                stacks |= {place.rank: place.stack_in(dumps[place.pid]) for place in hosted}
        return stacks | {alive[pid].process.ranks[0]: dump for pid, dump in _dumps(alive).items()}

    def kill(self) -> list[int]:
        """End every child and whatever it started. Returns the ranks that would not die."""
        for pid, child in self._alive().items():
            if ROLL in child.process.env:
                _kill_descendants(pid)  # mpirun gives each of its ranks a process group
        for pid in self._children:
            with suppress(ProcessLookupError, PermissionError):
                if pid not in self._statuses:
                    os.kill(pid, signal.SIGKILL)  # it may not have its own group yet
                os.killpg(pid, signal.SIGKILL)
        deadline = time.monotonic() + _KILL_WAIT
        while self._alive() and time.monotonic() < deadline:
            time.sleep(0.001)
        survivors = [rank for child in self._alive().values() for rank in child.process.ranks]
        self._children, self._statuses = {}, {}
        return survivors

    def _alive(self) -> dict[int, _Child]:
        return {pid: child for pid, child in self._children.items() if pid not in self._statuses}

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                self._statuses[dead[0]] = os.waitstatus_to_exitcode(dead[1])


def _is_asleep(pid: int) -> bool:
    """Every thread, and every descendant's. psutil would read all of the host's processes."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as stat:
            if not stat.read().rpartition(b")")[2].startswith(b" S"):
                return False
        with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as children:
            if not all(_is_asleep(int(child)) for child in children.read().split()):
                return False
    return True


def _dumps(children: dict[int, _Child]) -> dict[int, str]:
    """The stacks that these processes write to their logs, by pid."""
    starts = {pid: os.path.getsize(child.process.log) for pid, child in children.items()}
    for pid in children:
        with suppress(ProcessLookupError):
            os.kill(pid, STACK_SIGNAL)
    deadline, before = time.monotonic() + _STACK_WAIT, None
    while children:
        time.sleep(0.05)
        now = {pid: child.output(starts[pid]) for pid, child in children.items()}
        if (now == before and all(now.values())) or time.monotonic() > deadline:
            return now
        before = now
    return {}


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
