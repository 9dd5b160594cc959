"""Confines a process with audit hooks, where the system has no means to do it.

Python raises an audit event before it opens a file, connects or sends a signal. The guard's hook refuses the call by
raising PermissionError, and adds a note to the run's log.

A hook sees only what Python itself does. So the guard also refuses whatever could get past it: a child process, a
descriptor of a folder outside, SQL that opens a file, and compiled code that is not known to keep to computing.

The handlers must stay in this file, since `_calling_file` recognises their frames by its name.

To *confine* a process is to keep it from any effect outside the folders and ports that its *permit* names (see
`permits.py`). A *barrier*, which our other hooks have, would swallow a handler's exceptions (see `session/faults.py`).
"""

import errno
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType
from typing import Any, NoReturn

from pytest_maremark.session import silent_calls
from pytest_maremark.session.codes import module_files
from pytest_maremark.session.listening import listen_to
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .actions import LOOKS_UP_A_HOST, SENDS, STARTS_A_PROGRAM, USES_A_FILE, Real, absolute, files_used_by
from .bound_sockets import BoundSockets
from .boundary import Boundary, Change, is_bytecode, is_loopback, unavoidable_error
from .notes import Effect, Log, Note
from .permits import Permit

__builtins__ = REAL_BUILTINS

_COMPUTING_PACKAGES = {
    "charset_normalizer",
    "contourpy",
    "coverage",
    "greenlet",
    "hypothesis",
    "kiwisolver",
    "markupsafe",
    "matplotlib",
    "msgspec",
    "numpy",
    "orjson",
    "pandas",
    "pydantic_core",
    "pytest_codspeed",
    "regex",
    "rpds",
    "scipy",
    "sqlalchemy",
    "tomli",
    "ujson",
    "wrapt",
    "yaml",
}
"""The compiled parts of these packages reach files and sockets only through Python, so they may be loaded."""
_UNAUDITED_STANDARD_MODULES = {"_dbm", "_gdbm", "_tkinter"}
"""These compiled modules of the standard library have effects without raising audit events."""

_SENDS_A_SIGNAL = ("os.kill", "os.killpg")
_FORKS = ("os.fork", "os.forkpty")
_CALLS_NATIVE_CODE = (
    "ctypes.dlsym",
    "ctypes.call_function",
    "sqlite3.load_extension",
    "syslog.syslog",
    "_winapi.CreateFile",
    "_winapi.CreateJunction",
    "_winapi.TerminateProcess",
    "winreg.CreateKey",
    "winreg.SetValue",
    "winreg.DeleteKey",
    "winreg.DeleteValue",
)
_HARMLESS_NATIVE_FUNCTIONS = {
    "GetLastError",
    "GetStdHandle",
    "GetConsoleMode",
    "GetConsoleScreenBufferInfo",
    "SetConsoleMode",
    "SetConsoleTextAttribute",
    "SetConsoleCursorPosition",
    "SetConsoleTitleW",
    "FillConsoleOutputAttribute",
    "FillConsoleOutputCharacterA",
}
"""On Windows, ctypes itself and pytest's colorama look these up. They reach nothing but the process's console."""
_ACTS_ON_A_LINK_ITSELF = ("os.rename", "os.remove", "os.symlink")
_SQL_THAT_OPENS_A_FILE = re.compile(r"\bATTACH\b|\bVACUUM\b[^;]*\bINTO\b", re.IGNORECASE)
"""SQLite opens that file without an audit event. Its name may be any expression, so it cannot be checked."""

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OUR_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_ASKS_GIT = os.path.join(_OUR_PACKAGE, "source", "trees", "git.py")
_ASKS_THE_SYSTEM = os.path.join(_STANDARD_LIBRARY, "platform.py")
"""Only code in these two files may start a program. The second runs `ver` or `uname`, as many libraries load."""
_KEEPS_CALLS = os.path.join(_OUR_PACKAGE, "costs", "inside", "keeper.py")
"""Code in this file signals only its own forks, which not every system can confirm."""
_FILES_OF_OUR_HOOKS = (__file__, silent_calls.__file__, "maremark_escapes.py")


