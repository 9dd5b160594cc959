"""The errors that reach the user as one message and an exit code, with no traceback."""

import contextlib
import errno
import traceback
from collections.abc import Iterator

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The numbers of the errors by which a system says that a disk, a quota or a file is full."""


class MaremarkError(Exception):
    """The plugin was used wrongly, or an input cannot be opened. The exit code is pytest's own for a usage error."""

    exit_code = 4


class CannotRun(MaremarkError):
    """The gate could not carry out its run. The exit code is that of the decision `incomplete`."""

    exit_code = 12


class NeedsABuild(MaremarkError):
    """The trees cannot share a compiled file, and no command is set that builds it."""


class TreeFailed(CannotRun):
    """The trees of the given sides could not be made ready. A search of the history passes over such a commit."""

    def __init__(self, message: str, *sides: str) -> None:
        super().__init__(message)
        self.sides = sides


def cannot_write(path: object, error: OSError, advice: str = "") -> MaremarkError:
    """Returns the error to raise when writing to `path` has failed.

    A full disk is not the user's mistake, so it makes the run incomplete. Any other cause counts as wrong use.
    """
    message = f"{path}: cannot be written: {error.strerror}{advice}"
    if error.errno in NO_ROOM:
        return CannotRun(message)
    return MaremarkError(message)


@contextlib.contextmanager
def own_faults_as_incomplete(*, show_traceback: bool = False) -> Iterator[None]:
    """Turns an unexpected exception in the block into `CannotRun`.

    Left alone, it would end Python with exit code 1, by which the gate says that it rejects the patch.
    """
    try:
        yield
    except (MaremarkError, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        if show_traceback:
            traceback.print_exc()
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise CannotRun(f"no space is left; free some, or set TMPDIR: {error}") from None
        raised_at = traceback.extract_tb(error.__traceback__)[-1]
        raise CannotRun(
            f"maremark itself failed, which says nothing about the code: {type(error).__name__}: {error} "
            f"({raised_at.filename}:{raised_at.lineno})"
        ) from None
