"""Recognises the audit events by which a check uses something that a second copy of it would get in the way of."""

import os
from typing import Any

EVENTS = {"open", "os.mkdir", "os.rename", "sqlite3.connect", "socket.bind", "socket.connect", "fcntl.flock"}
"""`may_clash` is asked about these events."""


def may_clash(event: str, arguments: tuple[Any, ...], temporary_folder: str) -> bool:
    """Says whether the event uses a port, a service or a lock, or writes a file that another process may want too.

    It runs inside an audit hook, for every `open`, and so stays one function with no helpers.
    """
    match event, arguments:
        case "socket.bind", (_socket, (_host, 0, *_)):  # Port 0 asks for any free port.
            return False
        case "socket.bind" | "socket.connect" | "fcntl.flock", _:
            return True
        case "os.mkdir", (str(folder), *_) if os.path.isdir(folder):  # Libraries do so to be sure of their folder.
            return False
        case "open", (_file, _mode, flags) if not flags & (os.O_WRONLY | os.O_RDWR):  # It only reads.
            return False

    # What is left creates, writes or renames the file in its first argument, which may also be a descriptor.
    file = arguments[0]
    if not isinstance(file, str | bytes | os.PathLike):
        return False
    name = os.fsdecode(file)
    if name in ("", ":memory:", os.devnull):
        return False
    if os.path.abspath(name).startswith(temporary_folder):  # Each worker has a temporary folder of its own.
        return False
    return "__pycache__" not in name
