import textwrap

import pytest

from tests.projects import MAREMARK_PLUGIN

# Collections among pytest's own objects are a sixth of a short process's time.
SETUP = """
import gc, sys
gc.freeze()
gc.set_threshold(50_000)
"""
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
    project.plugins, project.plugin_folder = f"child_setup,{MAREMARK_PLUGIN}", project.pytester.mkdir("plugins")
    project.write({project.plugin_folder / "child_setup.py": SETUP})
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")
    return project


@pytest.fixture
def in_the_controller(project):
    """A function that adds code for the gate's first process to run as it starts."""

    def add(source):
        with (project.plugin_folder / "child_setup.py").open("a") as file:
            print("if '--maremark-against=main' in sys.orig_argv:", file=file)
            print(textwrap.indent(textwrap.dedent(source), "    "), file=file)

    return add


@pytest.fixture
def hangs(project, in_the_controller):
    """Provides `hanging.hang()`, during which the gate's clock runs 50 times as fast.

    So a limit can be too long for any other test to meet, and still be soon over.
    """
    ticks = project.fresh()
    ticks.touch()
    in_the_controller(HURRIES.format(ticks=str(ticks)))
    project.write({project.plugin_folder / "hanging.py": HANGS.format(ticks=str(ticks))})


@pytest.fixture
def long_batches(in_the_controller):
    """A fake clock does not drift, and every batch costs real messages and lines."""
    in_the_controller("""
        from msgspec.structs import replace
        from pytest_maremark.record.protocol import PROTOCOLS
        PROTOCOLS["quick"] = replace(PROTOCOLS["quick"], batch_us=2500)
    """)
