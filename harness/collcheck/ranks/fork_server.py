"""The supervisor's hold on a fork server: asking it, storing its output and ending it."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil

from collcheck.common.endings import limit_named_in
from collcheck.ranks.descendants import kill_all
from collcheck.ranks.logs import Log
from collcheck.ranks.requests import Preload, Request, State
from collcheck.ranks.server_process import ServerProcess
from collcheck.worker.channel import Channel

_ANSWER_TIME = 300
_EXIT_TIME = 5


class ServerLostError(Exception):
    """The fork server has ended, or does not answer."""


class ForkServer:
    def __init__(self, server: ServerProcess, log: Log) -> None:
        self.folder, self._process, self._output = server.folder, server.process, server.output
        self._log = log
        self._is_importing = False
        self._output_read = 0
        server.socket.settimeout(_ANSWER_TIME)
        self._channel: Channel[State] = Channel(server.socket, State)
        self._held = server.held
        self._held.callback(self._end)

    def ask(self, request: Request) -> State:
        self._is_importing = isinstance(request, Preload)
        try:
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
            self._log.write(text)
        self._log.flush()

    def _cause(self) -> str:
        output, status = self._log.recent.strip(), self._process.returncode
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = limit_named_in(output) or output.rpartition("\n")[2][:300]
        return f" ({'; '.join(filter(None, [ending, cause]))}); see {self._log.path}"
