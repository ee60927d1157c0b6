"""gdb on this terminal, attached to one rank."""

import signal
import subprocess
from contextlib import ExitStack

from collcheck.ranks.launcher import UnavailableError
from collcheck.worker.debuggers import await_attachment

_ATTACH_TIME = 120.0
_EXIT_TIME = 5.0
_SETTINGS = (
    "set breakpoint pending on",  # the backend's library may not be loaded yet
    "set pagination off",
    "set print symbol-loading off",
    "set print thread-events off",
)


class Gdb:
    def __init__(self, pid: int, greeting: str) -> None:
        command = ["gdb", "-q", "-p", str(pid), "-ex", f"echo {greeting}\\n"]
        command += [word for line in _SETTINGS for word in ("-iex", line)]
        with ExitStack() as stack:
            self._process = subprocess.Popen(command)
            stack.callback(self._end)
            self._handler = signal.signal(signal.SIGINT, self._on_interrupt)
            stack.callback(signal.signal, signal.SIGINT, self._handler)
            if not await_attachment(self._process, pid, _ATTACH_TIME):
                raise UnavailableError("gdb did not attach to the rank; its output says why")
            self.close = stack.pop_all().close

    def _on_interrupt(self, number: int, frame: object) -> None:
        """While gdb runs, Ctrl-C stops the rank and does not end the run."""
        if self._process.poll() is not None and callable(self._handler):
            self._handler(number, None)

    def _end(self) -> None:
        """With SIGTERM, gdb lets go of the rank and restores the terminal."""
        self._process.terminate()
        try:
            self._process.wait(_EXIT_TIME)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
