import os
import textwrap

import pytest

from tests.projects import MAREMARK_PLUGIN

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


@pytest.fixture
def project(project, monkeypatch):
    """A run of the gate starts many processes, so each loads only what its test asks for."""
    project.plugins = MAREMARK_PLUGIN
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")
    return project


@pytest.fixture
def in_the_controller(project, monkeypatch):
    """A function that adds code for the gate's first process to run, and returns a folder on the import path."""
    folder = project.pytester.mkdir("plugins")
    (folder / "controller_setup.py").write_text("import sys\nif '--maremark-against=main' in sys.orig_argv:\n")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    project.plugins += ",controller_setup"

    def add(source):
        with (folder / "controller_setup.py").open("a") as file:
            file.write(textwrap.indent(textwrap.dedent(source), " ") + "\n")
        return folder

    return add


@pytest.fixture
def hangs(project, in_the_controller):
    """Provides `hanging.hang()`, during which the gate's clock runs 50 times as fast.

    So a limit can be too long for any other test to meet, and still be soon over.
    """
    ticks = project.fresh()
    ticks.touch()
    folder = in_the_controller(HURRIES.format(ticks=str(ticks)))
    project.write({folder / "hanging.py": HANGS.format(ticks=str(ticks))})


@pytest.fixture
def long_batches(in_the_controller):
    """A fake clock does not drift, and every batch costs real messages and lines."""
    in_the_controller("""
        from msgspec.structs import replace
        from pytest_maremark.record.protocol import PROTOCOLS
        PROTOCOLS["quick"] = replace(PROTOCOLS["quick"], batch_us=2500)
    """)
