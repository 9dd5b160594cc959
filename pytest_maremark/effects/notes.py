"""A run's log: what it did outside its own folders, and what it was refused. Each note is one line of JSON."""

import io
import json
from typing import Literal, NamedTuple

Effect = Literal[
    "machine",  # a connection to another machine
    "server",  # a connection to a server on this machine that the run did not start
    "port",  # a server of its own on a fixed port
    "lock",
    "process",  # a child process
    "signal",  # to a process that it did not start
    "output",  # a file that it wrote from its start, without having read it
    "store",  # a file that it updated, as a database is
    "read",  # a file outside its own folders
    "checkout",  # a file of the user's checkout that the patch changes, read from a copy
    "native",  # compiled code, or a call of the system, that cannot be looked into
    "saved",  # a file of the user's, of which a copy was made before the run changed it
    "once",  # whatever made its author mark it `maremark_once`
]

DID_NOT_COUNT = "its confined run did not count, since it needs "
ONLY_ONCE = "it is marked maremark_once, so it was not run again"

_IN_WORDS: dict[Effect, str] = {
    "machine": "a connection to another machine",
    "server": "a server that it did not start",
    "process": "a child process, which cannot be confined on this system",
    "signal": "a signal to a process that it did not start",
    "output": "a write outside its own copy",
    "store": "a write outside its own copy",
    "native": "compiled code that cannot be confined on this system",
}


class Note(NamedTuple):
    effect: Effect
    target: str = ""
    """A path or a port. A test's data may be part of it, so `in_words` leaves it out."""
    test: str = ""
    """Empty outside any test, and in a refusal."""
    was_refused: bool = False

    @property
    def in_words(self) -> str:
        return _IN_WORDS[self.effect]

    @property
    def as_a_reason(self) -> str:
        return DID_NOT_COUNT + self.in_words


class Log:
    """Several processes append to one log. It holds on to what it calls, since a test may replace `open` or `json`."""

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
        """Returns the notes that were added since this was last asked."""
        with self._open(self._path) as file:
            file.seek(self._bytes_read)
            *lines, _unfinished = file.readall().split(b"\n")
        self._bytes_read += sum(len(line) + 1 for line in lines)
        return [Note(*json.loads(line)) for line in lines]
