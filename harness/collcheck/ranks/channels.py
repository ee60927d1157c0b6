"""The supervisor's ends of a world's control channels. Nothing here ever blocks on one rank."""

import selectors
import socket
from collections import deque

from collcheck.ranks.launcher import machine_errors
from collcheck.worker.channel import Channel, framed
from collcheck.worker.protocol import Command, Response


class Channels:
    def __init__(self, listener: socket.socket, size: int) -> None:
        self.inboxes: list[deque[Response]] = [deque() for _ in range(size)]
        self.closed: list[int] = []  # ranks whose end is gone
        self._outboxes = [bytearray() for _ in range(size)]
        self._channels: dict[int, Channel[Response | int]] = {}
        self._ranks: dict[Channel[Response | int], int] = {}
        with machine_errors("cannot connect to the ranks"):
            self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._listener = listener
        self._sockets = [listener]

    def send(self, rank: int, *commands: Command) -> None:
        """A rank that has not yet connected gets them when it does."""
        self._outboxes[rank] += b"".join(map(framed, commands))
        self._write(rank)

    def pump(self, timeout: float) -> bool:
        """Move bytes both ways. False if nothing happened within the timeout."""
        events = self._selector.select(timeout)
        for key, mask in events:
            if key.data is None:
                self._accept()
                continue
            if mask & selectors.EVENT_WRITE:
                self._write(self._ranks[key.data])
            if mask & selectors.EVENT_READ:
                self._read(key.data)
        return bool(events)

    def close(self) -> None:
        self._selector.close()
        for each in self._sockets:
            each.close()

    def _accept(self) -> None:
        with machine_errors("cannot connect to the ranks"):
            connection, _ = self._listener.accept()
        connection.setblocking(False)
        self._sockets.append(connection)
        self._selector.register(
            connection, selectors.EVENT_READ, Channel(connection, Response | int)
        )

    def _read(self, channel: Channel[Response | int]) -> None:
        try:
            channel.read()
        except EOFError:
            self._selector.unregister(channel.socket)
            if channel in self._ranks:
                self.closed.append(self._ranks[channel])
        while channel.inbox:
            message = channel.inbox.popleft()
            if isinstance(message, int):  # a rank's first word is its number
                self._ranks[channel], self._channels[message] = message, channel
                self._write(message)
            else:
                self.inboxes[self._ranks[channel]].append(message)

    def _write(self, rank: int) -> None:
        if rank in self.closed or rank not in self._channels:
            return
        channel, outbox = self._channels[rank], self._outboxes[rank]
        try:
            del outbox[: channel.socket.send(outbox)]
        except BlockingIOError:
            pass
        except ConnectionError:
            outbox.clear()  # the next read finds the end
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if outbox else 0)
        self._selector.modify(channel.socket, events, channel)
