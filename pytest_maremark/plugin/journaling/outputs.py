"""Keeps a pytest that runs in a tree from writing over what the user's run wrote.

It has the user's command, and so the same outputs. Options that we know are switched off. Any other option or setting
that names a file or a folder which the user's run wrote to is pointed at a copy.
"""

import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark.runner.items import pytest_private

_SWITCHED_OFF = {
    # These would drop tests, or wait for a person.
    "maxfail": 0,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "stepwise": False,
    "looponfail": False,
    # These would write reports, or empty a folder.
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "debug": None,
    "basetemp": None,
}

_MAX_FILES_IN_AN_OUTPUT = 5000
"""A folder with more files is taken for a shared one, such as /tmp, and not for the run's output."""


def keep_out_of_the_users_way(config: pytest.Config, tree: str, workspace: str, since: float) -> None:
    """Changes pytest's options and settings. The copies are made in `workspace`.

    `since` is when the user's run began, in seconds since the epoch. It is 0 if there was no such run.
    """
    vars(config.option).update(_SWITCHED_OFF)
    if getattr(config.option, "reuse_db", False):
        # pytest-django keeps the user's test database. It adds this variable to the name of ours.
        config.option.reuse_db = False
        os.environ["TOX_PARALLEL_ENV"] = f"maremark{os.getpid()}"
    if not since:
        return

    redirect = functools.partial(_redirected, tree=tree, workspace=workspace, since=since)
    for name, value in list(vars(config.option).items()):
        if not name.startswith("maremark"):
            setattr(config.option, name, redirect(value))
    pytest_private.map_text_settings(config, redirect)


def _redirected(value: Any, *, tree: str, workspace: str, since: float) -> Any:
    """Returns the path of a new copy if the value names an output of the user's run, and otherwise the value."""
    names_a_file = isinstance(value, str | Path) and os.path.isabs(value) and os.path.exists(value)
    if not names_a_file:
        return value
    path = Path(value)
    is_ours = _overlap(path, Path(tree)) or _overlap(path, Path(workspace))
    if is_ours or not _was_written(path, since):
        return value
    copy = Path(tempfile.mkdtemp(dir=workspace), path.name)
    if path.is_dir():
        shutil.copytree(path, copy, symlinks=True, copy_function=_copy_if_regular_file)
    else:
        shutil.copy(path, copy)
    return type(value)(copy)


def _overlap(first: Path, second: Path) -> bool:
    """Returns whether either path lies inside the other."""
    return first.is_relative_to(second) or second.is_relative_to(first)


def _was_written(path: Path, since: float) -> bool:
    """Returns whether the file, or anything in the folder, has been modified since that time."""
    if not path.is_dir():
        return path.is_file() and path.stat().st_mtime >= since
    contents = list(itertools.islice(path.rglob("*"), _MAX_FILES_IN_AN_OUTPUT + 1))
    if len(contents) > _MAX_FILES_IN_AN_OUTPUT:
        return False
    return any(entry.lstat().st_mtime >= since for entry in contents)


def _copy_if_regular_file(source: str, target: str) -> None:
    if os.path.isfile(source):  # A socket or a pipe cannot be copied.
        shutil.copy(source, target)
