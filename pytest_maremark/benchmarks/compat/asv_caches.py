"""asv's `setup_cache`, which asv runs once for a commit because it may take minutes.

It runs in a new folder, where it may leave files, and its result is pickled. A worker of the gate saves a copy of
that folder, so that the later workers of the same side need not run it again.
"""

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

from .asv_private import AsvBenchmark

_PICKLE_FILE = "cache.pickle"


class Cache(NamedTuple):
    """What one `setup_cache` has made."""

    folder: Path
    """This is the working folder of its benchmarks, which holds the files that it wrote."""
    pickled: bytes = pickle.dumps(None)
    """This is its result."""


def cache_fixture(benchmark: AsvBenchmark) -> Callable[..., Cache]:
    """Returns the function of a fixture that gives this benchmark's cache. Without `setup_cache`, it is empty."""

    def cache(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Cache:
        folder = tmp_path_factory.mktemp("asv")
        if not benchmark.cache_name:
            return Cache(folder)
        worker = pytestconfig.pluginmanager.get_plugin(WORKER)
        if not worker:
            return _run_setup_cache(benchmark, folder)

        key = digest([benchmark.module.__file__, benchmark.class_name, benchmark.cache_name])
        saved_folder = worker.shared_folder / f"asv-{key}"
        # The copy serves only a run that just times. One that traces which code is reached must see `setup_cache` run,
        # and one that outlines (summarises) its inputs needs new ones, to show which parts of them never repeat.
        if saved_folder.is_dir() and worker.request.timed and not worker.request.outlines_work:
            return _restore(saved_folder, folder)
        made = _run_setup_cache(benchmark, folder)
        # A path in this process's temporary folder would lead nowhere in a later process.
        names_a_temporary_file = os.fsencode(tempfile.gettempdir()) in made.pickled
        if not saved_folder.is_dir() and not names_a_temporary_file:
            _save(folder, saved_folder)
        return made

    return cache


def _run_setup_cache(benchmark: AsvBenchmark, folder: Path) -> Cache:
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        pickled = pickle.dumps(benchmark.instantiate().do_setup_cache())
    (folder / _PICKLE_FILE).write_bytes(pickled)
    return Cache(folder, pickled)


def _restore(saved_folder: Path, folder: Path) -> Cache:
    shutil.copytree(saved_folder, folder, symlinks=True, dirs_exist_ok=True)
    return Cache(folder, (folder / _PICKLE_FILE).read_bytes())


def _save(folder: Path, saved_folder: Path) -> None:
    """Copies the folder under another name and then renames it, so that no other process finds half a copy."""
    unfinished = shutil.copytree(folder, f"{saved_folder}-{os.getpid()}", symlinks=True)
    with contextlib.suppress(OSError):  # Another process was first.
        os.rename(unfinished, saved_folder)
