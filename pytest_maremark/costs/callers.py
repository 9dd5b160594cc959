"""The loopback socket on which a pair of sessions, and their forks, call the gate.

A process that calls sends a secret token, and then a *label* that says who it is.
"""

import contextlib
import secrets
import socket
from collections import defaultdict
from collections.abc import Callable

from pytest_maremark.session.job import Address

from . import thresholds
from .inside.connections import GateConnection, accept_connection

_TOKEN_BYTES = 16
"""A process must send a random token of this length before the gate reads its pickles."""


class Callers:
    """Processes call in any order, so their connections are kept until they are asked for."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        """The socket and all its connections are closed with `stack`."""
        self._stack = stack
        self._server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        _, port = self._server.getsockname()
        self.address = Address(port, secrets.token_hex(_TOKEN_BYTES).encode())
        self._unclaimed: dict[object, list[GateConnection]] = defaultdict(list)

    def connection_from(self, label: object, is_expected: Callable[[], bool]) -> GateConnection | None:
        """Waits for the process that calls with this label, as long as `is_expected` holds."""
        while not self._unclaimed[label] and is_expected():
            self._accept_a_call()
        return self._unclaimed[label].pop() if self._unclaimed[label] else None

    def _accept_a_call(self) -> None:
        connection = accept_connection(self._server, self.address.token)
        if not connection:
            return
        self._stack.callback(connection.close)
        with contextlib.suppress(EOFError, OSError):
            has_a_label = connection.poll(thresholds.SECONDS_TO_SEND_A_LABEL)
            label = connection.recv() if has_a_label else None
            self._unclaimed[label].append(connection)
