"""Tells the guard and the observer whether an address leads to a server of this very process.

This runs in audit hooks inside the user's tests, so it calls nothing that a test may have replaced with a mock.

The *guard* (`guard.py`) refuses a connection that leads outside the run, and the *observer* (`observer.py`) notes it.
"""

import weakref
from typing import Any

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .actions import as_text
from .boundary import is_loopback
from .notes import Effect

__builtins__ = REAL_BUILTINS


class BoundSockets:
    """Remembers the sockets that this process has bound, so that a connection to one is known to stay inside it.

    The audit event comes before the system has chosen a port. So the socket itself is kept, weakly, and is asked for
    its address later.
    """

    def __init__(self, gate_ports: tuple[int, ...]) -> None:
        self._gate_ports = gate_ports
        self._references: list[weakref.ref[Any]] = []

    def add(self, socket: Any) -> None:
        """Remembers a socket that is about to be bound, and forgets those that no longer exist."""
        self._references = [reference for reference in self._references if reference() is not None]
        if hasattr(socket, "__weakref__"):  # The C class below `socket.socket` allows no weak references.
            self._references.append(weakref.ref(socket))

    def effect_of_sending_to(self, address: Any) -> Effect | None:
        """Returns what a connection or a message to this address would reach outside the run.

        That is "machine" for any host but the loopback, which is taken for another machine, and "server" for another
        process on this one. It is None if the address leads to this process or to the gate.
        """
        if not address:  # The socket is connected already.
            return None
        if isinstance(address, tuple) and not is_loopback(as_text(address[0])):
            return "machine"
        endpoint = _port_or_path(address)
        if endpoint in self._gate_ports or endpoint in self._bound_endpoints():
            return None
        return "server"

    def _bound_endpoints(self) -> list[object]:
        """Returns the port or the path of each socket that is still open."""
        endpoints = []
        sockets = [reference() for reference in self._references]
        for socket in sockets:
            if not socket:
                continue
            try:
                endpoints.append(_port_or_path(socket.getsockname()))
            except OSError:  # The socket is closed.
                continue
        return endpoints


def _port_or_path(address: Any) -> object:
    """Returns the port of an internet address, or the path of a Unix socket's address."""
    if isinstance(address, tuple) and len(address) > 1:
        return address[1]
    return as_text(address)
