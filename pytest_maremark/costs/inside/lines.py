"""A connection between the gate and a process that weighs for it. It carries pickles, so it begins with a token."""

import _socket
import socket
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from pytest_maremark.session.job import Address

if TYPE_CHECKING:
    Line = Connection[Any, Any]
else:
    Line = Connection
_POLL_S = 0.05


def call(gate: Address) -> Line:
    """It uses the class below `socket`, since a test may have forbidden that one."""
    own = _socket.socket()
    own.connect(("127.0.0.1", gate.port))
    own.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    own.sendall(gate.token)
    own.setblocking(True)
    return Connection(own.detach())


def answer(server: socket.socket, token: bytes) -> Line | None:
    """Returns None if nobody with the token has called just now."""
    server.settimeout(_POLL_S)
    try:
        caller, _ = server.accept()
        with caller:
            caller.settimeout(10)
            if caller.makefile("rb", 0).read(len(token)) != token:
                return None
            caller.setblocking(True)
            caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return Connection(caller.detach())
    except OSError:
        return None
