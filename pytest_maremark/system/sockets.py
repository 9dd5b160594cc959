"""The connections that this process holds, whichever library opened them.

Each socket is examined through a duplicate of its descriptor, since closing a socket object closes its descriptor too.
"""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

from .platforms import LINUX


def connections() -> int:
    """Returns how many of this process's sockets are connected. It works only on Linux."""
    count = 0
    for descriptor in _socket_descriptors():
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as duplicate:
            duplicate.getpeername()  # This raises unless the socket is connected.
            count += 1
    return count


def open_connections() -> list[tuple[Any, Any]]:
    """Returns the local address and the peer's address of each socket whose peer has one.

    The list is empty where the system does not tell.
    """
    import _socket  # A test may have forbidden `socket`.

    if not LINUX:
        return []
    addresses = []
    for descriptor in _socket_descriptors():
        with contextlib.suppress(OSError), contextlib.closing(_socket.socket(fileno=os.dup(descriptor))) as duplicate:
            local = duplicate.getsockname()
            peer = duplicate.getpeername()
            if peer:
                addresses.append((local, peer))
    return addresses


def _socket_descriptors() -> Iterator[int]:
    """Yields each open file descriptor of this process that is a socket."""
    for name in os.listdir("/proc/self/fd"):
        try:
            target = os.readlink(f"/proc/self/fd/{name}")
        except OSError:  # It was closed after the folder was listed.
            continue
        if target.startswith("socket:"):
            yield int(name)
