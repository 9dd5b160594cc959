"""A run's log, which says what the run did outside its own folders, and what it was refused.

The run's processes and its supervisor append notes, each as one line of JSON. The controller reads them.

Only a *confined* run, which may have no effects outside its own folders, is ever refused anything. The *supervisor* is
the controller's thread that does the refusing on Linux (see `supervisor.py`).
"""

import io
import json
from typing import Literal, NamedTuple

Effect = Literal[
    "machine",  # a connection to another machine
    "server",  # a connection to a server on this machine that the run did not start
    "port",  # a server of its own on a fixed port
    "lock",  # a lock on a file, or a file in the temporary folder that may have served as a lock
    "process",  # a child process
    "signal",  # a signal to a process that it did not start
    "output",  # a file that it wrote from its start, without having read it
    "store",  # a file that it updated, as a database is
    "read",  # a file that it read outside its own folders
    "checkout",  # a file of the user's checkout that the patch changes, read from a copy
    "native",  # compiled code, or a call of the system, that cannot be looked into
    "saved",  # a file of the user's, of which a copy was made before the run changed it
    "once",  # whatever made a test's author mark it `maremark_once`
]

DID_NOT_COUNT = "its confined run did not count, since it needs "
ONLY_ONCE = "it is marked maremark_once, so it was not run again"

_REFUSALS_IN_WORDS: dict[Effect, str] = {
    "machine": "a connection to another machine",
    "server": "a server that it did not start",
    "process": "a child process, which cannot be confined on this system",
    "signal": "a signal to a process that it did not start",
    "output": "a write outside its own copy",
    "store": "a write outside its own copy",
    "native": "compiled code that cannot be confined on this system",
}
"""Only these effects are ever refused. The others are only observed."""


class Note(NamedTuple):
    """One effect that a run had, or that it was refused."""

    effect: Effect
    target: str = ""
    """What the effect was on, such as a path or a port. It may hold a test's data, so `in_words` omits it."""
    test: str = ""
    """The test that was running. It is empty outside any test, and in a refusal."""
    was_refused: bool = False

    @property
    def in_words(self) -> str:
        """What was refused, as a phrase for the user."""
        return _REFUSALS_IN_WORDS[self.effect]

    @property
    def as_a_reason(self) -> str:
        """The clause with which a verdict explains that the refused run does not count."""
        return DID_NOT_COUNT + self.in_words


class Log:
    """A file of notes, to which several processes may append.

    The class keeps its own references to what `add` calls, since a test may replace `open` or `json`.
    """

    _open = io.FileIO

    def __init__(self, path: str) -> None:
        self._path = path
        self._encode = json.JSONEncoder().encode
        self._bytes_read = 0

    def add(self, note: Note) -> None:
        # Notes are rare, and a file that stayed open could be closed by a test, or be counted as its leak.
        with self._open(self._path, "a") as file:
            file.write(f"{self._encode(note)}\n".encode())

    def read_new(self) -> list[Note]:
        """Returns the notes that were added since the last call. A line that is half written is left for the next."""
        with self._open(self._path) as file:
            file.seek(self._bytes_read)
            *lines, _unfinished = file.readall().split(b"\n")
        self._bytes_read += sum(len(line) + len(b"\n") for line in lines)
        return [Note(*json.loads(line)) for line in lines]
