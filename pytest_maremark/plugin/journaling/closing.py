"""Finds the facts about a session's process that the last entry of its journal reports.

A `Watch` notes the changes that the tests run or read, and what they import. `Places` tells the code from the spec and
from libraries.
"""

import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import pytest

from pytest_maremark.session.codes import file_of, loaded_modules
from pytest_maremark.session.job import Job
from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS
from pytest_maremark.session.watch import Watch

__builtins__ = REAL_BUILTINS

_MODES_THAT_GROUP_NO_TESTS = ("no", "load", "worksteal")
"""Under these values of pytest-xdist's `--dist`, any test may run in any process."""


def lingering_threads() -> list[str]:
    """Returns the names of the threads that the interpreter will wait for before it exits."""
    names = []
    for thread in threading.enumerate():
        if not thread.daemon and thread != threading.main_thread():
            names.append(thread.name)
    return names


def top_level_imports(watch: Watch | None) -> list[str]:
    """Returns the top-level names of all that was imported. A watch also knows of the imports that failed."""
    names = {name.partition(".")[0] for name in loaded_modules()}
    if watch:
        names |= watch.imported_names
    return sorted(names)


def modules_of_the_project(files_by_module: Mapping[str, str], places: Places) -> dict[str, str]:
    """Returns the path in the tree of each module of the code under test. Tests and libraries are left out."""
    paths_by_module = {}
    for name, file in files_by_module.items():
        role, path = places.of(file)
        if role == "code":
            paths_by_module[name] = path
    return paths_by_module


def ran_an_installed_copy(job: Job) -> bool:
    """Returns whether one of the project's packages was imported from another place than the tree, as under tox."""
    for package in job.packages:
        file = file_of(sys.modules.get(package))
        if file is None:
            continue
        if "-packages" in file or not Path(file).resolve().is_relative_to(job.tree):
            return True
    return False


def directs_xdist_workers(config: pytest.Config) -> bool:
    """Returns whether a conftest.py hands values to pytest-xdist's workers, or certain tests are kept together."""
    if hasattr(config.hook, "pytest_configure_node"):
        for implementation in config.hook.pytest_configure_node.get_hookimpls():
            if implementation.plugin_name.endswith("conftest.py"):
                return True
    return getattr(config.option, "dist", "no") not in _MODES_THAT_GROUP_NO_TESTS
