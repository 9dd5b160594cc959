"""Noting what runs, and what it reads: for each check, each shared fixture, and each statement at import."""

import contextlib
import dis
import os
import re
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Literal

from msgspec import Struct

from .. import system
from ..session.watch import STARTS_A_PROCESS
from . import sharing
from .calls import Calls

Readable = Literal["docs", "annotations"]
WHOLE_MODULE = 0
OUTSIDE_ANY_STATEMENT = ""
READERS: dict[Readable, set[str]] = {
    "docs": {"__doc__", "getdoc", "render_doc", "DocTestFinder", "testmod", "help"},
    "annotations": {"__annotations__", "get_type_hints", "get_annotations", "signature", "getfullargspec"}
    | {"builds", "from_type", "infer", "singledispatch", "singledispatchmethod"},
}
_OPENS = {"open", "sqlite3.connect", "ctypes.dlopen", "shutil.copyfile"}
_LISTS = {"os.listdir", "os.scandir"}
_TAKES_A_PATH = _OPENS | _LISTS
_AUDITED = _TAKES_A_PATH | STARTS_A_PROCESS | sharing.EVENTS
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
_TOOL = re.compile(r"pytest_maremark|-packages.(pluggy|hypothesis|xdist|.*pytest)")
_PYTESTS_PARSER = f"{os.sep}iniconfig{os.sep}"


class Trace(Struct, kw_only=True, omit_defaults=True):
    functions: dict[str, set[int]] = {}
    """By file, the first line of each piece of the project's code that ran."""
    files: set[str] = set()
    folders: set[str] = set()
    reads: set[Readable] = set()
    unknown: bool = False
    """It did something that cannot be followed, such as starting a process."""
    may_clash: bool = False
    """It wrote a file, or used a port or a service, that another process may want too."""

    def add(self, other: "Trace") -> None:
        for path, lines in other.functions.items():
            self.functions.setdefault(path, set()).update(lines)
        self.files |= other.files
        self.folders |= other.folders
        self.reads |= other.reads
        self.unknown |= other.unknown
        self.may_clash |= other.may_clash


@dataclass
class _Scope:
    trace: Trace = field(default_factory=Trace)
    codes: dict[int, CodeType] = field(default_factory=dict)


