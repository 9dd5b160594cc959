"""Notes what a run does outside its own folders, without changing anything about the run.

In the user's run, the notes tell which tests may be run again, and which files are that run's outputs. In a copy, the
observer also saves each such output just before it is overwritten, so that the gate can put it back.

The observer is an audit hook, so it sees only what Python itself does. What compiled code and child processes do shows
only when a confined run is refused.

The handlers run inside the user's tests, for every file that is opened. They keep their calls few and shallow. They
must also stay in this module, since `_is_raised_in` recognises their frames by its name.

A *confined* run is one that may have no such effects. The *permit* names the run's folders and its log, and the
*briefing* lists the user's files (see `permits.py`). The *barrier* keeps the hook's exceptions from the tests.
"""

import io
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from pytest_maremark import system
from pytest_maremark.session import silent_calls
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .actions import SENDS, STARTS_A_PROGRAM, USES_A_FILE, FileUse, Real, absolute, files_used_by
from .bound_sockets import BoundSockets
from .boundary import NULL_DEVICE, is_bytecode, is_inside
from .notes import Effect, Log, Note
from .permits import Briefing, Permit

__builtins__ = REAL_BUILTINS

_TAKES_A_LOCK = ("fcntl.flock", "fcntl.lockf", "msvcrt.locking")
_MAKES_A_RANDOM_NAME = ("tempfile.mkstemp", "tempfile.mkdtemp")
_VIRTUAL_FOLDERS = ("/dev", "/proc", "/sys", NULL_DEVICE)
"""These hold no real files, so nothing in them is noted."""
_KEPT_BY_PYTEST = re.compile(r".*[/\\]pytest-of-[^/\\]+(?P<session>[/\\][^/\\]+)?([/\\]\.lock)?")
"""This matches the folder of a session's `tmp_path`, its lock, and the folder that holds those of all sessions."""
_SHOWS_SOURCE = ("linecache.py", "tokenize.py")
"""These files read a module's text for a traceback, and do not run it."""
_CHUNK_BYTES = 2**20
"""A file is saved in pieces of this size, so that a large one needs little memory."""
_ANY_PORT = 0
"""A socket that is bound to this port gets a free one from the system."""


