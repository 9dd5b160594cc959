"""Notes which of the patch's changes a session runs or reads, without slowing it or showing to its tests.

An audit hook sees the changed modules that are imported, the changed files that are opened, and the processes that are
started. A `FunctionWatch` sees the calls of changed functions. Both add to one set, which the session takes before and
after each test.

The hook calls nothing that a test could have replaced with a mock. Where it is cut short, as at the end of the stack,
the test counts as having reached every change.

The *job* is the gate's description of the session (see `job.py`). The *barrier* keeps the hook's exceptions from the
tests, and remembers that it was cut short (see `faults.py`).
"""

import os
import sys
from collections import defaultdict
from types import CodeType
from typing import Any

from . import silent_calls
from .codes import file_of, loaded_modules, read_file, source_of_the_event
from .entries import RAN_ANOTHER_VERSION, STARTED_A_PROCESS
from .faults import Barrier
from .job import Changes, Job
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


if sys.version_info >= (3, 12):
    from .monitoring import FunctionWatch
else:
    from .probes import FunctionWatch

IMPORTED = "import "
"""This stands before the path of a changed module that was imported."""
STARTS_A_PROCESS = {
    "subprocess.Popen",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.system",
    "os.exec",
    "os.spawn",
    "_posixsubprocess.fork_exec",  # `multiprocessing` spawns a process with this, or on Windows with the next.
    "_winapi.CreateProcess",
}
_LISTS_A_FOLDER = ("os.listdir", "os.scandir")
_OPENS_A_FILE = ("open", "sqlite3.connect", "ctypes.dlopen")
_NOT_THE_PROJECT = (os.path.dirname(__file__), "<frozen importlib")
"""Code whose file begins with one of these is the watch itself or the import system. What it reads does not count."""


class _Real:
    """Keeps the real values as class attributes, because pyfakefs and mocks replace what a module holds by name."""

    separator = os.sep
    write_only = os.O_WRONLY


