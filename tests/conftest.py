"""The fixtures that folders share. Most of them make a whole run quicker, by leaving out what its test does not check.

`projects.py` has the project that they set up, and `shortcuts.py` has the shortcuts that are plain functions.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# pytester forgets the modules that a test imported, and Matplotlib does not survive a second import.
import pytest_maremark.report.history_page  # noqa: F401

from .projects import NO_TESTS, Project
from .servers import NO_POSTGRES, find_initdb, running_inbox, running_postgres
from .shortcuts import shorten_windows, start_quickly

FOLDERS_WITH_FEW_PLUGINS = ("costs", "differences", "effects", "gate", "ordinary_tests", "session", "system")
FOLDERS_WITH_QUICK_STARTS = ("benchmarks", "properties", "runner", "source/reach", "source/spec")

HURRIES = """
    import os
    from pytest_maremark import system
    real = system.seconds
    system.seconds = lambda: real() + os.path.getsize({ticks!r})
"""
HANGS = """
    import time
    def hang():
        for _ in range(5000):
            with open({ticks!r}, "a") as ticks: ticks.write("x")
            time.sleep(0.02)
"""


def _is_in(folders, test_file):
    return any(test_file.is_relative_to(Path(__file__).parent / folder) for folder in folders)


@pytest.fixture
def project(pytester, monkeypatch, request):
    """An empty project, with our plugin, Hypothesis's and pytest-xdist, unless its folder takes a shortcut."""
    project = Project.create(pytester, monkeypatch)
    monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")
    if _is_in(FOLDERS_WITH_FEW_PLUGINS, request.path):
        project.load_few_plugins()
    elif _is_in(FOLDERS_WITH_QUICK_STARTS, request.path) and "real_starts" not in request.fixturenames:
        start_quickly(project, monkeypatch)
    return project


@pytest.fixture(scope="session", autouse=True)
def warm_starts():
    """On Linux, each Python that a test starts with `-m` is a fork of a template. See `warm_python.py`."""
    if sys.platform != "linux":
        yield subprocess.Popen._execute_child
        return
    from . import warm_python

    with warm_python.running_template() as template, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(subprocess.Popen, "_execute_child", warm_python.forks_of(template))
        yield warm_python.real_execute_child


@pytest.fixture
def real_starts(warm_starts, monkeypatch):
    """Has every Python start afresh, for a test of what processes import, how they differ, or the real clock."""
    monkeypatch.setattr(subprocess.Popen, "_execute_child", warm_starts)


@pytest.fixture
def lean_project(project, monkeypatch):
    """Every pytest process loads no plugin but ours, even if a shell or a script starts it."""
    project.load_few_plugins()
    monkeypatch.setenv("PYTEST_PLUGINS", project.plugins)
    monkeypatch.setenv("PYTHONPATH", str(project.plugin_folder), prepend=os.pathsep)


@pytest.fixture
def checks_alone(project):
    """For tests about benchmarks and properties, which the user's own run would only make slower."""
    project.gate_options.append(NO_TESTS)


@pytest.fixture
def in_the_controller(project):
    """A function that adds code for the gate's first process to run as it starts.

    `CONTROLLING`, in the child's setup, matches `--maremark-against` only with `main`. With another ref the code
    silently does not run, so the fixtures that rest on it, such as `one_core` and `hangs`, do not change the gate.
    """
    return project.add_to_controller


@pytest.fixture
def one_core(in_the_controller):
    """With a second core, the gate starts each pair's interpreter early, and never uses the last one."""
    in_the_controller("""
        from pytest_maremark.system import cores
        cores.allowed = lambda: 1
    """)


@pytest.fixture
def long_batches(in_the_controller):
    """A fake clock does not drift, and every batch costs real messages and lines."""
    in_the_controller("""
        from msgspec.structs import replace
        from pytest_maremark.record.protocol import PROTOCOLS
        PROTOCOLS["quick"] = replace(PROTOCOLS["quick"], batch_us=2500)
    """)


@pytest.fixture
def short_windows(project):
    """For a gate on the fake clock, with no rare cost to find. Its windows pass in real time, and a few batches do."""
    shorten_windows(project)


@pytest.fixture
def hangs(project, in_the_controller):
    """Provides `hanging.hang()`, during which the gate's clock runs 50 times as fast.

    So a limit can be too long for any other test to meet, and still be soon over.
    """
    ticks = project.fresh()
    ticks.touch()
    in_the_controller(HURRIES.format(ticks=str(ticks)))
    project.write({project.plugin_folder / "hanging.py": HANGS.format(ticks=str(ticks))})


@pytest.fixture(scope="session")
def postgres():
    """The address of a server of our own."""
    if not find_initdb():
        pytest.skip(NO_POSTGRES)
    with running_postgres() as address:
        yield address


@pytest.fixture
def inbox():
    with running_inbox() as inbox:
        yield inbox
