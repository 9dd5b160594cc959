"""Notes, inside a process of the patch, which changes it reaches, and what else it runs and reads.

A `Tracer` gathers from five sources, and `take` hands over what they saw as a `Trace`.

| Source | It sees |
|---|---|
| a `Watch`, as in the user's run | calls of changed functions, and imports of changed modules |
| `Calls`, on request | every function that runs |
| an audit hook | opened files, listed folders, new processes, and the use of what others may share |
| wrappers of `os.stat` and its like, and an import finder | a search for a changed, added or removed file |
| the system's `FileOpens` | opens of changed files by native code and by child processes |

What *tools* do is left out: pytest, Hypothesis and the import system read files for reasons of their own.

The hook, the wrappers and the finder run in the middle of the project's code, very often and at any depth of the
stack. So they are not split into more functions than they have. They must also stay in this file, since
`_is_done_by_a_tool` knows the tracer's frames by `__file__`.

A `Barrier` (`session/faults.py`) surrounds them, so that an error of ours never reaches the project's code.
"""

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
    "annotations": {
        *("__annotations__", "get_type_hints", "get_annotations", "signature", "getfullargspec"),
        *("builds", "from_type", "infer", "singledispatch", "singledispatchmethod"),
    },
}
"""Python tells nobody when such text is read, so code that has one of these names is taken to read it."""
_STORED_BY_A_BODY = {"__doc__", "__annotations__"}
"""The body of a module or a class has these names even if it does not read them, since it stores them."""
_CO_OPTIMIZED = 1
"""This flag is set on the code of a function, and not on the body of a module or a class."""

_OPENS_A_FILE = {"open", "sqlite3.connect", "ctypes.dlopen", "shutil.copyfile"}
_LISTS_A_FOLDER = {"os.listdir", "os.scandir"}
_AUDITED_EVENTS = _OPENS_A_FILE | _LISTS_A_FOLDER | STARTS_A_PROCESS | sharing.EVENTS

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
_TOOLS = re.compile(r"pytest_maremark|-packages.(_pytest|pluggy|hypothesis|xdist|coverage|pytest_cov|iniconfig)\b")
"""Matches the files of the tools that run the tests, ours included."""
_WRAPPERS_OF_OURS = ("maremark_escapes.py", "silent_calls.py")
"""These files stand between a caller and the function that starts a program."""

TRACES_FILE = "traces"
"""A session that traces its tests writes this file in its folder. Each line is a `TracedTest` as JSON."""


class Trace(Struct, kw_only=True, omit_defaults=True):
    """What a process did in some span of time, such as one check. Paths start from the tree."""

    touched_changes: set[str] = set()
    """The changes that it reached.

    These are the ids of changed functions that were called, the paths of changed files that were read or looked for,
    and the paths of changed modules that were imported, each after the prefix `IMPORTED`.
    """
    functions: dict[str, set[int]] = {}
    """For each file, the first line of each function of the project that ran."""
    files: set[str] = set()
    """Every file of the tree that was opened."""
    reads: set[Readable] = set()
    """The kinds of text that the code which ran may have read."""
    is_partial: bool = False
    """Whether some code ran unseen, as in a child process."""
    may_clash: bool = False
    """Whether it wrote a file, or used a port or a service, that another process may want too."""

    def add(self, other: "Trace") -> None:
        """Merges the other trace into this one."""
        for path, first_lines in other.functions.items():
            self.functions.setdefault(path, set()).update(first_lines)
        self.touched_changes |= other.touched_changes
        self.files |= other.files
        self.reads |= other.reads
        self.is_partial = self.is_partial or other.is_partial
        self.may_clash = self.may_clash or other.may_clash


class TracedTest(Struct):
    """The trace of one ordinary test, which is one line of `TRACES_FILE`."""

    test: str
    trace: Trace
    earlier: Trace
    """What the test's process had reached before the test began."""


