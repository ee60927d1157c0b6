"""The supervisor's hold on a fork server: its process, its private folder and its output."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from collcheck.common.endings import limit_named_in
from collcheck.ranks.descendants import kill_all
from collcheck.ranks.logs import Log
from collcheck.ranks.requests import Preload, Request, State
from collcheck.worker.channel import Channel

_ANSWER_TIME = 300
_EXIT_TIME = 5


class ServerLostError(Exception):
    """The fork server has ended, or does not answer."""


class ForkServer:
    def __init__(self, command: list[str], env: Mapping[str, str], log: Log) -> None:
        self.log = log
        self._begun: Request | None = None
        self._is_importing = False
        self._output_read = 0
        with ExitStack() as stack:
            last = stack.enter_context(ExitStack())  # removing the folder takes free descriptors
            # No pipe: nobody would empty it while the server imports.
            self._output = stack.enter_context(tempfile.TemporaryFile(dir=short_temp_dir()))
            ours, theirs = socket.socketpair()
            stack.enter_context(ours).settimeout(_ANSWER_TIME)
            self._channel: Channel[State] = Channel(ours, State)
            with theirs:
                # Only this user can enter the folder, and so reach the control channel in it.
                self.folder = Path(tempfile.mkdtemp(prefix="collcheck-", dir=short_temp_dir()))
                last.callback(shutil.rmtree, self.folder, ignore_errors=True)
                self._process = subprocess.Popen(
                    [*command, str(theirs.fileno()), self.folder],
                    env=env,
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    start_new_session=True,  # Ctrl-C is for the supervisor alone
                )
            stack.callback(self._end)
            self._held = stack.pop_all()

    def begin(self, request: Preload) -> None:
        """Send a request without waiting. The next `ask` must be for the same request."""
        self._is_importing, self._begun = True, request
        with suppress(OSError):  # `ask` will say why the server has ended
            self._channel.send(request)

    def ask(self, request: Request) -> State:
        self._is_importing = isinstance(request, Preload)
        begun, self._begun = self._begun, None
        assert begun in (None, request)
        try:
            if not begun:
                self._channel.send(request)
            state = self._channel.receive()
        except (EOFError, OSError) as error:
            self.close()
            raise ServerLostError(f"the fork server stopped answering{self._cause()}") from error
        if self._is_importing:
            self._is_importing = False
            self._store_output()
        return state

    def close(self) -> None:
        self._held.close()

    def _end(self) -> None:
        """The server ends the ranks and exits once it sees that its channel is closed."""
        self._channel.socket.close()
        try:
            self._process.wait(timeout=0.1 if self._is_importing else _EXIT_TIME)
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error, OSError):
                kill_all(psutil.Process(self._process.pid).children(recursive=True))
            self._process.kill()
            self._process.wait()
        self._store_output()

    def _store_output(self) -> None:
        while text := os.pread(self._output.fileno(), 1 << 16, self._output_read):
            self._output_read += len(text)
            self.log.write(text)
        self.log.flush()

    def _cause(self) -> str:
        output, status = self.log.recent.strip(), self._process.returncode
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = limit_named_in(output) or output.rpartition("\n")[2][:300]
        return f" ({'; '.join(filter(None, [ending, cause]))}); see {self.log.path}"


def short_temp_dir() -> str:
    """A socket's path holds about a hundred bytes."""
    usual = tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) < 64 else "/tmp"
