import textwrap

import pytest

# pytester forgets the modules that a test imported, and Matplotlib does not survive a second import.
import pytest_maremark.report.history_page  # noqa: F401

from .projects import NO_TESTS, Project
from .servers import NO_POSTGRES, find_initdb, running_inbox, running_postgres

# Collections among pytest's own objects are a sixth of a short process's time.
SETUP = """
import gc, sys
gc.freeze()
gc.set_threshold(50_000)
CONTROLLING = ("--maremark-against=main", "--maremark-history=")
"""


@pytest.fixture
def project(pytester, monkeypatch):
    project = Project.create(pytester, monkeypatch)
    project.plugins, project.plugin_folder = f"child_setup,{project.plugins}", pytester.mkdir("plugins")
    project.write({project.plugin_folder / "child_setup.py": SETUP})
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")
    return project


@pytest.fixture
def checks_alone(project):
    """For tests about benchmarks and properties, which the user's own run would only make slower."""
    project.gate_options.append(NO_TESTS)


@pytest.fixture
def in_the_controller(project):
    """A function that adds code for the gate's first process to run as it starts."""

    def add(source):
        with (project.plugin_folder / "child_setup.py").open("a") as file:
            print("if any(word.startswith(CONTROLLING) for word in sys.orig_argv):", file=file)
            print(textwrap.indent(textwrap.dedent(source), "    "), file=file)

    return add


@pytest.fixture
def long_batches(in_the_controller):
    """A fake clock does not drift, and every batch costs real messages and lines."""
    in_the_controller("""
        from msgspec.structs import replace
        from pytest_maremark.record.protocol import PROTOCOLS
        PROTOCOLS["quick"] = replace(PROTOCOLS["quick"], batch_us=2500)
    """)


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
