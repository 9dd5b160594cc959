"""The pytest that runs the gate imports the patch's conftest.py. What that sets must not reach the parent's workers."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from .. import system
from ..reach.tracing import Tracer
from ..trees.files import tree_root

MADE_AT_START = pytest.StashKey[frozenset[str]]()


@contextlib.contextmanager
def as_it_was(config: pytest.Config) -> Iterator[None]:
    """On the way out, puts back what a child process would inherit, and notes the files that were created."""
    tracer = Tracer(str(tree_root(config.rootpath)))
    # The project's own plugins were imported before ours had a say.
    environment = (system.first_environment() if _is_pytest_alone() else None) or dict(os.environ)
    umask = os.umask(0o022)
    os.umask(umask)
    try:
        with contextlib.chdir(Path.cwd()), system.limits_kept(), tracer.running(calls=False):
            yield
    finally:
        config.stash[MADE_AT_START] = frozenset().union(*(one.made for one in tracer.take_statements().values()))
        os.umask(umask)
        os.environ.clear()
        os.environ.update(environment)


def _is_pytest_alone() -> bool:
    """Not inside a script or another tool, which may have set variables on purpose."""
    command = " ".join(Path(one).name for one in sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1])
    return bool(re.fullmatch(r"(-[XW] \S+ |-\S+ )*py\.?test", command))
