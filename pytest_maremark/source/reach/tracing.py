"""Noting what a process meets of a patch, and what else it runs and reads."""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Literal

from msgspec import Struct

from pytest_maremark import system
from pytest_maremark.effects import entering
from pytest_maremark.session.calls import Calls
from pytest_maremark.session.codes import module_files
from pytest_maremark.session.entries import RAN_ANOTHER_VERSION
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.job import Changes, Job
from pytest_maremark.session.watch import IMPORTED, STARTS_A_PROCESS, Watch

from . import sharing

Readable = Literal["docs", "annotations"]
READERS: dict[Readable, set[str]] = {
    "docs": {"__doc__", "getdoc", "render_doc", "DocTestFinder", "testmod", "help"},
    "annotations": {"__annotations__", "get_type_hints", "get_annotations", "signature", "getfullargspec"}
    | {"builds", "from_type", "infer", "singledispatch", "singledispatchmethod"},
}
"""Python tells nobody when such text is read, so code that has one of these names is taken to read it."""
_OPENS = {"open", "sqlite3.connect", "ctypes.dlopen", "shutil.copyfile"}
_LISTS = {"os.listdir", "os.scandir"}
_AUDITED = _OPENS | _LISTS | STARTS_A_PROCESS | sharing.EVENTS
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
_TOOLS = re.compile(r"pytest_maremark|-packages.(_pytest|pluggy|hypothesis|xdist|coverage|pytest_cov|iniconfig)\b")


class Trace(Struct, kw_only=True, omit_defaults=True):
    met: set[str] = set()
    """The changed functions that were called, the changed modules that were imported, and the changed files that
    were read or looked for."""
    functions: dict[str, set[int]] = {}
    """By file, the first line of each function of the project that ran."""
    files: set[str] = set()
    """Every file of the tree that was opened."""
    reads: set[Readable] = set()
    is_partial: bool = False
    """Some code ran unseen, as in a child process."""
    may_clash: bool = False
    """It wrote a file, or used a port or a service, that another process may want too."""

    def add(self, other: "Trace") -> None:
        for path, lines in other.functions.items():
            self.functions.setdefault(path, set()).update(lines)
        self.met |= other.met
        self.files |= other.files
        self.reads |= other.reads
        self.is_partial |= other.is_partial
        self.may_clash |= other.may_clash


TRACES_FILE = "traces"
"""In the folder of a session that traces its tests. Each line is a `TracedTest` as JSON."""


class TracedTest(Struct):
    test: str
    trace: Trace
    earlier: Trace
    """What its process had met before it."""


