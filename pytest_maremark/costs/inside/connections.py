"""Both ends of a connection between the gate and a process that weighs for it.

The connection carries pickles, and loading one can run any code. So the process first sends a secret token, without
which the gate reads nothing more.

The *gate* is the controller. To *weigh* is to run the project's tests or calls, and measure their costs.
"""

import _socket
import socket
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from pytest_maremark.session.job import Address

if TYPE_CHECKING:
    GateConnection = Connection[Any, Any]
else:  # the class is generic only to a type checker
    GateConnection = Connection

_ACCEPT_SECONDS = 0.05
"""The gate waits only this long for a connection, so that it can check in between whether one is still to come."""
_TOKEN_SECONDS = 10
"""A process that has connected gets this long to send the token, so that a silent one cannot block the gate."""


def connect_to_gate(gate: Address) -> GateConnection:
    """Opens the end of the process that weighs.

    It uses `_socket`, on which `socket` is built, since a test may have forbidden the use of `socket.socket`.
    """
    client = _socket.socket()
    client.connect(("127.0.0.1", gate.port))
    client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    client.sendall(gate.token)
    client.setblocking(True)
    return Connection(client.detach())


def accept_connection(server: socket.socket, token: bytes) -> GateConnection | None:
    """Opens the gate's end. Returns None if no process connects within a moment, or if it lacks the token."""
    server.settimeout(_ACCEPT_SECONDS)
    try:
        client, _ = server.accept()
        with client:
            client.settimeout(_TOKEN_SECONDS)
            # A buffer would swallow the start of the first message.
            received_token = client.makefile("rb", buffering=0).read(len(token))
            if received_token != token:
                return None
            client.setblocking(True)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return Connection(client.detach())
    except OSError:
        return None
