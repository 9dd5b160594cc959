"""The folder for one run's trees, logs and temporary files, which no way of ending a run leaves for good."""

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

_PREFIX = "maremark-run-"
_LOCK = "in-use"
_NEARLY_FULL_BYTES = 2**20


@contextlib.contextmanager
def scratch(repository: Path, *, keep: bool = False) -> Iterator[Path]:
    """Never inside the repository, where the user's run would find the copies' tests."""
    places = (Path(place).resolve() for place in (tempfile.gettempdir(), "/tmp", "/var/tmp", repository.parent))
    usable = (one for one in places if os.access(one, os.W_OK) and not one.is_relative_to(repository))
    if (place := next(usable, None)) is None:
        raise CannotRun("there is no temporary folder outside the repository; set TMPDIR to one")
    _clear_abandoned(place)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
    try:
        require_room(folder)
        with (folder / _LOCK).open("wb", buffering=0) as lock:
            system.try_lock(lock)
            lock.write(b"locked")
            yield folder
    except GitError:  # it seldom says why it could not write
        require_room(folder)
        raise
    finally:
        if keep:
            (folder / _LOCK).unlink(missing_ok=True)
            print(f"the trees and the workers' logs are kept in {folder}", file=sys.stderr)
        else:
            remove(folder)


def remove(folder: Path) -> None:
    """Also where a test has left a folder in it that may not be read or written."""
    shutil.rmtree(folder, ignore_errors=True)
    pending = [folder] if folder.is_dir() and not folder.is_symlink() else []
    for place in pending:
        with contextlib.suppress(OSError):
            place.chmod(0o700)
            for child in (child for child in place.iterdir() if not child.is_symlink()):
                if child.is_dir():
                    pending.append(child)
                elif os.name == "nt":  # there, a file's own mode counts
                    child.chmod(0o600)
    if pending:
        shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(place: Path) -> None:
    """A killed run's folder is one whose lock was taken, and is no longer held."""
    for folder in place.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            with (folder / _LOCK).open("rb") as lock:
                abandoned = bool(lock.read()) and system.try_lock(lock)
            if abandoned:
                remove(folder)


def require_room(folder: Path, failure: str = "", needed: int = _NEARLY_FULL_BYTES) -> None:
    """Asked after every failure, since one on a full disk says nothing about the code."""
    if shutil.disk_usage(folder).free < needed:
        raise CannotRun(f"no space is left in the temporary folder {folder.parent}; free some, or set TMPDIR")
    if any(f"[Errno {code}] {os.strerror(code)}" in failure for code in NO_ROOM):
        raise CannotRun(f"a check found no space left; free some, or set TMPDIR: {failure.splitlines()[-1]}")


def tail(log: Path, lines: int = 15) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-lines:])
    return ""