class Observer:
    """Writes the effects of this process to its run's log, from its creation until `stop` is called."""

    _open = io.FileIO  # A test may replace `open`, and what `io` holds.

    def __init__(self, permit: Permit) -> None:
        self.test = ""
        """The test that is running. The caller sets it, and `end_test` clears it."""
        self.own_folders = [*permit.own_folders, *_VIRTUAL_FOLDERS]
        """Nothing that happens in these folders is noted."""
        self.noted: set[tuple[Effect, str]] = set()
        """Each effect with its target, since the caller last replaced this set."""
        self.has_made_temporary_files = False

        self._log = Log(permit.log)
        self._known_notes: set[Note] = set()
        """No note goes to the log twice."""
        self._unwritten_notes: list[Note] = []

        self._is_in_a_copy = permit.clearance.kind != "the user's own"
        self._temporary_prefix = permit.real_temporary_folder + Real.separator
        self._random_paths: set[str] = set()
        """The files and folders to which `tempfile` has given random names in the real temporary folder."""
        self._library_folders = [sys.prefix, sys.base_prefix]
        self._bound_sockets = BoundSockets(permit.gate_ports)
        self._files_read: set[str] = set()
        self._files_produced: set[str] = set()
        """The files that this process wrote from their start, without having read them."""

        self._briefing = _read_briefing(permit.briefing)
        self._users_outputs = set(self._briefing.outputs)
        self._changed_in_the_checkout = set(self._briefing.changed_in_the_checkout)
        self._is_saving = False

        handlers: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            **dict.fromkeys(USES_A_FILE, self._on_file),
            **dict.fromkeys(SENDS, self._on_send),
            **dict.fromkeys(STARTS_A_PROGRAM, self._on_program),
            **dict.fromkeys(_TAKES_A_LOCK, self._on_lock),
            **dict.fromkeys(_MAKES_A_RANDOM_NAME, self._on_random_name),
            "socket.bind": self._on_bind,
        }
        # The barrier passes only an event's arguments. `partial` adds its name, without a frame of its own.
        handlers_with_events = {event: partial(handler, event) for event, handler in handlers.items()}
        silent_calls.announce()
        self.barrier = Barrier()
        self.stop = self.barrier.add_audit_hook(handlers_with_events)

    def note(self, effect: Effect, target: str = "") -> None:
        """Notes an effect of the running test."""
        note = Note(effect, target, self.test)
        self.noted.add((effect, target))
        if note not in self._known_notes:
            self._known_notes.add(note)
            self._unwritten_notes.append(note)
        self._write_notes()

    def _write_notes(self) -> None:
        try:
            while self._unwritten_notes:
                self._log.add(self._unwritten_notes[0])
                del self._unwritten_notes[:1]  # A slice raises nothing if another thread has emptied the list.
        except OSError:
            # A test has used up its descriptors, or has dropped its rights. The notes are written after it.
            return

    def end_test(self) -> None:
        """Writes what is left of the running test's notes. Later notes belong to no test."""
        # A hook that was cut short, as at the end of the stack, may have missed anything. So the worst is assumed.
        if self.barrier.take_missed():
            self.note("machine")
        self._write_notes()
        self.test = ""

    def note_connections(self) -> None:
        """Notes the connections that are open, since a driver such as libpq connects without an audit event."""
        for local_address, peer_address in system.open_connections():
            was_accepted_here = self._bound_sockets.effect_of_sending_to(local_address) is None
            if was_accepted_here:
                continue
            effect = self._bound_sockets.effect_of_sending_to(peer_address)
            if effect:
                self.note(effect)

    def _on_send(self, event: str, arguments: tuple[Any, ...]) -> None:
        address = arguments[1]
        effect = self._bound_sockets.effect_of_sending_to(address)
        if effect:
            self.note(effect)

    def _on_bind(self, event: str, arguments: tuple[Any, ...]) -> None:
        socket, address = arguments
        self._bound_sockets.add(socket)
        # The address has not been checked yet. If it has no port, the slice raises nothing.
        if isinstance(address, tuple) and address[1:2] != (_ANY_PORT,):
            self.note("port")

    def _on_program(self, event: str, arguments: tuple[Any, ...]) -> None:
        # Outside tests, libraries ask `uname` or `git` a question as they load, and pytest-xdist starts its workers.
        if self.test:
            self.note("process")

    def _on_lock(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.note("lock")

    def _on_random_name(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.has_made_temporary_files = True
        path = arguments[0]
        if isinstance(path, str) and path.startswith(self._temporary_prefix):
            self._random_paths.add(absolute(path))

    def _on_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        for use in files_used_by(event, arguments):
            if self._is_private(use.path) or _is_raised_in("tempfile.py"):
                continue
            pytest_path = _KEPT_BY_PYTEST.fullmatch(use.path)
            if pytest_path:
                if pytest_path["session"] and event == "os.mkdir":
                    self.own_folders.append(use.path)
                continue
            # SQLite reads a database even where it opens it for writing.
            if use.change is None or event == "sqlite3.connect":
                self._on_read(use.path)
            if use.change is not None:
                self._on_write(event, use)

    def _is_private(self, path: str) -> bool:
        """Returns whether no other run knows of this path, as when a folder above it has a random name."""
        if is_inside(path, self.own_folders) or is_bytecode(path):
            return True
        while path.startswith(self._temporary_prefix):
            if path in self._random_paths:
                return True
            path, _, _ = path.rpartition(Real.separator)
        return False

    def _on_read(self, path: str) -> None:
        if is_inside(path, self._library_folders) or path in self._files_produced or self._is_saving:
            return
        self._files_read.add(path)
        if path in self._changed_in_the_checkout:
            if not _is_raised_in(*_SHOWS_SOURCE):
                self.note("checkout", path)
        elif self._is_in_a_copy and not path.endswith(".py"):
            self.note("read", path)

    def _on_write(self, event: str, use: FileUse) -> None:
        path, change = use
        exists = Real.exists(path)
        # A call that is bound to fail has no effect.
        if change == "create" and exists:
            return
        if change in ("remove", "touch") and not exists:
            return
        if self._is_in_a_copy:
            self._save_the_users_files_at(path, may_be_a_folder=change == "remove")
        if change == "remove" and path.startswith(self._temporary_prefix):
            self.note("lock")  # Some locks are a file or a folder that exists for as long as they are held.
        writes_from_the_start = change == "replace" or (event == "open" and not exists)
        if writes_from_the_start and path not in self._files_read:
            self._files_produced.add(path)
        self.note("output" if path in self._files_produced else "store", path)

    def _save_the_users_files_at(self, path: str, *, may_be_a_folder: bool) -> None:
        """Saves the file if it is an output of the user's run or lies in the checkout, and any outputs below it."""
        if path in self._users_outputs or is_inside(path, [self._briefing.checkout]):
            self._save(path)
        if may_be_a_folder:
            for output in self._users_outputs:
                if is_inside(output, [path]):
                    self._save(output)

    def _save(self, path: str) -> None:
        """Copies a file to where the controller will look for it, unless some run has saved it already."""
        saved_path = self._briefing.place_for_saving(path)
        if not Real.is_file(path) or Real.exists(saved_path):
            return
        self._is_saving = True  # The copying passes through this hook too, and must not count as a read by the run.
        try:
            with self._open(path) as source, self._open(saved_path, "w") as copy:
                while chunk := source.read(_CHUNK_BYTES):
                    copy.write(chunk)
        finally:
            self._is_saving = False
        self.note("saved", path)


def _is_raised_in(*file_names: str) -> bool:
    """Returns whether the code that raised the current audit event lies in a file with one of these names."""
    modules_of_the_hook = (__name__, Barrier.__module__)
    frame = Real.frame(1)
    while frame.f_back and frame.f_globals.get("__name__") in modules_of_the_hook:
        frame = frame.f_back
    _, _, file_name = frame.f_code.co_filename.rpartition(Real.separator)
    return file_name in file_names


def _read_briefing(file: str) -> Briefing:
    """Returns the briefing in the file. The user's run has no such file, and gets an empty briefing."""
    if not file:
        return Briefing(checkout="", changed_in_the_checkout=[], outputs=[], folder_for_saving="")
    with open(file, "rb") as stream:
        return Briefing(*json.load(stream))
