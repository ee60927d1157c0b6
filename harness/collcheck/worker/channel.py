"""The control channel: length-prefixed MessagePack over a socket of its own."""

import socket
import struct
from collections import deque
from typing import Any, Generic, TypeVar

import msgspec

Incoming = TypeVar("Incoming")
_LENGTH = struct.Struct("<Q")
_encode = msgspec.msgpack.Encoder().encode


def framed(message: object) -> bytes:
    body = _encode(message)
    return _LENGTH.pack(len(body)) + body


class Channel(Generic[Incoming]):
    def __init__(self, connection: socket.socket, incoming: Any) -> None:
        self.socket = connection
        self.inbox: deque[Incoming] = deque()
        self._decoder: msgspec.msgpack.Decoder[Incoming] = msgspec.msgpack.Decoder(incoming)
        self._partial = bytearray()

    def send(self, message: object) -> None:
        self.socket.sendall(framed(message))

    def receive(self) -> Incoming:
        while not self.inbox:
            self.read()
        return self.inbox.popleft()

    def read(self) -> None:
        """Move what has arrived to the inbox. Raises EOFError once the other end is gone."""
        try:
            chunk = self.socket.recv(1 << 16)
        except ConnectionError:
            chunk = b""
        if not chunk:
            raise EOFError
        partial, at = self._partial, 0
        partial += chunk
        with memoryview(partial) as view:
            while (begin := at + _LENGTH.size) <= len(view):
                end = begin + _LENGTH.unpack_from(view, at)[0]
                if len(view) < end:
                    break
                self.inbox.append(self._decoder.decode(view[begin:end]))
                at = end
        del partial[:at]
