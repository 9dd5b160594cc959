"""Whole runs that start sooner. A folder takes these shortcuts by importing the fixtures into its conftest.py.

- The hash seed is already the one that `pytest --maremark` wants, so that it need not start itself again.
- pytest-xdist is loaded only where a test asks for it.
- On Linux, the workers' interpreters are forks of one template: see `warm_interpreters.py`.

A test of how processes start or end, or one on the real clock, asks for `real_starts` and takes none of them.
"""

import contextlib
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from .conftest import SETUP
from .projects import HYPOTHESIS, MAREMARK_PLUGIN, NO_TESTS, Project

WARM_INTERPRETERS = """
if any(word.startswith("--maremark") for word in sys.orig_argv):
    import warm_interpreters
    warm_interpreters.install()
"""
SHORT_WINDOWS = """
if any(word.startswith(CONTROLLING) for word in sys.orig_argv):
    from msgspec.structs import replace
    from pytest_maremark.record.protocol import PROTOCOLS
    PROTOCOLS["quick"] = replace(
        PROTOCOLS["quick"], batch_us=2500, warmup_ms=0.1, explore_ms=0, first_pair_ms=3, pair_ms=1
    )
"""


def _add_to_setup(project, source):
    with (project.plugin_folder / "child_setup.py").open("a") as file:
        file.write(source)


def _take_shortcuts(project, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    project.plugins = f"child_setup,{MAREMARK_PLUGIN},{HYPOTHESIS}"
    if sys.platform == "linux":
        shutil.copy(Path(__file__).with_name("warm_interpreters.py"), project.plugin_folder)
        _add_to_setup(project, WARM_INTERPRETERS)


@pytest.fixture
def real_starts():
    """Every process of the test starts as it would for a user."""


@pytest.fixture
def project(project, request, monkeypatch):
    if "real_starts" not in request.fixturenames:
        _take_shortcuts(project, monkeypatch)
    return project


@pytest.fixture
def short_windows(project):
    """For a gate on the fake clock, with no rare cost to find. Its windows pass in real time, and a few batches do."""
    _add_to_setup(project, SHORT_WINDOWS)


@contextlib.contextmanager
def shared_project(tmp_path_factory):
    """A project for a module's fixture, whose one run of the gate several tests read.

    It takes the shortcuts, and is set up as by the fixtures `checks_alone` and `short_windows`.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        project = Project.create(SimpleNamespace(mkdir=tmp_path_factory.mktemp), monkeypatch)
        project.plugin_folder = tmp_path_factory.mktemp("plugins")
        project.gate_options.append(NO_TESTS)
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        _add_to_setup(project, SETUP + SHORT_WINDOWS)
        _take_shortcuts(project, monkeypatch)
        yield project