class Tracer:
    """Sees changed functions and files for as long as the process lives, and other calls only on request."""

    def __init__(self, tree: str, packages: dict[str, str], changes: Changes) -> None:
        """Starts tracing at once. `tree` is the folder of the patch's tree."""
        self.words: set[str] = set()
        """The names and strings in the project's code whose calls were noted. The caller clears it for each item."""
        self._tree_prefix = tree + os.sep
        self._changes = changes
        self._trace = Trace()
        self._calls: Calls | None = None
        self._is_collecting = True
        # The folder is found in advance, since from the audit hook that call could wait for its own lock.
        self._temporary_folder = entering.private_folder()
        self._watch = Watch(Job(tree=tree, packages=packages, seed=0), changes)

        self._changed_files = set(changes.files)
        self._changed_data = {self._tree_prefix + path: path for path in changes.files if not path.endswith(".py")}
        """The path of each changed file that is not a module, by its absolute name."""
        self._system_opens = system.FileOpens(self._changed_data)
        self._opened_by_a_tool: set[str] = set()
        """The changed data whose next report by the system is only the echo of a tool's open."""
        self._visible_to_searches = {path: path for path in self._changed_data.values()} | changes.added_or_removed
        """The files that differ even to code that only asks whether they are there, or for their size or mode.

        Each has the outermost folder that was added or removed with it, or else its own path.
        """

        self._barrier = Barrier()
        self._barrier.add_audit_hook({event: functools.partial(self._audit, event) for event in _AUDITED_EVENTS})
        if self._visible_to_searches:
            self._watch_searches()

    def note_calls(self) -> None:
        """Starts to note every function that runs, unless that is being done already."""
        if self._calls is None:
            self._calls = Calls()

    def stop_noting_calls(self) -> bool:
        """Puts the calls that were noted into the trace. Returns whether they were being noted."""
        calls = self._calls
        if calls is None:
            return False
        self._calls = None
        called_code = calls.stop()
        if called_code is None:  # Another tool took the means by which calls are noted.
            self._trace.is_partial = True
        else:
            for code in called_code:
                self._note_call(code)
        return True

    def forget_what_plugins_opened(self) -> None:
        """Drops the opens that the system has seen, if none of the project's modules has been imported yet.

        As it loads, pytest-benchmark has git read every file. That cannot affect a project that has not begun.
        """
        has_project_begun = any(self._path_in_tree(file) for file in module_files().values())
        if not has_project_begun:
            self._system_opens.take()

    def forget_processes(self) -> None:
        """Makes the current trace count as whole again, after the worker has started a process for its own ends."""
        self._trace.is_partial = False

    def take(self) -> Trace:
        """Returns what has happened since this was last asked. The first call marks the end of collection."""
        was_noting_calls = self.stop_noting_calls()
        self._note_system_opens()
        trace = self._trace
        self._trace = Trace()
        self._is_collecting = False

        watched = {*self._watch.take(), *self._watch.imported_modules}
        self._watch.imported_modules.clear()
        called_functions = watched & self._changes.function_ids
        imported_modules = {entry for entry in watched if entry.startswith(IMPORTED)}
        trace.touched_changes.update(called_functions, imported_modules, self._watch.unseen)
        if RAN_ANOTHER_VERSION in watched or system.descendants():
            trace.is_partial = True

        if self._barrier.take_missed():
            # A hook was cut short, as when a test's mock of `os.path` raised, so the worst is assumed.
            trace.is_partial = True
            trace.may_clash = True
            trace.touched_changes.update(self._changed_files)
        if trace.is_partial:
            # The system tells of a child's opens, but not of its searches.
            trace.touched_changes.update(self._changes.added_or_removed)
            if not self._system_opens.is_working:
                trace.touched_changes.update(self._changed_data.values())

        if was_noting_calls:
            self.note_calls()
        return trace

    # Calls

    def _note_call(self, code: CodeType) -> None:
        """Notes code that ran. Of a library's function, it only notes whether that reads docstrings or annotations."""
        file = code.co_filename
        path = self._path_in_tree(file)
        is_function = bool(code.co_flags & _CO_OPTIMIZED)
        if not path and (not is_function or _is_standard(file) or _TOOLS.search(file)):
            return

        strings = [constant for constant in code.co_consts if isinstance(constant, str)]
        words = {*code.co_names, *strings}
        words_read = words if is_function else words - _only_stored_by(code)
        for kind, readers in READERS.items():
            if not readers.isdisjoint(words_read):
                self._trace.reads.add(kind)

        if path and is_function:
            self._trace.functions.setdefault(path, set()).add(code.co_firstlineno)
            self.words |= words

    # Files and processes

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Handles one audit event. The barrier's hook must call it directly, or the frame would be the wrong one."""
        trace = self._trace
        frame = sys._getframe(2)  # This is the code that raised the event, two frames up, past the barrier's hook.
        could_be_first_clash = event in sharing.EVENTS and not trace.may_clash
        if could_be_first_clash and sharing.may_clash(event, arguments, self._temporary_folder):
            trace.may_clash = not self._is_done_by_a_tool(frame)

        if event in STARTS_A_PROCESS:
            # Libraries ask `uname` or `ldconfig` a question as they are imported, which runs none of the project.
            # `fork_exec` first names every place on PATH where the program may lie, which says nothing of what runs.
            command = arguments[1:2] if event.endswith("fork_exec") else arguments[:2]
            may_be_a_question = self._is_collecting and "os.fork" not in event and "python" not in str(command)
            if not may_be_a_question or self._path_in_tree(_file_of_caller(frame)):
                trace.is_partial = True
            return
        if event not in _OPENS_A_FILE and event not in _LISTS_A_FOLDER:
            return

        path = self._path_of_argument(arguments[0] or ".")
        if not path:
            return
        if event in _LISTS_A_FOLDER:
            self._note_search(path, frame, is_listing=True)
        elif not self._is_done_by_a_tool(frame):
            trace.files.add(path)
            if path in self._changed_files:
                trace.touched_changes.add(path)
        elif self._tree_prefix + path in self._changed_data:
            # The system will report the tool's open too. Earlier opens are taken first, so that they still count.
            self._note_system_opens()
            self._opened_by_a_tool.add(path)

    def _note_system_opens(self) -> None:
        """Notes the changed data that the system saw opened, which includes opens by native code and by children."""
        opened = {self._changed_data[file] for file in self._system_opens.take()}
        self._trace.touched_changes |= opened - self._opened_by_a_tool
        self._opened_by_a_tool.clear()

    # Searches for files

    def _watch_searches(self) -> None:
        """Wraps the functions that ask about a file, and joins the import finders. Python audits neither."""
        for name in ("stat", "lstat", "access"):
            original = getattr(os, name)
            wrapper = self._wrap_search(original)
            setattr(os, name, wrapper)
            # Code looks a function up in these sets to learn which arguments it takes on this system.
            for supporting_functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
                if original in supporting_functions:
                    supporting_functions.add(wrapper)
        sys.meta_path.insert(0, self)

    def _wrap_search(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def noting(path: object, *arguments: Any, **options: Any) -> Any:
            with self._barrier:
                path_in_tree = self._path_of_argument(path)
                if path_in_tree:
                    self._note_search(path_in_tree, sys._getframe(1), is_listing=False)
            return original(path, *arguments, **options)

        return noting

    def _note_search(self, path: str, frame: FrameType, *, is_listing: bool) -> None:
        """Notes the changes that the code in `frame` can see by asking about `path`, or by listing it as a folder."""
        # A listing only tells which files there are. But where the project's own code gets the entries, it can also
        # ask them for their sizes, unseen.
        is_by_the_project = self._path_in_tree(frame.f_code.co_filename)
        only_sees_names = is_listing and not is_by_the_project
        visible = self._changes.added_or_removed if only_sees_names else self._visible_to_searches

        seen_changes = set()
        for changed_file, outermost in visible.items():
            asks_about_it = f"{path}/".startswith(f"{outermost}/")
            lists_it = is_listing and path == (outermost.rpartition("/")[0] or ".")
            if asks_about_it or lists_it:
                seen_changes.add(changed_file)
        if seen_changes and not self._is_done_by_a_tool(frame):
            self._trace.touched_changes |= seen_changes

    def find_spec(self, name: str, *_: object) -> None:
        """Makes the tracer an import finder that finds nothing. So it learns of each import of a removed module."""
        with self._barrier:
            self._note_import(name)

    def _note_import(self, dotted_name: str) -> None:
        """Notes each removed file that the import may have been looking for, going by the last part of its name."""
        wanted = dotted_name.rpartition(".")[2]
        for path, outermost in self._changes.added_or_removed.items():
            module_name = path.removesuffix("/__init__.py").rpartition("/")[2].partition(".")[0]
            outermost_name = outermost.rpartition("/")[2].partition(".")[0]
            if wanted in (module_name, outermost_name) and not os.path.lexists(self._tree_prefix + path):
                self._trace.touched_changes.add(path)

    # Whose file, and whose frame

    def _path_in_tree(self, file: str) -> str | None:
        """Returns the path in the tree for an absolute name, or None if it lies outside or in an installed package."""
        if not (file + os.sep).startswith(self._tree_prefix):
            return None
        relative = file[len(self._tree_prefix) :]
        if "site-packages" in relative:
            return None
        return os.path.normpath(relative).replace(os.sep, "/")

    def _path_of_argument(self, argument: object) -> str | None:
        """Returns the path in the tree that was given to a call such as `open`. Descriptors and bytecode give None."""
        if not isinstance(argument, str | bytes | os.PathLike):
            return None
        path = self._path_in_tree(os.path.abspath(os.fsdecode(argument)))
        if not path or "__pycache__" in path:
            return None
        return path

    def _is_done_by_a_tool(self, frame: FrameType | None) -> bool:
        """Says whether the frame works for the import system, a tool, the tracer itself, a traceback or a warning.

        It climbs out of the standard library to the first other caller, and judges that one.
        """
        while frame is not None:
            file = frame.f_code.co_filename
            if file == __file__:
                return True
            if not _is_standard(file):
                return not self._path_in_tree(file) and bool(_TOOLS.search(file))
            caller = frame.f_back
            # One frame of importlib alone may be the project's call of a loader, as through `pkgutil.get_data`.
            if "importlib._bootstrap" in file and caller and "_bootstrap" in caller.f_code.co_filename:
                return True
            if file.endswith(("warnings.py", "traceback.py")):
                return True
            frame = caller
        # A thread with none but Python's own frames, as in a pool, may well work for the project.
        return False


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file


def _file_of_caller(frame: FrameType | None) -> str:
    """Returns the file of the innermost code that is neither Python's nor our wrapper of child processes."""
    while frame is not None:
        file = frame.f_code.co_filename
        if not _is_standard(file) and not file.endswith(_WRAPPERS_OF_OURS):
            return file
        frame = frame.f_back
    return ""


def _only_stored_by(body: CodeType) -> set[str]:
    """Returns which of `__doc__` and `__annotations__` the body of a module or a class does not read."""
    import dis

    unread = set(_STORED_BY_A_BODY)
    if unread.isdisjoint(body.co_names):
        return unread
    for instruction in dis.get_instructions(body):
        is_a_load = instruction.opname in ("LOAD_ATTR", "LOAD_NAME", "LOAD_METHOD")
        # A body loads its own `__annotations__` in order to store each annotation in it.
        stores_an_annotation = instruction.opname == "LOAD_NAME" and instruction.argval == "__annotations__"
        if is_a_load and not stores_an_annotation:
            unread.discard(instruction.argval)
    return unread
