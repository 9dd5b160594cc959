"""Noting what a run does outside its own folders. It changes nothing about the run.

In the user's run, this tells which tests may be run again, and which files are that run's outputs. In a copy, it also
saves each such output just before it is overwritten, so that the gate can put it back.

It sees what Python itself does. What compiled code and child processes do shows only when a confined run is refused.
"""

import io
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from pytest_maremark import system
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .actions import SENDS, STARTS_A_PROGRAM, USES_A_FILE, FileUse, OwnServers, Real, absolute, files_used_by
from .boundary import is_bytecode, is_inside
from .notes import Effect, Log, Note
from .permits import Briefing, Permit

__builtins__ = REAL_BUILTINS

_TAKES_A_LOCK = ("fcntl.flock", "fcntl.lockf", "msvcrt.locking")
_NOT_FILES = ("/dev", "/proc", "/sys")
_KEPT_BY_PYTEST = re.compile(r".*[/\\]pytest-of-[^/\\]+(?P<session>[/\\][^/\\]+)?([/\\]\.lock)?")
"""The folder of each session's `tmp_path`, with its lock, and the one that holds them all."""
_CHUNK_BYTES = 2**20
_SHOWS_SOURCE = ("linecache.py", "tokenize.py")
"""These read a module's text for a traceback, and do not run it."""


