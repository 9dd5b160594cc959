"""Watched sessions without a gate around them, which take a fraction of its time."""

import ast
import os
from pathlib import Path

import pytest

from pytest_maremark.effects.permits import Clearance, Permit
from pytest_maremark.record.events import Failure
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import Changes, Job


def job_for(project, **more):
    """Returns a job in which every function of lib.py has changed."""
    folder = project.fresh()
    folder.mkdir()
    own_folders = [str(project.path), str(folder)]
    Permit(Clearance("the user's own"), str(folder / "effects"), own_folders, os.environ["TMPDIR"]).save_in(folder)
    functions = {}
    for node in ast.parse((project.path / "lib.py").read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            functions[node.lineno] = f"lib.py::{node.name}"
    return Job(
        folder=str(folder),
        tree=str(project.path),
        packages={"lib": "lib.py"},
        seed=1,
        changes=Changes(functions={"lib.py": functions}, files=["lib.py"]),
        code_files=frozenset(["lib.py"]),
        spec_files=frozenset(["test_a.py"]),
        **more,
    )


def journal_of(job, exit_code):
    journal = Journal(Path(job.folder), lambda test: Failure())
    journal.finish(exit_code)
    return journal


@pytest.fixture
def watched(project):
    """A function that runs pytest as the gate's session, and returns the result and the journal."""

    def run(*arguments, **options):
        job = job_for(project)
        result = project.pytest(job.save(), *arguments, **options)
        return result, journal_of(job, result.code)

    return run
