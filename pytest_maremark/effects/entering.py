"""Puts a permit into force. A run's process does this first, before it imports any of the project.

A *permit* says what one run may do (see `permits.py`). A *confined* process can have no effects outside its own
folders. The *observer* refuses nothing, and only logs such effects (see `observer.py`).
"""

import os
import tempfile
from typing import TYPE_CHECKING

from .observer import Observer
from .permits import Permit

if TYPE_CHECKING:
    from .guard import Guard

observer: Observer | None = None
"""The observer of this process. A timed run has none."""
guard: "Guard | None" = None
"""The guard that has confined this process since before it imported the project, if the kernel does not."""
_private_folder = ""
"""The private folder of this process's permit. It is empty in a process that has not called `enter`."""


class _Real:
    """Keeps the real function as a class attribute, because a fixture's mock may last for the whole session."""

    temporary_folder = staticmethod(tempfile.gettempdir)


def enter(permit: Permit) -> None:
    """Gives this process its temporary folder, confines it if the permit says so, and starts to observe it.

    Raises PermissionError, with a note in the run's log, if the process has to be confined and cannot be.
    """
    global _private_folder
    _private_folder = permit.private_folder
    if not permit.clearance.shares_the_temporary_folder:
        os.environ["TMPDIR"] = permit.private_folder
        tempfile.tempdir = None  # `tempfile` remembers the folder that it chose before.
    if permit.clearance.is_confined:
        _confine(permit)
    observe(permit)


def _confine(permit: Permit) -> None:
    """Has the kernel confine this process, and falls back on audit hooks where it cannot."""
    global guard
    if permit.supervisor:
        from . import kernel

        has_landlock = kernel.restrict_writes(permit.own_folders)
        # Landlock refuses a write without telling anybody. That will do if an untimed run was refused none.
        landlock_is_enough = has_landlock and permit.clearance.was_tried
        is_supervised = kernel.submit_to_the_supervisor(permit, asks_about_writes=not landlock_is_enough)
        if is_supervised:
            return
    from .guard import Guard

    guard = Guard(permit)
    guard.start()


def observe(permit: Permit) -> Observer | None:
    """Returns the observer of this process, and starts it if need be. Returns None in a timed run.

    The user's run calls this in place of `enter`. So does a worker of pytest-xdist, which has inherited the rest.
    """
    global observer
    if observer is None and not permit.clearance.is_timed:
        observer = Observer(permit)
    return observer


def stop_observing() -> None:
    global observer
    if observer is not None:
        observer.stop()
        observer = None


def private_folder() -> str:
    """Returns the folder in which this process keeps files that no other run sees."""
    return _private_folder or _Real.temporary_folder()


def without_temporary_folders(text: str) -> str:
    """Replaces the paths of the temporary folders with a fixed word, since they differ from run to run."""
    for folder in (private_folder(), _Real.temporary_folder()):
        text = text.replace(folder + os.sep, "<temporary>" + os.sep)
    return text