class Guard:
    """Refuses each audited call by which this process could have an effect outside what its permit gives it."""

    def __init__(self, permit: Permit) -> None:
        self._log = Log(permit.log)
        self._is_sealed = False
        self._boundary = Boundary(permit.own_folders)
        self._bound_sockets = BoundSockets(permit.gate_ports)
        self._pid = os.getpid()
        self._realpath: Callable[[str], str] = os.path.realpath  # A test may replace the one in `os.path`.
        self._handlers: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            **dict.fromkeys(USES_A_FILE, self._on_file),
            **dict.fromkeys(SENDS, self._on_send),
            **dict.fromkeys(LOOKS_UP_A_HOST, self._on_look_up),
            **dict.fromkeys(STARTS_A_PROGRAM, self._on_program),
            **dict.fromkeys(_SENDS_A_SIGNAL, self._on_signal),
            **dict.fromkeys(_CALLS_NATIVE_CODE, self._on_native_call),
            "socket.bind": self._on_bind,
            "import": self._on_import,
        }

    def start(self) -> None:
        """Confines this process for the rest of its life.

        Raises PermissionError if the process has already loaded compiled code that could get past the hooks.
        """
        for name, file in module_files().items():
            self._on_import("import", (name, file))
        silent_calls.announce()
        self._listen_to_sqlite()
        handlers = self._handlers

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            # No barrier stands here. A fault in a handler stops the call too, which is the safe way to be wrong.
            if event in handlers:
                handlers[event](event, arguments)

        sys.addaudithook(audit)

    def _listen_to_sqlite(self) -> None:
        """Has each statement checked. SQLite's own authorizer could deadlock threads that share a connection."""
        try:
            import _sqlite3
        except ImportError:  # Python can be built without it.
            return
        for sqlite_class in (_sqlite3.Connection, _sqlite3.Cursor):
            for method_name in ("execute", "executemany", "executescript"):
                listen_to(sqlite_class, method_name, self._on_sql)

    def _on_sql(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        for statement in arguments[1:2]:  # It follows the connection or the cursor, unless the call is wrong.
            if isinstance(statement, str) and _SQL_THAT_OPENS_A_FILE.search(statement):
                self._refuse("native")

    def seal(self) -> None:
        """From now on refuses every write and connection, even in the run's own folders, and notes no refusal.

        This is for a fork that must not disturb the run from which it came.
        """
        self._is_sealed = True

    def forbid_processes(self) -> None:
        """From now on refuses every fork and every signal."""
        self._handlers.update(dict.fromkeys((*_FORKS, *_SENDS_A_SIGNAL), self._on_other_process))

    def _refuse(self, effect: Effect, target: str = "") -> NoReturn:
        self._log_and_raise(Note(effect, target, was_refused=True))

    def _log_and_raise(self, refusal: Note) -> NoReturn:
        if not (self._is_sealed or is_bytecode(refusal.target)):
            self._log.add(refusal)
        raise PermissionError(errno.EACCES, f"maremark refuses this run {refusal.in_words}")

    def _on_other_process(self, event: str, arguments: tuple[Any, ...]) -> None:
        self._refuse("process")

    def _on_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        for path, change in files_used_by(event, arguments):
            if change is not None:
                self._check_write(path, change, follows_a_link=event not in _ACTS_ON_A_LINK_ITSELF)
                continue
            is_os_open = event == "open" and arguments[1] is None  # Only `os.open` has no mode.
            if is_os_open and os.path.isdir(path):
                # Later events do not tell which folder a descriptor stands for, so the run must have none outside.
                self._check_write(path, "update", follows_a_link=True)

    def _check_write(self, path: str, change: Change, *, follows_a_link: bool) -> None:
        """Raises an OSError unless the run may make this change to the path."""
        if follows_a_link:
            real_path = self._realpath(path)
        else:
            folder, _, name = path.rpartition(Real.separator)
            real_path = self._realpath(folder + Real.separator) + Real.separator + name
        refusal = self._boundary.refusal_to_write(real_path, change)
        if self._is_sealed:
            refusal = Note("store", real_path, was_refused=True)
        if refusal is None:
            return
        error = unavoidable_error(real_path, change)
        if error is not None:
            raise error
        self._log_and_raise(refusal)

    def _on_bind(self, event: str, arguments: tuple[Any, ...]) -> None:
        socket, address = arguments
        if self._is_sealed:
            self._refuse("server")
        # Binding a Unix socket makes a file, unless its name is empty or abstract.
        makes_a_file = isinstance(address, str) and address and not address.startswith("\0")
        if makes_a_file:
            self._check_write(absolute(address), "create", follows_a_link=False)
        self._bound_sockets.add(socket)

    def _on_send(self, event: str, arguments: tuple[Any, ...]) -> None:
        address = arguments[1]
        effect = self._bound_sockets.effect_of_sending_to(address)
        if effect:
            self._refuse(effect)
        if address and self._is_sealed:  # The gate's port and the session's servers are outside too.
            self._refuse("server")

    def _on_look_up(self, event: str, arguments: tuple[Any, ...]) -> None:
        host = arguments[0]
        if host and not is_loopback(os.fsdecode(host)):
            self._refuse("machine")

    def _on_program(self, event: str, arguments: tuple[Any, ...]) -> None:
        if _calling_file() not in (_ASKS_GIT, _ASKS_THE_SYSTEM):
            self._refuse("process")

    def _on_signal(self, event: str, arguments: tuple[Any, ...]) -> None:
        pid, signal = arguments
        if event == "os.kill":
            # In a fork, `self._pid` is the process in which the guard started.
            is_in_this_run = pid in (self._pid, os.getpid()) or _is_a_child(pid)
            if is_in_this_run or _calling_file() == _KEEPS_CALLS:
                return
        # Signal 0 only asks whether the process is there, except on Windows.
        if signal or os.name == "nt":
            self._refuse("signal")

    def _on_native_call(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_harmless = event == "ctypes.dlsym" and arguments[1] in _HARMLESS_NATIVE_FUNCTIONS
        if not (is_harmless or _calling_file().startswith(_OUR_PACKAGE)):
            self._refuse("native")

    def _on_import(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Refuses a compiled module, unless it is known to have no effects that the hook cannot see."""
        name, file = arguments[:2]
        is_compiled = isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES))
        if not is_compiled:
            return
        is_audited = name in sys.stdlib_module_names and name not in _UNAUDITED_STANDARD_MODULES
        # A compiled module may also be registered under a short name, so its package is read from its path.
        _, _, path_in_site_packages = file.rpartition("-packages" + Real.separator)
        package, _, _ = path_in_site_packages.partition(Real.separator)
        if not (is_audited or package in _COMPUTING_PACKAGES):
            self._refuse("native", name)


def _is_a_child(pid: int) -> bool:
    """Returns whether the process is a child of this one, without reaping it.

    A guarded process can have children: it may fork, since a fork keeps the hooks.
    """
    if not hasattr(os, "waitid") or pid <= 0:  # Windows lacks it, as does macOS before Python 3.13.
        return False
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _calling_file() -> str:
    """Returns the file of the innermost running code that is neither the standard library nor a hook of ours.

    The module `platform` counts as a caller, since it decides by itself which program it runs.
    """
    frame: FrameType | None = Real.frame(1)
    while frame is not None:
        file = frame.f_code.co_filename
        is_standard = file.startswith((_STANDARD_LIBRARY, "<frozen")) and "-packages" not in file
        if file == _ASKS_THE_SYSTEM or not (is_standard or file.endswith(_FILES_OF_OUR_HOOKS)):
            return file
        frame = frame.f_back
    return ""