class Tracer:
    """It sees changed functions and files for as long as the process lives, and other calls only on request."""

    def __init__(self, tree: str, packages: dict[str, str], changes: Changes) -> None:
        self.words: set[str] = set()
        """The names and strings in the project's code whose calls were noted. The caller clears it for each item."""
        self._tree, self._changes, self._trace = tree + os.sep, changes, Trace()
        self._calls: Calls | None = None
        self._is_collecting = True
        self._temporary = entering.private_folder()  # asked from the audit hook, it could wait for its own lock
        self._watch = Watch(Job(tree=tree, packages=packages, seed=0), changes)
        self._changed = set(changes.files)
        self._others = {self._tree + path: path for path in changes.files if not path.endswith(".py")}
        self._opens = system.FileOpens(self._others)
        self._opened_by_a_tool: set[str] = set()
        self._sought = {path: path for path in self._others.values()} | changes.added_or_removed
        """The files that differ to one who only asks whether they are there, or for their size or mode."""
        self._barrier = Barrier()
        self._barrier.add_audit_hook({event: functools.partial(self._audit, event) for event in _AUDITED})
        if self._sought:
            self._note_searches()

    def note_calls(self) -> None:
        self._calls = self._calls or Calls()

    def stop_noting_calls(self) -> bool:
        """Returns whether they were being noted."""
        calls, self._calls = self._calls, None
        if calls is None:
            return False
        seen = calls.stop()
        self._trace.is_partial |= seen is None
        for code in seen or ():
            self._note_call(code)
        return True

    def forget_what_plugins_opened(self) -> None:
        """As it loads, pytest-benchmark has git read every file. That is nothing to the project if it has not begun."""
        if not any(self._in_tree(file) for file in module_files().values()):
            self._opens.take()

    def forget_processes(self) -> None:
        self._trace.is_partial = False

    def take(self) -> Trace:
        """Returns what has happened since this was last asked."""
        was_noting = self.stop_noting_calls()
        self._note_opens()
        trace, self._trace, self._is_collecting = self._trace, Trace(), False
        met = {*self._watch.take(), *self._watch.imported_modules}
        self._watch.imported_modules.clear()
        trace.met |= (met & self._changes.function_ids) | {name for name in met if name.startswith(IMPORTED)}
        trace.met.update(self._watch.unseen)
        trace.is_partial |= RAN_ANOTHER_VERSION in met or bool(system.descendants())
        if self._barrier.take_missed():  # as when a test's mock of `os.path` raised
            trace.is_partial = trace.may_clash = True
            trace.met.update(self._changed)
        if trace.is_partial:  # the system tells of a child's opens, but not of its searches
            trace.met.update(self._changes.added_or_removed, () if self._opens.is_working else self._others.values())
        if was_noting:
            self.note_calls()
        return trace

    def _note_call(self, code: CodeType) -> None:
        path = self._in_tree(code.co_filename)
        is_function = bool(code.co_flags & 1)
        if path or (is_function and not (_is_standard(code.co_filename) or _TOOLS.search(code.co_filename))):
            words = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
            # The body of a module or a class names its own docstring and annotations, since it stores them.
            own = set() if is_function else {"__doc__", "__annotations__"} - _loaded_as_attributes(code)
            self._trace.reads.update(kind for kind, names in READERS.items() if not names.isdisjoint(words - own))
            if path and is_function:
                self._trace.functions.setdefault(path, set()).add(code.co_firstlineno)
                self.words |= words

    def _in_tree(self, file: str) -> str | None:
        if not (file + os.sep).startswith(self._tree) or "site-packages" in file[len(self._tree) :]:
            return None
        return os.path.normpath(file[len(self._tree) :]).replace(os.sep, "/")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        trace, frame = self._trace, sys._getframe(2)
        if event in sharing.EVENTS and not trace.may_clash and sharing.may_clash(event, arguments, self._temporary):
            trace.may_clash = not self._is_done_by_a_tool(frame)
        if event in STARTS_A_PROCESS:
            # Libraries ask `uname` or `ldconfig` a question as they are imported.
            is_a_question = self._is_collecting and "os.fork" not in event and "python" not in str(arguments[:2])
            trace.is_partial |= not is_a_question or bool(self._in_tree(_caller_of(frame)))
        elif event in _OPENS | _LISTS and (path := self._path_of(arguments[0] or ".")):
            if event in _LISTS:
                self._note_search(path, frame, is_listing=True)
            elif not self._is_done_by_a_tool(frame):
                trace.files.add(path)
                trace.met |= {path} & self._changed
            elif self._tree + path in self._others:
                self._note_opens()
                self._opened_by_a_tool.add(path)

    def _note_opens(self) -> None:
        """The system also sees what native code and child processes open."""
        self._trace.met |= {self._others[file] for file in self._opens.take()} - self._opened_by_a_tool
        self._opened_by_a_tool.clear()

    def _path_of(self, name: object) -> str | None:
        if not isinstance(name, str | bytes | os.PathLike):
            return None
        path = self._in_tree(os.path.abspath(os.fsdecode(name)))
        return path if path and "__pycache__" not in path else None

    def _note_searches(self) -> None:
        """Python audits none of these calls."""
        for name in ("stat", "lstat", "access"):
            original = getattr(os, name)
            setattr(os, name, noting := self._noting(original))
            for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
                abilities |= {noting} if original in abilities else set()
        sys.meta_path.insert(0, self)

    def _noting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def noting(path: object, *arguments: Any, **options: Any) -> Any:
            with self._barrier:
                if inside := self._path_of(path):
                    self._note_search(inside, sys._getframe(1), is_listing=False)
            return original(path, *arguments, **options)

        return noting

    def _note_search(self, path: str, frame: FrameType, *, is_listing: bool) -> None:
        # A listing tells which files there are. Code that gets its entries can also ask them for their sizes, unseen.
        sees_entries = self._in_tree(frame.f_code.co_filename)
        sought = self._sought if sees_entries or not is_listing else self._changes.added_or_removed
        found = {
            changed
            for changed, top in sought.items()
            if f"{path}/".startswith(f"{top}/") or (is_listing and path == (top.rpartition("/")[0] or "."))
        }
        if found and not self._is_done_by_a_tool(frame):
            self._trace.met |= found

    def find_spec(self, name: str, *_: object) -> None:
        """As a finder that finds nothing, it learns of each import of a module that the patch has removed."""
        with self._barrier:
            self._note_import(name)

    def _note_import(self, name: str) -> None:
        for path, top in self._changes.added_or_removed.items():
            names = {
                part.partition(".")[0]
                for part in (path.removesuffix("/__init__.py"), top)
                for part in part.split("/")[-1:]
            }
            if name.rpartition(".")[2] in names and not os.path.lexists(self._tree + path):
                self._trace.met.add(path)

    def _is_done_by_a_tool(self, frame: FrameType | None) -> bool:
        """By the import system, by pytest or Hypothesis, or for a traceback or a warning."""
        while frame is not None and (_is_standard(file := frame.f_code.co_filename) or file == __file__):
            if "importlib._bootstrap" in file and frame.f_back and "_bootstrap" in frame.f_back.f_code.co_filename:
                return True
            if file.endswith(("warnings.py", "traceback.py")) or file == __file__:
                return True
            frame = frame.f_back
        # A thread with none but Python's own frames, as in a pool, may well work for the project.
        caller = frame.f_code.co_filename if frame else ""
        return not self._in_tree(caller) and bool(_TOOLS.search(caller))


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD) and "site-packages" not in file


def _caller_of(frame: FrameType | None) -> str:
    """Returns the file of the innermost code that is neither Python's nor ours."""
    while frame is not None and (_is_standard(file := frame.f_code.co_filename) or "maremark_escapes" in file):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""


def _loaded_as_attributes(code: CodeType) -> set[str]:
    import dis

    if {"__doc__", "__annotations__"}.isdisjoint(code.co_names):
        return set()
    loads = (step for step in dis.get_instructions(code) if step.opname in ("LOAD_ATTR", "LOAD_NAME", "LOAD_METHOD"))
    return {step.argval for step in loads if (step.opname, step.argval) != ("LOAD_NAME", "__annotations__")}
