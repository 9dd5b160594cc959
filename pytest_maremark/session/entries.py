"""The entries of a journal, in which one process of a session tells the gate what happens.

Each entry is one line of JSON: a list of its class's name and its fields. They come in this order:

    Opened, Listed, then Began and Ended for each test, then Closed

The process that controls pytest-xdist's workers writes no `Listed`, and nothing about tests. A fault of ours has a
file of its own; see `faults.py`.

A *witness* identifies a failure by its exception's type and its assertion (see `runner/items/witness.py`). The
*changes* are those of the patch that the session was told to watch for (see `watch.py`).
"""

import io
import json
import os
from typing import Any, NamedTuple

from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

SUFFIX = ".journal"
"""A journal's file is named by the id of its process, and this."""
SUBTEST = "Subtest#"
"""This begins the witness of a failed subtest. Its number among those of its name follows, then `#` and the name."""

# Beside the ids of changes, the field `reached_changes` of an entry may hold these two.
STARTED_A_PROCESS = "<a process>"
"""A child process was started, and what it ran is not known."""
RAN_ANOTHER_VERSION = "<another version>"
"""A changed module was imported from an installed copy that is not the checkout's."""


class Opened(NamedTuple):
    """The session has started, and has not collected anything yet."""

    pid: int
    worker: str
    """The name of this process in pytest-xdist. It is empty if the process is no worker."""
    paths: list[str]
    """The arguments that name files and tests. Only a session knows the options that a conftest.py declares."""
    test_patterns: list[str]
    """The value of pytest's `python_files`."""
    filters: list[str]
    """The options that leave tests out, such as `-k slow`."""
    random_seed: int | None
    """The seed of pytest-randomly, if that is in use."""


class Listed(NamedTuple):
    """The tests have been collected and selected."""

    tests: list[str]
    """The tests that were selected, in all shards."""
    planned: list[str] | None
    """The tests that this process will run, in their order. None means that they are the same as `tests`."""
    collected: int
    """The number of tests before any were deselected."""
    benchmarks: int
    """So many of those are plainly benchmarks."""
    modules: list[str]
    """The files that hold tests."""
    has_checks: bool
    """Some item is plainly a benchmark or a property, or a conftest.py asks for pytest-benchmark's flags."""
    imported: list[str]
    """The names of all modules that are loaded."""
    reached_changes: list[str]
    """The changes that were run or read up to here."""
    parameters: dict[str, list[str]]
    """The names of the parameters, for each test function that has cases."""
    variables: dict[str, str]
    """What the project has put into the environment, so that the gate can mask it."""


class LoadFailed(NamedTuple):
    """A module could not be collected, or pytest could not start."""

    module: str
    """It is empty if pytest did not start."""
    cause: str
    account: str
    """The error in full, with its traceback."""


class Began(NamedTuple):
    """A test is about to be set up. If no `Ended` follows, the process died in that test."""

    test: str


class Failed(NamedTuple):
    """How a test failed. This is no entry of its own, but a part of `Ended`."""

    witnesses: list[str]
    where: str
    message: str
    account: str
    """pytest's own report, with the values, the traceback and the output."""


class Ended(NamedTuple):
    """A test has been torn down."""

    test: str
    status: str
    reached_changes: list[str]
    """The changes that the test ran or read."""
    reason: str = ""
    is_declared: bool = False
    """A marker skipped the test, or lets it fail."""
    failure: Failed | None = None
    """For a test that passed in the end, this is the failure of its first attempt."""
    seconds: float = 0
    """The time of the test without its fixtures."""
    sent: list[Any] | None = None
    """The fields of a summary of its queries, requests and commands, as `costs/inside/sends/records.py` has them."""
    hits: dict[str, int] | None = None
    """How often the test reached each changed function, and each changed line, which is named `function:line`."""


class WorkerDied(NamedTuple):
    """A worker of pytest-xdist has ended with an error. The process that controls the workers writes this."""

    worker: str


class Closed(NamedTuple):
    """pytest has finished."""

    cause: str
    """Why the session failed or stopped, where that is known and is no test's failure."""
    account: str
    """The traceback that goes with the cause, if there is one."""
    was_interrupted: bool
    threads: list[str]
    """The names of the threads that the interpreter will wait for."""
    imported: list[str]
    """The top-level names of all imports, also of those that failed."""
    own_modules: dict[str, str]
    """The project's modules that were imported, each with its file in the tree."""
    reached_changes: list[str]
    """The changes that were run or read outside any test, and the changed modules that were imported at any time."""
    unseen: list[str]
    """The changed functions whose calls could not be noted."""
    ran_an_installed_copy: bool
    """The project was not imported from the tree itself, as under tox."""
    hook_files: list[str]
    """The files of the plugins that implement one of our hooks."""
    has_own_metrics: bool
    """A plugin or a conftest.py implements `pytest_maremark_metrics`."""
    directs_workers: bool
    """pytest-xdist keeps certain tests together, or a conftest.py hands values to its workers."""
    audit: str
    """The audit of where the project was imported from, as JSON. It is empty in the user's run."""


Entry = Opened | Listed | LoadFailed | Began | Ended | WorkerDied | Closed
_CLASSES_BY_NAME = {cls.__name__: cls for cls in (Opened, Listed, LoadFailed, Began, Ended, WorkerDied, Closed)}


class Writer:
    """Appends entries to the journal of this process, without any buffer.

    It keeps its own references to what it calls, since a test may replace `open`, `os` or `json`.
    """

    def __init__(self, folder: str) -> None:
        self._file = io.FileIO(os.path.join(folder, f"{os.getpid()}{SUFFIX}"), "a")
        self._encode = json.JSONEncoder(check_circular=False).encode

    def write(self, entry: Entry) -> None:
        line = self._encode([type(entry).__name__, *entry])
        unwritten = f"{line}\n".encode()
        try:
            while unwritten:
                bytes_written = self._file.write(unwritten)
                unwritten = unwritten[bytes_written:]
        except OSError:
            # The disk may be full. Nothing may follow half a line, so the journal ends here.
            self._file.close()
            raise

    def close(self) -> None:
        self._file.close()


def read_entry(line: bytes) -> Entry:
    """Returns the entry that `Writer` wrote as this line."""
    class_name, *fields = json.loads(line)
    entry: Entry = _CLASSES_BY_NAME[class_name](*fields)
    if isinstance(entry, Ended) and entry.failure:
        # JSON has turned the inner tuple into a list.
        return entry._replace(failure=Failed(*entry.failure))
    return entry
