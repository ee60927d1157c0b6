"""The processes of one world, as their parent sees them."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from collcheck.common.withholding import Secrets
from collcheck.ranks.descendants import KILL_WAIT, adopt_orphans, end_descendants, own_children
from collcheck.ranks.hosted import places
from collcheck.ranks.output import Output
from collcheck.ranks.postmortem import native_frames
from collcheck.ranks.rank_log import RankLog
from collcheck.ranks.requests import Exit, Printed, Process
from collcheck.worker.hosted import RANK_PID_FILE
from collcheck.worker.protocol import NATIVE_STACK, STACKS_STAGE
from collcheck.worker.stacks import NATIVE_PREFIX, STACK_SIGNAL, STACKS

_STACK_WAIT = 2.0


@dataclass
class _Child:
    process: Process
    log: RankLog

    def dump(self, pid: int | str) -> str:
        """All that faulthandler has written about the child, or about a rank that it started."""
        with suppress(FileNotFoundError):
            return Path(self.process.env[STACKS], str(pid)).read_text(errors="replace")
        return ""

    def dumps(self) -> list[str]:
        return [self.dump(name) for name in self._files() if not name.startswith(NATIVE_PREFIX)]

    def native_stack(self) -> str:
        """The frames that gdb saw at a crash, if it was attached."""
        written = (self.dump(name) for name in self._files() if name.startswith(NATIVE_PREFIX))
        return next(filter(None, map(native_frames, written)), "")

    def _files(self) -> list[str]:
        with suppress(FileNotFoundError):
            return sorted(os.listdir(self.process.env[STACKS]))
        return []

    def exit(self, status: int) -> Exit:
        fatal = [dump[at:] for dump in self.dumps() if (at := dump.find("Fatal Python")) >= 0]
        return Exit(self.process.ranks, status, self.log.recent, fatal[0] if fatal else "")


class Children:
    def __init__(self) -> None:
        self.output = Output()
        self._children: dict[int, _Child] = {}
        self._statuses: dict[int, int] = {}  # in the order of death
        self._spared: set[psutil.Process] = set()  # what the server's own imports started
        self._log_problem: OSError | None = None
        self._last_output: list[Printed] = []  # of the children that were killed
        adopt_orphans()
        signal.signal(signal.SIGCHLD, lambda *_: self._reap())

    def fork(self, process: Process, secrets: Secrets) -> bool:
        """Returns True in the child, which then has its own group, output and environment."""
        if not self._children:
            self._spared = own_children()
        os.makedirs(process.env[STACKS], exist_ok=True)
        log = RankLog(Path(process.log), secrets, process.ranks)
        with open(self.output.open(log), "wb") as pipe:
            if pid := os.fork():
                self._children[pid] = _Child(process, log)
                return False
            os.dup2(pipe.fileno(), 1)
            os.dup2(pipe.fileno(), 2)
        self.output.abandon()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setpgid(0, 0)  # a session of its own would be a scheduling group, and undo SCHED_BATCH
        os.environ.update(process.env)
        return True

    def check_logs(self) -> None:
        """Raises OSError if some output could not be stored."""
        for problem in (self._log_problem, *(c.log.problem for c in self._children.values())):
            if problem:
                raise problem

    def exits(self) -> list[Exit]:
        dead = [(self._children.get(pid), status) for pid, status in list(self._statuses.items())]
        self.output.carry()
        return [child.exit(status) for child, status in dead if child]

    def take_output(self) -> list[Printed]:
        """What has reached the logs since the last time."""
        found, self._last_output = self._last_output, []
        return found + [p for child in self._children.values() for p in child.log.take_unread()]

    def are_idle(self) -> bool:
        try:
            # A rank also sleeps while it waits for room in its pipe.
            return all(map(_is_asleep, self._alive())) and not self.output.carry()
        except OSError:  # a thread has just ended, or there is no /proc
            return False

    def stacks(self) -> dict[int, str]:
        """What each rank writes when asked."""
        asked: dict[int, _Child] = {}
        hosted = {pid: places(child.process) for pid, child in self._alive().items()}
        for pid, child in self._alive().items():
            asked |= {place.pid: child for place in hosted[pid]}
            # The signal would end a launch command, or be passed on to ranks that are not ready.
            if not hosted[pid] and not (
                RANK_PID_FILE in child.process.env and child.process.command
            ):
                asked[pid] = child
        dumps = self._dumps(asked)
        stacks: dict[int, str] = {}
        for pid, ranks in hosted.items():
            stacks |= {place.rank: place.stack_in(dumps[place.pid]) for place in ranks}
            if not ranks and pid in dumps:
                stacks[asked[pid].process.ranks[0]] = dumps[pid]
        return stacks

    def kill(self) -> list[int]:
        """End every child and whatever it started. Returns the ranks that would not die."""
        for pid in self._children:
            with suppress(ProcessLookupError, PermissionError):
                if pid not in self._statuses:
                    os.kill(pid, signal.SIGKILL)  # it may not have its own group yet
                os.killpg(pid, signal.SIGKILL)
        deadline = time.monotonic() + KILL_WAIT
        while self._alive() and time.monotonic() < deadline:
            time.sleep(0.001)
        stuck = self._alive()
        if self._children:
            end_descendants({*self._spared, *(c for c in own_children() if c.pid in stuck)})
        self.output.close()
        for child in self._children.values():
            child.log.add_section(STACKS_STAGE, "".join(child.dumps()))
            if native_stack := child.native_stack():
                child.log.add_section(NATIVE_STACK, native_stack)
            self._log_problem = self._log_problem or child.log.problem
        self._last_output = self.take_output()
        self._children, self._statuses = {}, {}
        return [rank for child in stuck.values() for rank in child.process.ranks]

    def _alive(self) -> dict[int, _Child]:
        return {pid: child for pid, child in self._children.items() if pid not in self._statuses}

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                self._statuses[dead[0]] = os.waitstatus_to_exitcode(dead[1])

    def _dumps(self, children: dict[int, _Child]) -> dict[int, str]:
        """The present stacks of these processes, by pid."""
        starts = {pid: len(child.dump(pid)) for pid, child in children.items()}
        for pid in children:
            with suppress(ProcessLookupError):
                os.kill(pid, STACK_SIGNAL)
        deadline, before = time.monotonic() + _STACK_WAIT, None
        while children:
            self.output.carry_for(0.05)
            now = {pid: child.dump(pid)[starts[pid] :] for pid, child in children.items()}
            if (now == before and all(now.values())) or time.monotonic() > deadline:
                return now
            before = now
        return {}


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
