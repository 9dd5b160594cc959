"""Messages as lines of JSON over a loopback socket. The standard streams cannot serve, since pytest captures them."""

import socket
from typing import Generic, TypeVar

import msgspec

from .messages import Message

Incoming = TypeVar("Incoming")

_CHUNK_BYTES = 16 * 1024
"""The most that one read takes from the socket. A longer message takes several reads."""


class Channel(Generic[Incoming]):
    """One end of the connection between the controller and a worker."""

    def __init__(self, connection: socket.socket, incoming: object) -> None:
        """`incoming` is the union of the types of message that this end receives."""
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self._decode = msgspec.json.Decoder(incoming).decode
        self._buffer = bytearray()

    def send(self, message: Message) -> None:
        self.connection.sendall(msgspec.json.encode(message) + b"\n")

    def receive(self) -> Incoming:
        """Waits for the next message.

        It raises EOFError when the other end is gone. If the socket has a timeout, it may raise TimeoutError, and the
        next call then goes on with the part of the message that has arrived.
        """
        line_end = self._buffer.find(b"\n")
        while line_end < 0:
            searched_bytes = len(self._buffer)
            chunk = self.connection.recv(_CHUNK_BYTES)
            if not chunk:
                raise EOFError
            self._buffer += chunk
            line_end = self._buffer.find(b"\n", searched_bytes)
        line = bytes(self._buffer[:line_end])
        del self._buffer[: line_end + 1]
        return self._decode(line)  # type: ignore[no-any-return]


def read_greeting(connection: socket.socket, length: int) -> bytes:
    """Returns the first `length` bytes from a new connection, or fewer if it closes before that.

    It reads in a loop because Windows refuses MSG_WAITALL on a socket with a timeout.
    """
    greeting = b""
    while len(greeting) < length:
        chunk = connection.recv(length - len(greeting))
        if not chunk:
            break
        greeting += chunk
    return greeting
