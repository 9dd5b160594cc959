"""Noting the libraries through which the project connects to a server, and whose queries or requests are not counted.

Python raises an audit event for each connection. The library is the one that the project's code has called. A driver
that connects in compiled code raises none, so the gate knows those by name (`costs/uncounted.py`).

A *tally* counts what is sent under one test, and the *barrier* keeps our exceptions from that test (see `tally.py`).
"""

import sys
from types import FrameType
from typing import Any

from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .tally import Tally, barrier

__builtins__ = REAL_BUILTINS

_COUNTED = (
    "django.db.", "sqlalchemy.", "psycopg", "asyncpg.", "pymysql.", "redis.", "pymongo.",
    "http.client", "urllib3.", "httpx.", "httpcore.", "aiohttp.",
)  # fmt: skip
"""The starts of the names of the modules whose sends are counted."""
_NO_CLIENTS = ("multiprocessing.", "concurrent.", "logging", "importlib.", "_frozen_importlib", "subprocess")
"""A connection through one of these goes to a process of the project's own, or is no part of its work."""

_get_frame = sys._getframe


class Uncounted:
    """Watches all connections from its creation on, since a fixture may have the project connect for later tests."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._libraries: set[str] = set()
        barrier.add_audit_hook({"socket.connect": self._on_connect})

    def take(self) -> list[str]:
        """Returns the libraries that were noted since this was last asked."""
        libraries = sorted(self._libraries)
        self._libraries.clear()
        return libraries

    def _on_connect(self, arguments: tuple[Any, ...]) -> None:
        library = self._library_that_the_project_called(_get_frame(2))
        if not library:
            return
        self._libraries.add(library)
        connection = arguments[0]
        if Tally.running and connection.gettimeout() != 0:
            Tally.running.add_if_blocking("connections", f"a connection through {library}")

    def _library_that_the_project_called(self, innermost: FrameType) -> str:
        """Returns an empty text if the connection is not the project's, or if what it sends is counted."""
        library = "socket"
        frame: FrameType | None = innermost
        while frame is not None:
            role, _ = self._places.of(frame.f_code.co_filename)
            module = str(frame.f_globals.get("__name__"))
            if role == "code":
                return library
            is_a_socket_pair = "socketpair" in frame.f_code.co_name
            if role == "spec" or is_a_socket_pair or module.startswith((*_COUNTED, *_NO_CLIENTS)):
                return ""
            library, _, _ = module.partition(".")
            frame = frame.f_back
        return ""
