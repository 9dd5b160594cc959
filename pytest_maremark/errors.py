"""The errors that reach the user as one message and an exit code, with no traceback."""

import contextlib
import errno
import traceback
from collections.abc import Iterator

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class MaremarkError(Exception):
    """Wrong use, or an input that cannot be opened."""

    exit_code = 4


class CannotRun(MaremarkError):
    """The gate could not carry out its run, so the decision is `incomplete`."""

    exit_code = 12


class NeedsABuild(MaremarkError):
    """The trees cannot share a compiled file, and no command is set that builds it."""


class TreeFailed(CannotRun):
    """One side, or both, could not be made ready. A history passes over such a commit."""

    def __init__(self, message: str, *sides: str) -> None:
        super().__init__(message)
        self.sides = sides


def cannot_write(path: object, error: OSError, advice: str = "") -> MaremarkError:
    """A full disk is not the user's mistake."""
    kind = CannotRun if error.errno in NO_ROOM else MaremarkError
    return kind(f"{path}: cannot be written: {error.strerror}{advice}")


@contextlib.contextmanager
def own_faults_as_incomplete(*, show_traceback: bool = False) -> Iterator[None]:
    """Python's exit code for a crash is 1, which here means that the patch did it."""
    try:
        yield
    except (MaremarkError, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        if show_traceback:
            traceback.print_exc()
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise CannotRun(f"no space is left; free some, or set TMPDIR: {error}") from None
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise CannotRun(
            f"maremark itself failed, which says nothing about the code: {type(error).__name__}: {error} "
            f"({place.filename}:{place.lineno})"
        ) from None
