"""Fixtures that leave out of a whole run what its test does not check."""

import os

import pytest

from tests.projects import MAREMARK_PLUGIN


@pytest.fixture
def lean_project(project, monkeypatch):
    """Every pytest process loads no plugin but ours, even if a shell or a script starts it."""
    project.plugins = f"child_setup,{MAREMARK_PLUGIN}"
    monkeypatch.setenv("PYTEST_PLUGINS", project.plugins)
    monkeypatch.setenv("PYTHONPATH", str(project.plugin_folder), prepend=os.pathsep)


@pytest.fixture
def one_core(in_the_controller):
    """With a second core, the gate starts each pair's interpreter early, and never uses the last one."""
    in_the_controller("""
        from pytest_maremark.system import cores
        cores.allowed = lambda: 1
    """)
