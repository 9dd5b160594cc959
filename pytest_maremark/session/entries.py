"""The entries of a journal: what one process of a session tells the gate, each as a line of JSON.

    Opened, Listed, then Began and Ended for each test, then Closed

The process that controls pytest-xdist's workers writes no `Listed`, and nothing about tests. A fault of ours has a
file of its own; see `faults.py`.
"""

import io
import json
import os
from typing import NamedTuple

from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


class Opened(NamedTuple):
    pid: int
    worker: str
    """Its name in pytest-xdist, or empty."""
    paths: list[str]
    """The arguments that name files and tests. Only a session knows the options that a conftest.py declares."""
    test_patterns: list[str]
    filters: list[str]
    """Such as `-k slow`."""
    random_seed: int | None


class Listed(NamedTuple):
    tests: list[str]
    """Those that were selected, in all shards."""
    planned: list[str] | None
    """Those that will run, where that is not all of them."""
    collected: int
    modules: list[str]
    """The files that hold tests."""
    has_checks: bool
    """Some item is plainly a benchmark or a property, or a conftest.py asks for pytest-benchmark's flags."""
    imported: list[str]
    met: list[str]
    """The changes that were run or read up to here."""
    parameters: dict[str, list[str]]
    """Their names, for each test function that has cases."""
    variables: dict[str, str]
    """What the project has put into the environment, so that the gate can mask it."""


class LoadFailed(NamedTuple):
    module: str
    """Empty where pytest did not start."""
    cause: str
    account: str


class Began(NamedTuple):
    test: str


class Failed(NamedTuple):
    witnesses: list[str]
    where: str
    message: str
    account: str
    """pytest's own: the values, the traceback and the output."""


class Ended(NamedTuple):
    test: str
    status: str
    met: list[str]
    reason: str = ""
    is_declared: bool = False
    """A marker skipped it, or lets it fail."""
    failure: Failed | None = None
    """Of a test that passed, its first attempt."""
    seconds: float = 0
    """Without its fixtures."""
    repeats: dict[str, int] | None = None
    """For each line that sent one kind of query, request or command several times, how often it did."""
    hits: dict[str, int] | None = None
    """How often it came to each changed function, and to each changed line, which is named `function:line`."""


class WorkerDied(NamedTuple):
    worker: str


class Closed(NamedTuple):
    cause: str
    """Why the session failed or stopped, where that is known and is no test's failure."""
    account: str
    was_interrupted: bool
    threads: list[str]
    """Those that the interpreter will wait for."""
    imported: list[str]
    """Top-level names, also of imports that failed."""
    own_modules: dict[str, str]
    """The project's modules that were imported, each with its file in the tree."""
    met: list[str]
    """The changes that were run or read outside any test, and the changed modules that were imported at any time."""
    unseen: list[str]
    """The changed functions whose calls could not be noted."""
    ran_an_installed_copy: bool
    """The project was not imported from the tree itself, as under tox."""
    hook_files: list[str]
    """The plugins that implement one of our hooks."""
    has_own_metrics: bool
    directs_workers: bool
    """pytest-xdist keeps certain tests together, or a conftest.py hands values to its workers."""
    audit: str


Entry = Opened | Listed | LoadFailed | Began | Ended | WorkerDied | Closed
_KINDS = {kind.__name__: kind for kind in (Opened, Listed, LoadFailed, Began, Ended, WorkerDied, Closed)}
SUFFIX = ".journal"
SUBTEST = "Subtest#"
"""Begins the witness of a failed subtest. Its number among those of its name follows, then `#` and the name."""

# Beside the ids of changes, `met` may hold these.
STARTED_A_PROCESS = "<a process>"
RAN_ANOTHER_VERSION = "<another version>"
"""A changed module was imported from an installed copy that is not the checkout's."""


class Writer:
    """It holds on to what it calls, since a test may replace `open`, `os` or `json`."""

    def __init__(self, folder: str) -> None:
        self._file = io.FileIO(os.path.join(folder, f"{os.getpid()}{SUFFIX}"), "a")
        self._encode = json.JSONEncoder(check_circular=False).encode

    def write(self, entry: Entry) -> None:
        line = f"{self._encode([type(entry).__name__, *entry])}\n".encode()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:
            self._file.close()  # as for a full disk. Nothing may follow half a line
            raise

    def close(self) -> None:
        self._file.close()


def read_entry(line: bytes) -> Entry:
    kind, *fields = json.loads(line)
    entry: Entry = _KINDS[kind](*fields)
    if isinstance(entry, Ended) and entry.failure:
        return entry._replace(failure=Failed(*entry.failure))
    return entry
