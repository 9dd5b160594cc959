"""Keeping a pytest that runs in a copy from writing over what the user's own run wrote."""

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
    **dict.fromkeys(("xmlpath", "htmlpath", "report_log", "debug", "basetemp")),
}
_MOST_FILES = 5000
"""A folder with more is taken for a shared one, such as /tmp, and not for the run's output."""


def keep_out_of_the_users_way(config: pytest.Config, tree: str, workspace: str, since: float) -> None:
    """Any option or setting that names a file or a folder which the user's run wrote to gets a copy of it."""
    vars(config.option).update(_SWITCHED_OFF)
    if getattr(config.option, "reuse_db", False):
        # pytest-django keeps the user's test database. It adds this variable to the name of ours.
        config.option.reuse_db, os.environ["TOX_PARALLEL_ENV"] = False, f"maremark{os.getpid()}"
    if not since:
        return
    places = Path(tree), Path(workspace)

    def own(value: Any) -> Any:
        if not (isinstance(value, str | Path) and os.path.isabs(value) and os.path.exists(value)):
            return value
        path = Path(value)
        is_ours = any(path.is_relative_to(place) or place.is_relative_to(path) for place in places)
        if is_ours or not _was_written(path, since):
            return value
        copy = Path(tempfile.mkdtemp(dir=workspace), path.name)
        if path.is_dir():
            shutil.copytree(path, copy, symlinks=True, copy_function=_copy_if_plain)
        else:
            shutil.copy(path, copy)
        return type(value)(copy)

    for name, value in list(vars(config.option).items()):
        if not name.startswith("maremark"):
            setattr(config.option, name, own(value))
    pytest_private.map_text_settings(config, own)


def _was_written(path: Path, since: float) -> bool:
    if not path.is_dir():
        return path.is_file() and path.stat().st_mtime >= since
    inside = list(itertools.islice(path.rglob("*"), _MOST_FILES + 1))
    return len(inside) <= _MOST_FILES and any(one.lstat().st_mtime >= since for one in inside)


def _copy_if_plain(source: str, target: str) -> None:
    if os.path.isfile(source):  # not a socket or a pipe
        shutil.copy(source, target)
