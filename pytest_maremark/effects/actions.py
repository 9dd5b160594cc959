"""Python's audit events, read as what they do to files and to the network.

This runs inside the user's tests, so it calls nothing that a test may have replaced with a mock.
"""

import os
import sys
import weakref
from collections.abc import Callable
from stat import S_ISREG
from typing import Any, NamedTuple

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .boundary import Change, change_of_open, is_loopback
from .notes import Effect

__builtins__ = REAL_BUILTINS

STARTS_A_PROGRAM = {"subprocess.Popen", "os.posix_spawn", "os.system", "os.exec", "os.spawn", "os.startfile"}
STARTS_A_PROGRAM |= {"_posixsubprocess.fork_exec", "_winapi.CreateProcess"}
SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
LOOKS_UP_A_HOST = {"socket.getaddrinfo", "socket.gethostbyname"}

_PATHS_IN: dict[str, tuple[tuple[int, int | None, Change], ...]] = {
    "os.mkdir": ((0, 2, "create"),),
    "os.symlink": ((1, 2, "create"),),
    "os.link": ((0, 2, "touch"), (1, 3, "create")),
    "os.rename": ((0, 2, "remove"), (1, 3, "replace")),
    "os.remove": ((0, 1, "remove"),),
    "os.rmdir": ((0, 1, "remove"),),
    "shutil.rmtree": ((0, 1, "remove"),),
    "os.truncate": ((0, None, "replace"),),
    "os.chmod": ((0, 2, "touch"),),
    "os.chown": ((0, 3, "touch"),),
    "os.utime": ((0, 3, "touch"),),
    "os.chflags": ((0, None, "touch"),),
    "os.setxattr": ((0, None, "touch"),),
    "os.removexattr": ((0, None, "touch"),),
    "_winapi.CopyFile2": ((1, None, "replace"),),
}
"""For each path in an event: its place among the arguments, that of the folder which it starts from, and its change."""
USES_A_FILE = {*_PATHS_IN, "open", "sqlite3.connect"}
_NO_FOLDER = (None, -1)


class Real:
    """Class attributes, because pyfakefs and mocks replace what a module holds by name."""

    cwd, fspath, stat, frame = os.getcwd, os.fspath, os.stat, sys._getframe
    normalise: Callable[..., str] = os.path.normpath
    separator, encoding = os.sep, sys.getfilesystemencoding()

    @staticmethod
    def exists(path: str) -> bool:
        try:
            Real.stat(path)
        except (OSError, ValueError):
            return False
        return True

    @staticmethod
    def is_file(path: str) -> bool:
        return Real.exists(path) and S_ISREG(Real.stat(path).st_mode)


class FileUse(NamedTuple):
    path: str
    """Absolute, with any links in it."""
    change: Change | None
    """None where it is only read."""


def files_used_by(event: str, arguments: tuple[Any, ...]) -> list[FileUse]:
    """Leaves out a file that is named by its handle, or from the handle of a folder."""
    if event == "open":
        named = [(arguments[0], change_of_open(arguments[2]))]
    elif event == "sqlite3.connect":
        named = _database_file(arguments[0])
    else:
        named = [
            (arguments[place], change)
            for place, folder, change in _PATHS_IN[event]
            if folder is None or arguments[folder] in _NO_FOLDER or _is_absolute(_as_text(arguments[place]))
        ]
    try:
        return [FileUse(absolute(text), change) for name, change in named if (text := _as_text(name))]
    except (FileNotFoundError, TypeError):  # the working folder is gone, or the name is none, so the call fails too
        return []


def _as_text(name: object) -> str:
    if not isinstance(name, str | bytes | os.PathLike):
        return ""
    path = Real.fspath(name)
    return path.decode(Real.encoding, "surrogateescape") if isinstance(path, bytes) else path


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", Real.separator)) or path[1:2] == ":"


def absolute(path: str) -> str:
    return Real.normalise(path if _is_absolute(path) else Real.cwd() + Real.separator + path)


def _database_file(database: object) -> list[tuple[Any, Change | None]]:
    name, options = _as_text(database), ""
    if name.startswith("file:"):
        name, _, options = name.removeprefix("file:").removeprefix("//").partition("?")
    if name == ":memory:" or "mode=memory" in options:
        return []
    return [(name, None if "mode=ro" in options or "immutable=1" in options else "update")]


class OwnServers:
    """The sockets that this process has bound, so that a connection to one is known to stay inside it."""

    def __init__(self, gate_ports: tuple[int, ...]) -> None:
        self._gate_ports = gate_ports
        self._bound: list[weakref.ref[Any]] = []

    def add(self, socket: Any) -> None:
        self._bound = [reference for reference in self._bound if reference() is not None]
        if hasattr(socket, "__weakref__"):  # the C class below `socket.socket` has none
            self._bound.append(weakref.ref(socket))

    def effect_of_sending_to(self, address: Any) -> Effect | None:
        if not address:  # the socket is connected already
            return None
        if isinstance(address, tuple) and not is_loopback(_as_text(address[0])):
            return "machine"
        place = _port_or_path(address)
        if place in self._gate_ports or place in self._places():
            return None
        return "server"

    def _places(self) -> list[object]:
        places = []
        for socket in filter(None, [reference() for reference in self._bound]):
            try:
                places.append(_port_or_path(socket.getsockname()))
            except OSError:  # it is closed
                continue
        return places


def _port_or_path(address: Any) -> object:
    return address[1] if isinstance(address, tuple) and len(address) > 1 else _as_text(address)
