"""The pytest that runs the gate imports the patch's conftest.py. What that sets must not reach the parent's workers."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import system


@contextlib.contextmanager
def as_it_was() -> Iterator[None]:
    """On the way out, puts back what a child process would inherit."""
    # The project's own plugins were imported before ours had a say.
    environment = (system.first_environment() if _is_pytest_alone() else None) or dict(os.environ)
    umask = os.umask(0o022)
    os.umask(umask)
    try:
        with contextlib.chdir(Path.cwd()), system.limits_kept():
            yield
    finally:
        os.umask(umask)
        os.environ.clear()
        os.environ.update(environment)


def _is_pytest_alone() -> bool:
    """Not inside a script or another tool, which may have set variables on purpose."""
    command = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    return [Path(one).name for one in command if not one.startswith("-")] == ["pytest"]