class Watch:
    """Watches this process for the changes, from its creation until `stop`."""

    def __init__(self, job: Job, changes: Changes) -> None:
        self.imported_modules: set[str] = set()
        """The paths of the changed modules that were imported, each after `IMPORTED`. The caller may clear this."""
        self.imported_names: set[str] = set()
        """The top-level names of all imports, also of those that failed."""
        self._job = job
        self._changes = changes
        self._reached: set[str] = set()
        """What `take` will return. The `FunctionWatch` adds to this very set, so it is never replaced."""
        self._loaded_paths: set[str] = set()
        """The paths of all changed modules that were ever imported."""
        self._paths_by_file_name: dict[str, list[str]] = defaultdict(list)
        for path in changes.files:
            _, _, file_name = path.rpartition("/")
            self._paths_by_file_name[file_name].append(path)
        self._sources = {path: read_file(f"{job.tree}/{path}") for path in changes.functions}
        self._barrier = Barrier()

        handlers = {
            **dict.fromkeys(STARTS_A_PROCESS, self._on_process),
            **dict.fromkeys(_LISTS_A_FOLDER, self._on_listing),
            **dict.fromkeys(_OPENS_A_FILE, self._on_open),
            "exec": self._on_exec,
            "import": self._on_import,
        }
        self._function_watch: FunctionWatch | None = None
        if any(changes.functions.values()):
            self._function_watch = FunctionWatch(self._reached, self._functions_in, self._statements_in, self._barrier)
            handlers.update(self._function_watch.handlers)
        self._note_loaded_modules()
        silent_calls.announce()
        self._stop_auditing = self._barrier.add_audit_hook(handlers)

    def take(self) -> list[str]:
        """Returns the changes that were run or read since this was last asked, and starts all counts afresh.

        They are the ids of functions and the paths of files, and may include `STARTED_A_PROCESS` and
        `RAN_ANOTHER_VERSION`.
        """
        with self._barrier:
            if self._function_watch:
                self._function_watch.arm()
        if self._barrier.take_missed():
            self._reached.update(self._changes.function_ids, self._changes.files, [STARTED_A_PROCESS])
            self._note_loaded_modules()
        if not self._reached:
            return []
        reached = list(self._reached)
        self._reached.difference_update(reached)  # Unlike `clear`, this keeps what another thread has just added.
        return reached

    def take_hits(self) -> dict[str, int] | None:
        """Returns how often each changed function and line ran since the last `take`, or None if nothing was counted.

        A call of `take` must follow.
        """
        with self._barrier:
            if self._function_watch and self._job.changed_statements:
                return self._function_watch.hits() or None
        return None

    @property
    def unseen(self) -> list[str]:
        """The changed functions of imported modules whose calls could not be noted."""
        watched = self._function_watch.watched if self._function_watch else set()
        unseen = []
        for path in self._loaded_paths:
            for function_id in self._changes.functions[path].values():
                if function_id not in watched:
                    unseen.append(function_id)
        return unseen

    def stop(self) -> None:
        self._stop_auditing()
        if self._function_watch:
            self._function_watch.stop()

    def _note_loaded_modules(self) -> None:
        """Notes the modules that were imported while nobody watched.

        What they have run so far is not known, so all their changed functions count as reached.
        """
        for name, module in loaded_modules().items():
            top_level_name, _, _ = name.partition(".")
            self.imported_names.add(top_level_name)
            file = file_of(module)
            path = self._note_module(file) if file else None
            if path:
                self._reached.update(self._changes.functions[path].values())

    def _note_module(self, file: str) -> str | None:
        """Notes that a module's file is loaded. Returns its path in the tree if it is a changed one, or else None."""
        path = self._path_if_changed(file)
        if path:
            self._loaded_paths.add(path)
            self.imported_modules.add(IMPORTED + path)
            if self._function_watch:
                self._function_watch.note_loaded(file)
        return path

    def _path_if_changed(self, file: str) -> str | None:
        """Returns the file's path in the tree, if it holds this tree's version of a changed module.

        If it holds another version, as a stale installed copy does, that is noted.
        """
        _, _, file_name = file.rpartition(_Real.separator)
        if file_name not in self._paths_by_file_name:
            return None
        for path in self._job.paths_for(file):
            if path not in self._sources:
                continue
            if read_file(file) != self._sources[path]:
                self._reached.add(RAN_ANOTHER_VERSION)
                return None
            return path
        return None

    def _functions_in(self, file: str) -> tuple[bytes, dict[int, str]]:
        """Returns a changed module's source, and the ids of its changed functions by their first lines."""
        path = self._path_if_changed(file)
        if not path:
            return b"", {}
        return self._sources[path], self._changes.functions[path]

    def _statements_in(self, file: str) -> dict[int, str]:
        """Returns the lines of a changed module that are to be counted, each with the id of its function."""
        path = self._path_if_changed(file) or ""
        return self._job.changed_statements.get(path, {})

    # The handlers of audit events follow. Each calls `source_of_the_event` itself, since that counts frames.

    def _on_exec(self, arguments: tuple[Any, ...]) -> None:
        code = arguments[0]
        if type(code) is not CodeType:
            return
        path = self._note_module(code.co_filename)
        if path and self._function_watch:
            self._function_watch.about_to_run(code)

    def _on_import(self, arguments: tuple[Any, ...]) -> None:
        module_name = arguments[0]
        top_level_name, _, _ = module_name.partition(".")
        self.imported_names.add(top_level_name)

    def _on_process(self, arguments: tuple[Any, ...]) -> None:
        self._reached.add(STARTED_A_PROCESS)

    def _on_listing(self, arguments: tuple[Any, ...]) -> None:
        """Counts a listing of any folder as a read of each file that only one tree has, modules aside."""
        if not self._changes.added_or_removed:
            return
        lister = source_of_the_event()
        if lister is None or not lister.co_filename.startswith(_NOT_THE_PROJECT):
            self._reached.update(path for path in self._changes.added_or_removed if not path.endswith(".py"))

    def _on_open(self, arguments: tuple[Any, ...]) -> None:
        """Notes a read of a changed file. Only its name is compared, since a link or a relative path may lead to it."""
        file = arguments[0]
        if isinstance(file, bytes):
            file = file.decode(errors="surrogateescape")
        if type(file).__module__.startswith("pathlib"):
            file = str(file)
        # Writing reads no change, though the name may fit: pytest writes a README.md into its cache.
        flags = arguments[2] if len(arguments) > 2 else None
        is_only_written = isinstance(flags, int) and flags & _Real.write_only
        if is_only_written or not isinstance(file, str):
            return
        # On Windows, a path may have both kinds of separator.
        _, _, file_name = file.rpartition(_Real.separator)
        _, _, file_name = file_name.rpartition("/")
        paths = self._paths_by_file_name.get(file_name)
        if not paths:
            return
        reader = source_of_the_event()
        if reader is None or not reader.co_filename.startswith(_NOT_THE_PROJECT):
            self._reached.update(paths)
