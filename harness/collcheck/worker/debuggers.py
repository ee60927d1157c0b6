"""A rank's side of running under gdb or pdb."""

import ctypes
import os
import pdb
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from collcheck.worker.stacks import BACKTRACE_HEADING, NATIVE_PREFIX, STACKS

_PR_SET_PTRACER = 0x59616D61
_ATTACH_TIME = 10.0
_BEFORE_ATTACHING = (
    "set auto-load off",
    "set auto-solib-add off",  # reading torch's symbols takes seconds, so only a crash pays for it
    "set print address off",
    "set print frame-arguments none",  # they may hold secrets
)
_AFTER_ATTACHING = (
    "handle all nostop noprint pass",
    "handle SIGSEGV SIGBUS SIGABRT SIGFPE SIGILL stop",
    "continue",
    "sharedlibrary",
    f"echo {BACKTRACE_HEADING}\\n",
    "backtrace 40",
)
_attaching = threading.Lock()  # ranks can be threads of one process
_pdbs: list[pdb.Pdb] = []


def allow_tracing_by(pid: int) -> None:
    """And by its descendants. Many systems let only a process's ancestors attach to it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, pid, 0, 0, 0)


def is_traced(pid: int) -> bool:
    with suppress(OSError):
        return "\nTracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text()
    return False


def await_attachment(gdb: "subprocess.Popen[bytes]", pid: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_traced(pid):
        if gdb.poll() is not None or time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def record_native_stack() -> None:
    """Have gdb write down the native stack if this process crashes. It may fail to attach."""
    program, pid = shutil.which("gdb"), os.getpid()
    with _attaching, suppress(OSError):
        if program is None or is_traced(pid):
            return
        command = [program, "-nx", "-batch", "-p", str(pid)]
        command += [word for line in _BEFORE_ATTACHING for word in ("-iex", line)]
        command += [word for line in _AFTER_ATTACHING for word in ("-ex", line)]
        allow_tracing_by(pid)
        with Path(os.environ[STACKS], f"{NATIVE_PREFIX}{pid}").open("wb") as file:
            # The rank's variables could break gdb, or have it download symbols.
            gdb = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env={}
            )
        await_attachment(gdb, pid, _ATTACH_TIME)


class _TerminalPdb(pdb.Pdb):
    """Uses the supervisor's input and output, since a rank has no terminal."""

    def __init__(self, supervisor: int) -> None:
        stdin = open(f"/proc/{supervisor}/fd/0", opener=_without_control)  # noqa: SIM115
        stdout = open(f"/proc/{supervisor}/fd/1", "a", 1, opener=_without_control)  # noqa: SIM115
        super().__init__(stdin=stdin, stdout=stdout, nosigint=True)
        self._supervisor = supervisor

    def set_quit(self) -> None:
        """Ends the run. pdb's own way is an exception, for which the backend would be blamed."""
        is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN  # as in the supervisor
        os.kill(self._supervisor, signal.SIGTERM if is_ignored else signal.SIGINT)
        threading.Event().wait()


def _without_control(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOCTTY)


def redirect_breakpoints() -> None:
    """`breakpoint()` stops only in the rank that runs under pdb."""
    pdb.set_trace = _breakpoint


def stop_in_pdb(supervisor: int, greeting: str) -> None:
    _pdbs.append(_TerminalPdb(supervisor))
    _pdbs[0].message(greeting)
    _pdbs[0].set_trace(sys._getframe(1))


def _breakpoint(**options: Any) -> None:
    for each in _pdbs:
        each.set_trace(sys._getframe(1))
