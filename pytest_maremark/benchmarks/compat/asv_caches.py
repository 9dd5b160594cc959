"""asv's `setup_cache`, which asv runs once for a commit because it may take minutes."""

import contextlib
import os
import pickle
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_maremark.record.text import digest
from pytest_maremark.runner.items.hookspecs import WORKER

from .asv_private import Found

_FILE = "cache.pickle"


class Cache(NamedTuple):
    folder: Path
    """The working folder of its benchmarks, which holds the files that it wrote."""
    pickled: bytes = pickle.dumps(None)


def cache_fixture(found: Found) -> Callable[..., Cache]:
    def cache(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Cache:
        folder, worker = tmp_path_factory.mktemp("asv"), pytestconfig.pluginmanager.get_plugin(WORKER)
        if not found.cache_name:
            return Cache(folder)
        name = digest([found.module.__file__, found.class_name, found.cache_name])
        kept = worker.shared_folder / f"asv-{name}" if worker else None
        # A trace must see it run, and only a new one can show which parts of an input never repeat.
        if worker and kept and kept.is_dir() and worker.request.timed and not worker.request.outlines_work:
            shutil.copytree(kept, folder, symlinks=True, dirs_exist_ok=True)
            return Cache(folder, (folder / _FILE).read_bytes())
        with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
            pickled = pickle.dumps(found.anew().do_setup_cache())
        (folder / _FILE).write_bytes(pickled)
        ends_with_this_process = os.fsencode(tempfile.gettempdir()) in pickled
        if kept and not kept.is_dir() and not ends_with_this_process:
            _keep(folder, kept)
        return Cache(folder, pickled)

    return cache


def _keep(folder: Path, kept: Path) -> None:
    unfinished = shutil.copytree(folder, f"{kept}-{os.getpid()}", symlinks=True)
    with contextlib.suppress(OSError):  # another process was first
        os.rename(unfinished, kept)