class Tracer:
    """While a module of the project is imported, each call is looked at, to learn which statement made it."""

    def __init__(self, tree: str) -> None:
        self._tree = tree + os.sep
        self._statements: dict[str, _Scope] = {}
        """By `path:line`."""
        self._scope = self._statements[OUTSIDE_ANY_STATEMENT] = _Scope()
        self._importing: set[FrameType] = set()
        self._known: dict[int, tuple[CodeType, str | None, list[Readable]]] = {}
        self._active = self._collects = False
        self._calls = Calls()
        self._temporary = tempfile.gettempdir()  # asked from the audit hook, it could wait for its own lock
        sys.addaudithook(self._audit)

    @contextlib.contextmanager
    def running(self, *, calls: bool = True) -> Iterator[None]:
        """Without `calls`, only files and processes are noted, which costs nothing."""
        outer = self._active, self._collects or bool(self._importing)
        self._active = True
        if calls and not outer[1]:
            self._begin_calls()
        try:
            yield
        finally:
            self._active = outer[0]
            if not outer[1] and (calls or self._collects or self._importing):
                threading.setprofile(None)
                self._scope.trace.unknown |= not self._collects  # the end of an import was missed
                self._harvest()

    def _begin_calls(self) -> None:
        threading.setprofile(self._in_thread)
        self._collect()

    def note_unknown(self) -> None:
        self._scope.trace.unknown = True

    @contextlib.contextmanager
    def scope(self) -> Iterator[Trace]:
        """The trace is whole on the way out."""
        outer = self._switch_to(_Scope())
        try:
            yield self._scope.trace
        finally:
            own = self._switch_to(outer)
            self._digest(own)
            own.trace.unknown |= bool(system.descendants())  # a helper that an earlier test started

    def _switch_to(self, scope: _Scope) -> _Scope:
        collected = self._harvest()
        left, self._scope = self._scope, scope
        if collected:
            self._collect()
        return left

    def _collect(self) -> None:
        self._collects = True
        self._calls.start()

    def _harvest(self) -> bool:
        """Stops collecting, and returns whether it was."""
        if not self._collects:
            return False
        self._collects, seen = False, self._calls.stop()
        self._scope.trace.unknown |= seen is None
        for code in seen or ():
            _, path, reads = self._known.get(id(code)) or self._classify(code)
            if path or reads:
                self._scope.codes[id(code)] = code
        return True

    def _in_thread(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call" and (self._importing or id(frame.f_code) not in self._scope.codes):
            self._note(frame, frame.f_code)

    def _follow_import(self, module: CodeType) -> None:
        """Where coverage holds the trace function, this takes the profile function, which is slower."""
        install, known = sys.settrace if sys.gettrace() is None else sys.setprofile, self._known

        def note(frame: FrameType, event: str, _: object) -> Any:
            code = frame.f_code
            if event == "call":
                _, path, reads = known.get(id(code)) or self._classify(code)
                if path or reads:
                    self._note(frame, code)
            elif event == "return" and code is module:
                install(None)
                self._importing.clear()
                self._collect()
            return note if code is module else None

        self._harvest()
        install(note)

    def take_statements(self) -> dict[str, Trace]:
        """What ran at import since this was last asked."""
        for scope in self._statements.values():
            self._digest(scope)
        taken = {place: scope.trace for place, scope in self._statements.items() if scope.trace != Trace()}
        self._statements = {OUTSIDE_ANY_STATEMENT: self._statements[OUTSIDE_ANY_STATEMENT]}
        self._statements[OUTSIDE_ANY_STATEMENT].trace = Trace()
        return taken

    def _note(self, frame: FrameType, code: CodeType) -> None:
        _, path, reads = self._known.get(id(code)) or self._classify(code)
        if path and code.co_name == "<module>":
            self._importing.add(frame)
            self._statements.setdefault(f"{path}:{WHOLE_MODULE}", _Scope()).codes[id(code)] = code
        statement = self._statement_of(frame.f_back) if (path or reads) and self._importing else None
        if statement:
            statement.codes[id(code)] = code
        if not statement or self._scope is not self._statements[OUTSIDE_ANY_STATEMENT]:
            self._scope.codes[id(code)] = code

    def _statement_of(self, frame: FrameType | None) -> _Scope | None:
        while frame is not None and frame not in self._importing:
            frame = frame.f_back
        if frame is None:
            return None
        return self._statements.setdefault(f"{self._known[id(frame.f_code)][1]}:{frame.f_lineno}", _Scope())

    def _classify(self, code: CodeType) -> tuple[CodeType, str | None, list[Readable]]:
        file, path = code.co_filename, self._in_tree(code.co_filename)
        is_tool = not path and (_is_standard(file) or _TOOL.search(file))
        is_function = bool(code.co_flags & 1)
        self._known[id(code)] = found = code, path, _reads_of(code) if path or (is_function and not is_tool) else []
        return found

    def _in_tree(self, file: str) -> str | None:
        if not file.startswith(self._tree) or "site-packages" in file[len(self._tree) :]:
            return None
        return os.path.normpath(file[len(self._tree) :]).replace(os.sep, "/")

    def _digest(self, scope: _Scope) -> None:
        for key in list(scope.codes):
            code, path, reads = self._known[key]
            scope.trace.reads.update(reads)
            if path:
                line = WHOLE_MODULE if code.co_name == "<module>" else code.co_firstlineno
                scope.trace.functions.setdefault(path, set()).add(line)
        scope.codes.clear()

    def _note_exec(self, code: object) -> None:
        is_module = isinstance(code, CodeType) and code.co_name == "<module>"
        if self._collects and isinstance(code, CodeType) and is_module and self._in_tree(code.co_filename):
            self._follow_import(code)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and threading.current_thread() is threading.main_thread():
            self._note_exec(arguments[0])
        if not self._active or event not in _AUDITED:
            return
        frame: FrameType | None = sys._getframe(1)
        trace = ((self._statement_of(frame) if self._importing else None) or self._scope).trace
        if event in sharing.EVENTS and not trace.may_clash:
            trace.may_clash = sharing.may_clash(event, arguments, self._temporary) and not _is_done_by_a_tool(frame)
        if event in STARTS_A_PROCESS:
            # Libraries ask `uname` or `git` a question as they are imported.
            at_import = trace is not self._scope.trace or self._scope is self._statements[OUTSIDE_ANY_STATEMENT]
            trace.unknown |= not at_import or "fork" in event or "python" in str(arguments[:2])
        elif event in _TAKES_A_PATH and isinstance(name := arguments[0] or ".", str | bytes | os.PathLike):
            absolute = os.path.realpath(os.fsdecode(name))
            path = self._in_tree(absolute + (os.sep if event in _LISTS else ""))
            if path and "__pycache__" not in path and not _is_done_by_a_tool(frame):
                (trace.folders if event in _LISTS else trace.files).add(path)


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD) and "site-packages" not in file


def _reads_of(code: CodeType) -> list[Readable]:
    """Not what it only sets, as a decorator may a docstring, or a class its own annotations."""
    by_getattr = {one for one in code.co_consts if isinstance(one, str) and one in ("__doc__", "__annotations__")}
    if not by_getattr and all(names.isdisjoint(code.co_names) for names in READERS.values()):
        return []
    not_loads = ("STORE", "DELETE") if code.co_flags & 1 else ("STORE", "DELETE", "IMPORT")
    loaded = by_getattr | {
        one.argval
        for one in dis.get_instructions(code)
        if one.opcode in dis.hasname
        and not one.opname.startswith(not_loads)
        and (one.opname, one.argval) != ("LOAD_NAME", "__annotations__")
    }
    return [kind for kind, names in READERS.items() if not names.isdisjoint(loaded)]


def _is_done_by_a_tool(frame: FrameType | None) -> bool:
    """By the import system, by pytest as it collects, or for a traceback or a warning."""
    while frame is not None and (_is_standard(file := frame.f_code.co_filename) or _PYTESTS_PARSER in file):
        if "importlib._bootstrap" in file and frame.f_back and "_bootstrap" in frame.f_back.f_code.co_filename:
            return True
        if file.endswith(("warnings.py", "traceback.py")):
            return True
        frame = frame.f_back
    return frame is None or bool(_TOOL.search(frame.f_code.co_filename))
