"""Ways to spend less time on whole runs: start them sooner, leave stages out, or share one among several tests.

Each function changes a `Project`, for all of its later runs. `conftest.py` has the shortcuts that are fixtures, and
says which folders take one by default.
"""

import contextlib

import pytest

from .projects import FEWEST_REPEATS, HYPOTHESIS, NO_TESTS, Project


def start_quickly(project, monkeypatch):
    """Has each run start fewer processes, and import less in them.

    - The hash seed is already the one that `pytest --maremark` wants, so that it need not start itself again.
    - pytest-xdist is loaded only where a test asks for it.
    """
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    project.load_few_plugins(HYPOTHESIS)


def shorten_windows(project):
    """Has the gate time each benchmark for just a few batches."""
    project.add_to_controller("""
        from msgspec.structs import replace
        from pytest_maremark.record.protocol import PROTOCOLS
        PROTOCOLS["quick"] = replace(
            PROTOCOLS["quick"], batch_us=2500, warmup_ms=0.1, explore_ms=0, first_pair_ms=3, pair_ms=1
        )
    """)


def _leave_out(project, module, stage):
    """No option switches these stages off. Reading the attribute first makes a stage that was renamed an error."""
    project.add_to_controller(f"""
        import pytest_maremark.{module} as module
        assert callable(module.{stage})
        module.{stage} = lambda *arguments: None
    """)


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
    _leave_out(project, "ordinary_tests.repeater", "Repeater._run_a_round")
    _leave_out(project, "runner.comparison.tracing_pass", "TracingPass.trace_failures")


class _Folders:
    """The part of `pytester` that a project needs. That fixture itself lasts for only one test."""

    def __init__(self, root):
        self.root = root

    def mkdir(self, name):
        folder = self.root / name
        folder.mkdir()
        return folder


@contextlib.contextmanager
def shared_project(tmp_path_factory, *, for_benchmarks=False):
    """Yields a project for a module's fixture, whose one run of the gate several tests read.

    By default it loads few plugins, and has a home folder of its own and no `PYTEST_ADDOPTS`, as under `pytester`.
    One for benchmarks instead starts quickly, and is set up as by the fixtures `checks_alone` and `short_windows`.
    The environment is restored when the block ends.
    """
    folders = _Folders(tmp_path_factory.mktemp("shared"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        if for_benchmarks:
            project = Project.create(folders, monkeypatch)
            project.gate_options.append(NO_TESTS)
            shorten_windows(project)
            start_quickly(project, monkeypatch)
        else:
            monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
            monkeypatch.setenv("HOME", str(folders.root))
            monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")
            project = Project.create(folders, monkeypatch)
            project.load_few_plugins()
        yield project
