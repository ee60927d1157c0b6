"""Carrying what a world's processes print into their logs.

They print into pipes, so that the logs can be limited, and a full disk raises nothing in a rank.
"""

import os
import select
import socket
import time

from collcheck.ranks.rank_log import RankLog

_PIPE_BYTES = 1 << 20  # the most that a pipe usually holds
# Waking for each mark would slow the ranks. In this time, marks cannot fill a pipe.
_PAUSE_AFTER_MARKS = 0.02
_HALF_A_PIPE = 1 << 15


class Output:
    def __init__(self) -> None:
        self._logs: dict[int, RankLog] = {}  # by the reading end of the pipe
        self._was_busy = False  # the last round found output, or a pipe that was filling up

    def open(self, log: RankLog) -> int:
        """The writing end of a new pipe, for the caller to close."""
        reading, writing = os.pipe()
        self._logs[reading] = log
        return writing

    def carry(self, timeout: float = 0) -> bool:
        """Empty each pipe once. False if they had nothing but a few marks."""
        self._carry(timeout)
        return self._was_busy

    def carry_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._carry(left)

    def carry_until_readable(self, connection: socket.socket) -> None:
        while connection.fileno() not in self._carry(None, connection.fileno()):
            if not self._was_busy:
                poll = select.poll()
                poll.register(connection, select.POLLIN)
                poll.poll(_PAUSE_AFTER_MARKS * 1000)

    def close(self) -> None:
        self.carry()
        for log in self._logs.values():
            log.flush()
        self.abandon()

    def abandon(self) -> None:
        """For a forked child, which must not write its siblings' logs."""
        while self._logs:
            os.close(self._logs.popitem()[0])

    def _carry(self, timeout: float | None, *others: int) -> list[int]:
        poll = select.poll()
        for descriptor in (*self._logs, *others):
            poll.register(descriptor, select.POLLIN)
        ready = [each for each, _ in poll.poll(None if timeout is None else timeout * 1000)]
        self._was_busy = False
        for pipe in self._logs.keys() & ready:
            if text := os.read(pipe, _PIPE_BYTES):
                self._was_busy |= self._logs[pipe].feed(text) or len(text) > _HALF_A_PIPE
            else:
                self._logs.pop(pipe).flush()
                os.close(pipe)
        return ready
