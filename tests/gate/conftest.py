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
def project(project):
    """A run of the gate starts many processes, so each loads only what its test asks for."""
    project.plugins = f"child_setup,{MAREMARK_PLUGIN}"
    return project


@pytest.fixture
def hangs(project, in_the_controller):
    """Provides `hanging.hang()`, during which the gate's clock runs 50 times as fast.

    So a limit can be too long for any other test to meet, and still be soon over.
    """
    ticks = project.fresh()
    ticks.touch()
    in_the_controller(HURRIES.format(ticks=str(ticks)))
    project.write({project.plugin_folder / "hanging.py": HANGS.format(ticks=str(ticks))})
