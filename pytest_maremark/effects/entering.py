"""The first thing that a run's process does, before it imports any of the project: it takes up its permit."""

import os
import tempfile

from .observer import Observer
from .permits import Permit

observer: Observer | None = None
"""This process's, unless its run is timed."""
_private_folder = ""


class _Real:
    """A class attribute, because a fixture's mock may last for the whole session."""

    temporary_folder = staticmethod(tempfile.gettempdir)


def enter(permit: Permit) -> None:
    """Raises PermissionError, with a note in the run's log, if it has to be confined and cannot be."""
    global _private_folder
    _private_folder = permit.private_folder
    if not permit.clearance.shares_the_temporary_folder:
        os.environ["TMPDIR"] = permit.private_folder
        tempfile.tempdir = None
    if permit.clearance.is_confined:
        _confine(permit)
    observe(permit)


def private_folder() -> str:
    """Where this process keeps files that no other run sees."""
    return _private_folder or _Real.temporary_folder()


def without_temporary_folders(text: str) -> str:
    """Their paths differ from run to run."""
    for folder in (private_folder(), _Real.temporary_folder()):
        text = text.replace(folder + os.sep, "<temporary>" + os.sep)
    return text


def observe(permit: Permit) -> Observer | None:
    """The user's run needs only this, and so does a worker of pytest-xdist, which has inherited the rest."""
    global observer
    if observer is None and not permit.clearance.is_timed:
        observer = Observer(permit)
    return observer


def stop_observing() -> None:
    global observer
    if observer is not None:
        observer.stop()
        observer = None


def _confine(permit: Permit) -> None:
    if permit.supervisor:
        from . import kernel

        has_landlock = kernel.restrict_writes(permit.own_folders)
        asks_about_writes = not (has_landlock and permit.clearance.was_tried)
        if kernel.submit_to_the_supervisor(permit, asks_about_writes=asks_about_writes):
            return
    from .guard import Guard

    guard = Guard(permit)
    guard.start()
