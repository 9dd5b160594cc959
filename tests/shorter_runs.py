"""Ways to spend less time on whole runs of the gate: share one among several tests, or leave stages out of it."""

import contextlib

import pytest

from tests.conftest import SETUP
from tests.projects import FEWEST_REPEATS, MAREMARK_PLUGIN, Project

FEW_PLUGINS = f"child_setup,{MAREMARK_PLUGIN}"

# No option switches these stages off. Reading the attribute first makes a stage that was renamed an error.
_LEAVE_OUT = """
if any(word.startswith(CONTROLLING) for word in sys.orig_argv):
    import {module} as module
    assert callable(module.{stage})
    module.{stage} = lambda *arguments: None
"""
_WITHOUT_ROUNDS = """
if any(word.startswith(CONTROLLING) for word in sys.orig_argv):
    from pytest_maremark.ordinary_tests.repeater import Repeater
    assert callable(Repeater._run_a_round)
    Repeater._run_a_round = lambda *arguments: None
"""


class _Folders:
    """The part of `pytester` that a project needs. That fixture itself lasts for only one test."""

    def __init__(self, root):
        self.root = root

    def mkdir(self, name):
        folder = self.root / name
        folder.mkdir()
        return folder


@contextlib.contextmanager
def shared_project(tmp_path_factory):
    """Yields a project with few plugins, for a module's fixture. The environment is restored when the block ends."""
    folders = _Folders(tmp_path_factory.mktemp("shared"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
        monkeypatch.setenv("HOME", str(folders.root))
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")
        project = Project.create(folders, monkeypatch)
        project.plugins = FEW_PLUGINS
        project.plugin_folder = folders.mkdir("plugins")
        project.write({project.plugin_folder / "child_setup.py": SETUP})
        yield project


def _add_to_the_setup(project, source):
    with (project.plugin_folder / "child_setup.py").open("a") as file:
        file.write(source)


def _leave_out(project, module, stage):
    _add_to_the_setup(project, _LEAVE_OUT.format(module=f"pytest_maremark.{module}", stage=stage))


def seek_no_culprits(project):
    """Leaves out the searches for the earlier test or the bump that makes a test fail, which decide nothing."""
    _leave_out(project, "ordinary_tests.kind", "name_earlier_tests")
    _leave_out(project, "ordinary_tests.kind", "name_breaking_bumps")


def ask_the_parent_only_once(project):
    """Has failed tests put to the parent in one session, and neither traced, repeated nor explained.

    That is enough to tell a regression from an old failure, and saves at least three sessions.
    """
    project.gate_options.append(FEWEST_REPEATS)
    seek_no_culprits(project)
    _add_to_the_setup(project, _WITHOUT_ROUNDS)
    _leave_out(project, "runner.comparison.tracing_pass", "TracingPass.trace_failures")
