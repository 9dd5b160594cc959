"""Noting which changes a session meets, without slowing it or showing to its tests.

The audit hook calls nothing that a test could have replaced with a mock. Where it is cut short, as at the end of
the stack, the test counts as having met every change.
"""

import os
import sys
from collections import defaultdict
from types import CodeType
from typing import Any

from .codes import file_of, loaded_modules, read_file
from .entries import RAN_ANOTHER_VERSION, STARTED_A_PROCESS
from .faults import Barrier
from .job import Changes, Job
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


if sys.version_info >= (3, 12):
    from .monitoring import FunctionWatch
else:
    from .probes import FunctionWatch

STARTS_A_PROCESS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "os.exec", "os.spawn"}
STARTS_A_PROCESS |= {"_posixsubprocess.fork_exec"}  # as multiprocessing does by default from Python 3.14
_NOT_THE_PROJECT = (os.path.dirname(__file__), "<frozen importlib")
IMPORTED = "import "
"""Before the path of a changed module that was imported."""


class _Real:
    """Class attributes, because pyfakefs and mocks replace what a module holds by name."""

    frame = staticmethod(sys._getframe)
    separator, write_only = os.sep, os.O_WRONLY


class Watch:
    def __init__(self, job: Job, changes: Changes) -> None:
        self._job, self._changes = job, changes
        self._met: set[str] = set()
        self.imported_modules: set[str] = set()
        self.imported_names: set[str] = set()
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in changes.files:
            self._by_name[path.rpartition("/")[2]].append(path)
        self._sources = {path: read_file(f"{job.tree}/{path}") for path in changes.functions}
        self._barrier = Barrier()
        self._functions: FunctionWatch | None = None
        if any(changes.functions.values()):
            self._functions = FunctionWatch(self._met, self._functions_in, self._statements_in, self._barrier)
        self._loaded: set[str] = set()
        handlers = {
            **dict.fromkeys(STARTS_A_PROCESS, self._on_process),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._on_listing),
            **dict.fromkeys(("open", "sqlite3.connect", "ctypes.dlopen"), self._on_open),
            "exec": self._on_exec,
            "import": self._on_import,
            **(self._functions.handlers if self._functions else {}),
        }
        self._note_loaded_modules()
        self._stop_auditing = self._barrier.add_audit_hook(handlers)

    def _note_loaded_modules(self) -> None:
        """For those that were imported unwatched. What they have run so far is not known."""
        for name, module in loaded_modules().items():
            self.imported_names.add(name.partition(".")[0])
            if (file := file_of(module)) and (own := self._note_module(file)):
                self._met.update(self._changes.functions[own].values())

    def take(self) -> list[str]:
        """What was met since this was last asked."""
        with self._barrier:
            if self._functions:
                self._functions.arm()
        if self._barrier.take_missed():
            self._met.update(self._changes.function_ids, self._changes.files, [STARTED_A_PROCESS])
            self._note_loaded_modules()
        if not self._met:
            return []
        met = list(self._met)
        self._met.difference_update(met)
        return met

    def take_hits(self) -> dict[str, int] | None:
        """How often each changed function and line was come to since `take`, which must follow this."""
        with self._barrier:
            if self._functions and self._job.changed_statements:
                return self._functions.hits() or None
        return None

    @property
    def unseen(self) -> list[str]:
        """Changed functions of imported modules, whose calls could not be noted."""
        watched = self._functions.watched if self._functions else ()
        return [name for path in self._loaded for name in self._changes.functions[path].values() if name not in watched]

    def stop(self) -> None:
        self._stop_auditing()
        if self._functions:
            self._functions.stop()

    def _changed_module(self, file: str) -> str | None:
        """Its path in the tree, if the file holds the patch's version of a changed module."""
        if file.rpartition(_Real.separator)[2] not in self._by_name:
            return None
        path = next((path for path in self._job.paths_for(file) if path in self._sources), None)
        if path and read_file(file) != self._sources[path]:
            self._met.add(RAN_ANOTHER_VERSION)
            return None
        return path

    def _functions_in(self, file: str) -> tuple[bytes, dict[int, str]]:
        path = self._changed_module(file)
        return (self._sources[path], self._changes.functions[path]) if path else (b"", {})

    def _statements_in(self, file: str) -> dict[int, str]:
        return self._job.changed_statements.get(self._changed_module(file) or "", {})

    def _note_module(self, file: str) -> str | None:
        if path := self._changed_module(file):
            self._loaded.add(path)
            self.imported_modules.add(IMPORTED + path)
            if self._functions:
                self._functions.loaded(file)
        return path

    def _on_exec(self, arguments: tuple[Any, ...]) -> None:
        code = arguments[0]
        if type(code) is CodeType and self._note_module(code.co_filename) and self._functions:
            self._functions.about_to_run(code)

    def _on_import(self, arguments: tuple[Any, ...]) -> None:
        self.imported_names.add(arguments[0].partition(".")[0])

    def _on_process(self, arguments: tuple[Any, ...]) -> None:
        self._met.add(STARTED_A_PROCESS)

    def _on_listing(self, arguments: tuple[Any, ...]) -> None:
        if self._changes.added_or_removed and not _is_done_by(*_NOT_THE_PROJECT):
            self._met.update(path for path in self._changes.added_or_removed if not path.endswith(".py"))

    def _on_open(self, arguments: tuple[Any, ...]) -> None:
        """A file is known by its name alone, since a link or a relative path may lead to it."""
        name = arguments[0]
        name = name.decode(errors="surrogateescape") if isinstance(name, bytes) else name
        name = str(name) if type(name).__module__.startswith("pathlib") else name
        # pytest writes a README.md into its cache.
        is_only_written = len(arguments) > 2 and isinstance(arguments[2], int) and arguments[2] & _Real.write_only
        if isinstance(name, str) and not is_only_written:
            paths = self._by_name.get(name.rpartition(_Real.separator)[2].rpartition("/")[2])
            if paths and not _is_done_by(*_NOT_THE_PROJECT):
                self._met.update(paths)


def _is_done_by(*files: str) -> bool:
    """Asked by a handler, about the code that raised its event."""
    caller = _Real.frame(2).f_back
    return caller is not None and caller.f_code.co_filename.startswith(files)
