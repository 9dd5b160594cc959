"""The audit events by which a check uses something that a second copy of it would get in the way of."""

import os
from typing import Any

EVENTS = {"open", "os.mkdir", "os.rename", "sqlite3.connect", "socket.bind", "socket.connect", "fcntl.flock"}


def may_clash(event: str, arguments: tuple[Any, ...], temporary_folder: str) -> bool:
    match event, arguments:
        case "socket.bind", (_, (_, 0, *_)):  # any free port
            return False
        case "socket.bind" | "socket.connect" | "fcntl.flock", _:
            return True
        case "os.mkdir", (str(folder), *_) if os.path.isdir(folder):  # as libraries do to be sure of their folder
            return False
        case "open", (_, _, flags) if not flags & (os.O_WRONLY | os.O_RDWR):
            return False
    if not isinstance(arguments[0], str | bytes | os.PathLike):
        return False
    name = os.fsdecode(arguments[0])
    # Each worker has a temporary folder of its own.
    is_private = name in ("", ":memory:", os.devnull) or os.path.abspath(name).startswith(temporary_folder)
    return not is_private and "__pycache__" not in name
