"""Lines of JSON over a loopback socket. pytest's capture owns the standard streams."""

import socket
from typing import Generic, TypeVar

import msgspec

from .messages import Message

Incoming = TypeVar("Incoming")


class Channel(Generic[Incoming]):
    def __init__(self, connection: socket.socket, incoming: object) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self._decode = msgspec.json.Decoder(incoming).decode
        self._buffer = bytearray()

    def send(self, message: Message) -> None:
        self.connection.sendall(msgspec.json.encode(message) + b"\n")

    def receive(self) -> Incoming:
        """Raises EOFError when the other end is gone, and TimeoutError if the socket has a timeout."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            chunk = self.connection.recv(1 << 14)
            if not chunk:
                raise EOFError
            self._buffer += chunk
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return self._decode(line)  # type: ignore[no-any-return]


def read_greeting(connection: socket.socket, length: int) -> bytes:
    """Windows refuses MSG_WAITALL on a socket with a timeout."""
    greeting = b""
    while len(greeting) < length and (chunk := connection.recv(length - len(greeting))):
        greeting += chunk
    return greeting
