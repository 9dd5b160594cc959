"""The folder for one run's trees, logs and temporary files.

However a run ends, its folder does not stay for good. A run holds a lock on a file in its folder, and removes the
folder at its end. If it is killed, the system releases the lock, and by that the next run knows to remove the folder.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.errors import NO_ROOM, CannotRun

from .git import GitError

_FOLDER_PREFIX = "maremark-run-"
_LOCK_FILE = "in-use"

# With less free space than this, a failure is put down to the disk and not to the code.
_NEARLY_FULL_BYTES = 2**20

# A message quotes this many lines from the end of a log.
_TAIL_LINES = 15

# A log may be huge, so those lines are sought only in this much of its end.
_TAIL_BYTES = 4000


@contextlib.contextmanager
def scratch(repository: Path, *, keep: bool = False) -> Iterator[Path]:
    """Yields a new folder for one run, and removes it afterwards unless `keep` is set."""
    temporary_folder = _temporary_folder_outside(repository)
    _remove_abandoned_folders(temporary_folder)
    folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=temporary_folder))
    try:
        require_room(folder)
        with (folder / _LOCK_FILE).open("wb", buffering=0) as lock:
            system.try_lock(lock)
            # The file stays empty until it is locked, so that no other run takes a new folder for an abandoned one.
            lock.write(b"locked")
            yield folder
    except GitError:
        require_room(folder)  # git seldom says why it could not write.
        raise
    finally:
        if keep:
            (folder / _LOCK_FILE).unlink(missing_ok=True)
            print(f"the trees and the workers' logs are kept in {folder}", file=sys.stderr)
        else:
            remove(folder)


def _temporary_folder_outside(repository: Path) -> Path:
    """Returns a writable folder outside the repository. Inside it, the user's run would find the trees' tests."""
    for candidate in (tempfile.gettempdir(), "/tmp", "/var/tmp", repository.parent):
        folder = Path(candidate).resolve()
        if os.access(folder, os.W_OK) and not folder.is_relative_to(repository):
            return folder
    raise CannotRun("there is no temporary folder outside the repository; set TMPDIR to one")


def _remove_abandoned_folders(temporary_folder: Path) -> None:
    """Removes the folders of killed runs. The lock of such a folder was taken once, and nobody holds it any more."""
    for folder in temporary_folder.glob(f"{_FOLDER_PREFIX}*"):
        with contextlib.suppress(OSError):
            with (folder / _LOCK_FILE).open("rb") as lock:
                was_locked = bool(lock.read())
                is_abandoned = was_locked and system.try_lock(lock)
            if is_abandoned:
                remove(folder)


def remove(folder: Path) -> None:
    """Removes a folder, even if a test has left a folder in it that may not be read or written."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        _make_removable(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _make_removable(root: Path) -> None:
    """Gives the owner all rights to a folder and to those inside it. It follows no link."""
    folders = [root]
    for folder in folders:  # The list grows as subfolders are found.
        with contextlib.suppress(OSError):
            folder.chmod(0o700)
            for child in folder.iterdir():
                if child.is_symlink():
                    continue
                if child.is_dir():
                    folders.append(child)
                elif os.name == "nt":  # On Windows, a file's own mode decides whether it can be removed.
                    child.chmod(0o600)


def require_room(folder: Path, failure: str = "", needed: int = _NEARLY_FULL_BYTES) -> None:
    """Raises if the folder has fewer than `needed` bytes free, or if the text of a failure tells of a full disk.

    It is called after every failure, since a failure on a full disk says nothing about the code.
    """
    if shutil.disk_usage(folder).free < needed:
        raise CannotRun(f"no space is left in the temporary folder {folder.parent}; free some, or set TMPDIR")
    for code in NO_ROOM:
        if f"[Errno {code}] {os.strerror(code)}" in failure:
            last_line = failure.splitlines()[-1]
            raise CannotRun(f"a check found no space left; free some, or set TMPDIR: {last_line}")


def tail(log: Path, lines: int = _TAIL_LINES) -> str:
    """Returns the last lines of a log, or an empty text if it cannot be read."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            ending = file.read().decode(errors="replace")
    except OSError:
        return ""
    return "\n".join(ending.strip().splitlines()[-lines:])