class Observer:
    _open = io.FileIO

    def __init__(self, permit: Permit) -> None:
        self.test = ""
        """The one that is running."""
        self.own_folders = [*permit.own_folders, *_NOT_FILES]
        self.noted: set[tuple[Effect, str]] = set()
        """Each effect with its target, since the caller last replaced this."""
        self.has_made_temporary_files = False
        self._log = Log(permit.log)
        self._is_in_a_copy = permit.clearance.kind != "the user's own"
        self._temporary = permit.real_temporary_folder + Real.separator
        self._random_names: set[str] = set()
        self._servers = OwnServers(permit.gate_ports)
        self._said: set[Note] = set()
        self._unwritten: list[Note] = []
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._is_saving = False
        self._libraries = [sys.prefix, sys.base_prefix]
        self._briefing = _read_briefing(permit.briefing)
        self._outputs = set(self._briefing.outputs)
        self._changed_in_the_checkout = set(self._briefing.changed_in_the_checkout)
        handlers: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            **dict.fromkeys(USES_A_FILE, self._on_file),
            **dict.fromkeys(SENDS, self._on_send),
            **dict.fromkeys(STARTS_A_PROGRAM, self._on_program),
            **dict.fromkeys(_TAKES_A_LOCK, self._on_lock),
            **dict.fromkeys(("tempfile.mkstemp", "tempfile.mkdtemp"), self._on_random_name),
            "socket.bind": self._on_bind,
        }
        self.barrier = Barrier()
        self.stop = self.barrier.add_audit_hook({event: partial(handlers[event], event) for event in handlers})

    def note(self, effect: Effect, target: str = "") -> None:
        note = Note(effect, target, self.test)
        self.noted.add((effect, target))
        if note not in self._said:
            self._said.add(note)
            self._unwritten.append(note)
        self._write_notes()

    def _write_notes(self) -> None:
        try:
            while self._unwritten:
                self._log.add(self._unwritten[0])
                del self._unwritten[:1]
        except OSError:  # a test has used up its handles, or has dropped its rights; they are written after it
            return

    def end_test(self) -> None:
        if (
            self.barrier.take_missed()
        ):  # a hook that was cut short, as at the end of the stack, may have missed anything
            self.note("machine")
        self._write_notes()
        self.test = ""

    def note_connections(self) -> None:
        """Notes those that are open now, since a driver such as libpq connects without an audit event."""
        for own, peer in system.open_connections():
            was_accepted = self._servers.effect_of_sending_to(own) is None
            if not was_accepted and (effect := self._servers.effect_of_sending_to(peer)):
                self.note(effect)

    def _on_send(self, event: str, arguments: tuple[Any, ...]) -> None:
        if effect := self._servers.effect_of_sending_to(arguments[1]):
            self.note(effect)

    def _on_bind(self, event: str, arguments: tuple[Any, ...]) -> None:
        socket, address = arguments
        self._servers.add(socket)
        if isinstance(address, tuple) and address[1:2] != (0,):
            self.note("port")

    def _on_program(self, event: str, arguments: tuple[Any, ...]) -> None:
        # Libraries ask `uname` or `git` a question as they are imported, and pytest-xdist starts its workers.
        if self.test:
            self.note("process")

    def _on_lock(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.note("lock")

    def _on_random_name(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.has_made_temporary_files = True
        if isinstance(arguments[0], str) and arguments[0].startswith(self._temporary):
            self._random_names.add(absolute(arguments[0]))

    def _is_private(self, path: str) -> bool:
        """Whether no other run knows of this path."""
        if is_inside(path, self.own_folders) or is_bytecode(path):
            return True
        while path.startswith(self._temporary):
            if path in self._random_names:
                return True
            path = path.rpartition(Real.separator)[0]
        return False

    def _on_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        for use in files_used_by(event, arguments):
            if self._is_private(use.path) or _is_done_by("tempfile.py"):
                continue
            if pytests := _KEPT_BY_PYTEST.fullmatch(use.path):
                if pytests["session"] and event == "os.mkdir":
                    self.own_folders.append(use.path)
                continue
            if use.change is None or event == "sqlite3.connect":
                self._on_read(use.path)
            if use.change is not None:
                self._on_write(event, use)

    def _on_read(self, path: str) -> None:
        if is_inside(path, self._libraries) or path in self._written or self._is_saving:
            return
        self._read.add(path)
        if path in self._changed_in_the_checkout:
            if not _is_done_by(*_SHOWS_SOURCE):
                self.note("checkout", path)
        elif self._is_in_a_copy and not path.endswith(".py"):
            self.note("read", path)

    def _on_write(self, event: str, use: FileUse) -> None:
        path, change = use
        exists = Real.exists(path)
        if exists if change == "create" else (change in ("remove", "touch") and not exists):
            return  # the call fails
        if self._is_in_a_copy:
            self._save_the_users_files_at(path, may_be_a_folder=change == "remove")
        if change == "remove" and path.startswith(self._temporary):
            self.note("lock")  # some locks are a file or a folder that exists for as long as they are held
        is_new_text = change == "replace" or (event == "open" and not exists)
        if is_new_text and path not in self._read:
            self._written.add(path)
        self.note("output" if path in self._written else "store", path)

    def _save_the_users_files_at(self, path: str, *, may_be_a_folder: bool) -> None:
        if path in self._outputs or is_inside(path, [self._briefing.checkout]):
            self._save(path)
        if may_be_a_folder:
            for output in self._outputs:
                if is_inside(output, [path]):
                    self._save(output)

    def _save(self, path: str) -> None:
        place = self._briefing.place_for_saving(path)
        if Real.is_file(path) and not Real.exists(place):
            self._is_saving = True  # the copying passes through this hook too, and is no read of the run's
            try:
                with self._open(path) as source, self._open(place, "w") as copy:
                    while chunk := source.read(_CHUNK_BYTES):
                        copy.write(chunk)
            finally:
                self._is_saving = False
            self.note("saved", path)


def _is_done_by(*files: str) -> bool:
    """Whether the code that raised the audit event lies in a file with one of these names."""
    frame = Real.frame(1)
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, Barrier.__module__):
        frame = frame.f_back
    return frame.f_code.co_filename.rpartition(Real.separator)[2] in files


def _read_briefing(file: str) -> Briefing:
    if not file:
        return Briefing("", [], [], "")
    with open(file, "rb") as stream:
        return Briefing(*json.load(stream))
