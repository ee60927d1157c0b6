"""Messages between the members of a group: a local socket for each pair, matched as in MPI."""

import secrets
import socket
import struct
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch._C._distributed_c10d import Store

from collcheck.spec.dtypes import Array

_HEADER = struct.Struct("qq")  # tag, length
_GREETING = struct.Struct("16sq")  # the listener's secret, the caller's rank
_SMALL = 1 << 14


class Message(NamedTuple):
    source: int
    tag: int
    data: Array  # of bytes


class _Request(NamedTuple):
    source: int | None
    tag: int
    future: Future[Message]

    def takes(self, message: Message) -> bool:
        return self.tag == message.tag and self.source in (None, message.source)


class Mesh:
    """A thread for each peer takes whatever arrives, so sending never waits for a receive."""

    def __init__(self, store: Store, rank: int, size: int) -> None:
        self._rank = rank
        self._lock = threading.Lock()
        self._unclaimed: list[Message] = []
        self._requests: list[_Request] = []
        self._gone: set[int] = set()
        self._links = _connect(store, rank, size)
        for peer in self._links:
            threading.Thread(target=self._listen, args=(peer,), daemon=True).start()

    def send(self, peer: int, tag: int, values: Array) -> None:
        data = values.view(np.uint8)
        header = _HEADER.pack(tag, len(data))
        if peer == self._rank:
            self._deliver(Message(peer, tag, data))
        elif len(data) < _SMALL:
            self._links[peer].sendall(header + data.tobytes())
        else:
            self._links[peer].sendall(header)
            self._links[peer].sendall(data.data)

    def receive(self, source: int | None, tag: int) -> Future[Message]:
        request = _Request(source, tag, Future())
        with self._lock:
            for index, message in enumerate(self._unclaimed):
                if request.takes(message):
                    request.future.set_result(self._unclaimed.pop(index))
                    return request.future
            self._requests.append(request)
            self._fail_orphans()
        return request.future

    def close(self) -> None:
        for link in self._links.values():
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _listen(self, peer: int) -> None:
        with self._links[peer] as link, link.makefile("rb") as stream, suppress(OSError):
            while len(header := stream.read(_HEADER.size)) == _HEADER.size:
                tag, length = _HEADER.unpack(header)
                data = np.empty(length, np.uint8)
                if stream.readinto(data.data) < length:
                    break
                self._deliver(Message(peer, tag, data))
                del data
        with self._lock:
            self._gone.add(peer)
            self._fail_orphans()

    def _deliver(self, message: Message) -> None:
        with self._lock:
            for index, request in enumerate(self._requests):
                if request.takes(message):
                    self._requests.pop(index).future.set_result(message)
                    return
            self._unclaimed.append(message)

    def _fail_orphans(self) -> None:
        for request in [each for each in self._requests if each.source in self._gone]:
            self._requests.remove(request)
            request.future.set_exception(ConnectionError(f"rank {request.source} has gone"))


def _connect(store: Store, rank: int, size: int) -> dict[int, socket.socket]:
    """Call each lower rank, and answer each higher one that has read our secret in the store."""
    name, secret = f"collcheck-{secrets.token_hex(8)}", secrets.token_bytes(16)
    address = f"\0{name}" if sys.platform == "linux" else str(Path(tempfile.gettempdir(), name))
    links = {}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(size)
        store.set(f"address/{rank}", f"{secret.hex()} {address}")
        for peer in range(rank):
            theirs, _, place = store.get(f"address/{peer}").decode().partition(" ")
            links[peer] = socket.socket(socket.AF_UNIX)
            links[peer].connect(place)
            links[peer].sendall(_GREETING.pack(bytes.fromhex(theirs), rank))
        while len(links) < size - 1:
            link, _ = listener.accept()
            greeting = link.recv(_GREETING.size, socket.MSG_WAITALL)
            if len(greeting) == _GREETING.size and greeting.startswith(secret):
                links[_GREETING.unpack(greeting)[1]] = link
            else:
                link.close()
    if sys.platform != "linux":
        Path(address).unlink()
    return links
