"""Confining a process with audit hooks, where the system has no means to do it.

A hook sees only what Python itself does. So the guard also refuses whatever could get past it: a child process, a
handle on a folder outside, and compiled code that is not known to keep to computing.
"""

import errno
import os
import sys
import sysconfig
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType
from typing import Any, NoReturn

from pytest_maremark.session.codes import module_files
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .actions import LOOKS_UP_A_HOST, SENDS, STARTS_A_PROGRAM, USES_A_FILE, OwnServers, Real, absolute, files_used_by
from .boundary import Boundary, Change, fails_anyway, is_bytecode, is_loopback
from .notes import Effect, Log, Note
from .permits import Permit

__builtins__ = REAL_BUILTINS

_COMPUTING_PACKAGES = {
    *("numpy", "scipy", "pandas", "matplotlib", "contourpy", "kiwisolver", "regex", "orjson", "ujson", "rpds"),
    *("msgspec", "yaml", "markupsafe", "greenlet", "wrapt", "pydantic_core", "charset_normalizer", "sqlalchemy"),
    *("coverage", "hypothesis", "pytest_codspeed", "tomli"),
}
"""The compiled parts of these reach files and sockets only through Python."""
_UNAUDITED_STANDARD_MODULES = {"_dbm", "_gdbm", "_tkinter", "_overlapped"}
_CALLS_THE_SYSTEM = ("syslog.syslog", "winreg.CreateKey", "winreg.SetValue", "winreg.DeleteKey", "winreg.DeleteValue")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_ASKS_GIT = os.path.join(_PACKAGE, "source", "trees", "git.py")
_HOOKS = (__file__, "maremark_escapes.py")


class Guard:
    def __init__(self, permit: Permit) -> None:
        self._log = Log(permit.log)
        self._boundary = Boundary(permit.own_folders)
        self._servers = OwnServers(permit.gate_ports)
        self._pid = os.getpid()
        self._resolve: Callable[[str], str] = os.path.realpath  # a test may replace it
        self._handlers: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            **dict.fromkeys(USES_A_FILE, self._on_file),
            **dict.fromkeys(SENDS, self._on_send),
            **dict.fromkeys(LOOKS_UP_A_HOST, self._on_look_up),
            **dict.fromkeys(STARTS_A_PROGRAM, self._on_program),
            **dict.fromkeys(("os.kill", "os.killpg"), self._on_signal),
            **dict.fromkeys(("ctypes.dlsym", "ctypes.call_function", *_CALLS_THE_SYSTEM), self._on_native_call),
            "socket.bind": self._on_bind,
            "sqlite3.load_extension": self._on_native_call,
            "import": self._on_import,
        }

    def start(self) -> None:
        """Raises PermissionError if the process already holds compiled code that could get past the hooks."""
        for name, file in module_files().items():
            self._on_import("import", (name, file))
        if starter := sys.modules.get("_posixsubprocess") or _import_if_there("_posixsubprocess"):
            # `multiprocessing` starts Python through this, which raises no event before Python 3.14.
            start = starter.fork_exec

            def audited(*arguments: Any) -> Any:
                self._on_program("", arguments)
                return start(*arguments)

            vars(starter)["fork_exec"] = audited
        handlers = self._handlers

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            """A fault in here stops the call too, which is the safe way to be wrong."""
            if event in handlers:
                handlers[event](event, arguments)

        sys.addaudithook(audit)

    def _refuse(self, effect: Effect, target: str = "") -> NoReturn:
        self._raise(Note(effect, target, was_refused=True))

    def _raise(self, refusal: Note) -> NoReturn:
        if not is_bytecode(refusal.target):
            self._log.add(refusal)
        raise PermissionError(errno.EACCES, f"maremark refuses this run {refusal.in_words}")

    def _on_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        for path, change in files_used_by(event, arguments):
            if change is not None:
                self._check_write(path, change, follows_a_link=event not in ("os.rename", "os.remove", "os.symlink"))
            elif event == "open" and arguments[1] is None and os.path.isdir(path):
                # An event does not tell which folder a handle stands for, so there must be none outside.
                self._check_write(path, "update", follows_a_link=True)

    def _check_write(self, path: str, change: Change, *, follows_a_link: bool) -> None:
        folder, _, name = path.rpartition(Real.separator)
        real = self._resolve(path) if follows_a_link else self._resolve(folder + Real.separator) + Real.separator + name
        if refusal := self._boundary.refusal_to_write(real, change):
            if error := fails_anyway(real, change):
                raise error
            self._raise(refusal)

    def _on_bind(self, event: str, arguments: tuple[Any, ...]) -> None:
        socket, address = arguments
        if isinstance(address, str) and address and not address.startswith("\0"):
            self._check_write(absolute(address), "create", follows_a_link=False)
        self._servers.add(socket)

    def _on_send(self, event: str, arguments: tuple[Any, ...]) -> None:
        if effect := self._servers.effect_of_sending_to(arguments[1]):
            self._refuse(effect)

    def _on_look_up(self, event: str, arguments: tuple[Any, ...]) -> None:
        host = arguments[0]
        if host and not is_loopback(os.fsdecode(host)):
            self._refuse("machine")

    def _on_program(self, event: str, arguments: tuple[Any, ...]) -> None:
        if _caller() != _ASKS_GIT:
            self._refuse("process")

    def _on_signal(self, event: str, arguments: tuple[Any, ...]) -> None:
        pid, signal = arguments
        is_its_own = event == "os.kill" and (pid in (self._pid, os.getpid()) or _is_a_child(pid))
        if not is_its_own and (signal or os.name == "nt"):  # elsewhere, signal 0 only asks whether it is there
            self._refuse("signal")

    def _on_native_call(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not _caller().startswith(_PACKAGE):
            self._refuse("native")

    def _on_import(self, event: str, arguments: tuple[Any, ...]) -> None:
        name, file = arguments[:2]
        if not (isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES))):
            return
        is_standard = name in sys.stdlib_module_names and name not in _UNAUDITED_STANDARD_MODULES
        # A compiled module may also be registered under a short name, so its package is read from its path.
        package = file.rpartition("-packages" + Real.separator)[2].partition(Real.separator)[0]
        if not (is_standard or package in _COMPUTING_PACKAGES):
            self._refuse("native", name)


def _import_if_there(name: str) -> Any:
    try:
        return __import__(name)
    except ImportError:
        return None


def _is_a_child(pid: int) -> bool:
    """A fork keeps the hooks, so the process may have such children."""
    if sys.platform != "linux" or pid <= 0:
        return False
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _caller() -> str:
    """Returns the file of the innermost code that is neither Python's own nor a hook of ours."""
    frame: FrameType | None = Real.frame(1)
    while frame is not None:
        file = frame.f_code.co_filename
        is_standard = file.startswith((_STANDARD_LIBRARY, "<frozen")) and "-packages" not in file
        if not (is_standard or file.endswith(_HOOKS)):
            return file
        frame = frame.f_back
    return ""
