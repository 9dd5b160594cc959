"""Has the calls of the standard library that leave the process without an audit event raise one.

- Before Python 3.14, `multiprocessing` starts a program in silence.
- On Windows, asyncio connects and sends through `_overlapped`, which raises no events at all.

Each audit hook of ours needs these events. The wrappers run inside the user's tests, and do nothing else.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

SENDS_TO_AN_ADDRESS = "maremark.send"
"""Like those of `socket.connect`, this event's arguments are the socket, here as a handle, and the address."""

_audit = sys.audit  # A test may replace the one in `sys`.


@functools.cache
def announce() -> None:
    """Wraps those calls, for the rest of the process's life."""
    if sys.platform == "win32":
        overlapped: Any = importlib.import_module("_overlapped")
        overlapped.Overlapped = functools.partial(_Operation, overlapped.Overlapped)
        overlapped.WSAConnect = _announced(overlapped.WSAConnect, _announce_address)
        overlapped.ConnectPipe = _announced(overlapped.ConnectPipe, functools.partial(_announce_address, None))
    elif sys.version_info < (3, 14):
        starter: Any = importlib.import_module("_posixsubprocess")
        starter.fork_exec = _announced(starter.fork_exec, _announce_program)


def _announce_program(arguments: object, programs: object, *_others: object) -> None:
    """Raises the event that Python 3.14 raises, though without the environment."""
    _audit("_posixsubprocess.fork_exec", programs, arguments, None)


def _announced(function: Callable[..., Any], raise_event: Callable[..., None]) -> Callable[..., Any]:
    def announce_and_call(*arguments: Any) -> Any:
        raise_event(*arguments)
        return function(*arguments)

    return announce_and_call


def _announce_address(socket: int | None, address: object) -> None:
    _audit(SENDS_TO_AN_ADDRESS, socket, address)


class _Operation:
    """Stands for an `_overlapped.Overlapped`, since that class can be neither changed nor derived from."""

    def __init__(self, real_class: Callable[..., Any], *arguments: Any) -> None:
        self._real = real_class(*arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def ConnectEx(self, socket: int, address: object) -> Any:
        _announce_address(socket, address)
        return self._real.ConnectEx(socket, address)

    def WSASendTo(self, socket: int, message: bytes, flags: int, address: object) -> Any:
        _announce_address(socket, address)
        return self._real.WSASendTo(socket, message, flags, address)
