"""The environment variables with which a process starts that is to run in a copy of a tree."""

import os

from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.bootstrap.sitecustomize import VARIABLE as IMPORT_PINS_VARIABLE

_DROPPED_PREFIXES = (IMPORT_PINS_VARIABLE, "COVERAGE_PROCESS_", "COVERAGE_FILE", "COVERAGE_RUN")
_FILES_OF_A_CI_STEP = {"GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"}
"""A test appends to these files to tell the CI job something, which only the user's run should do."""


def plain_environment() -> dict[str, str]:
    """Returns the user's variables, without those that would lead a process to the outputs of the user's run."""
    environment = {}
    for name, value in git.plain_environment().items():
        if name.startswith(_DROPPED_PREFIXES):
            continue
        environment[name] = os.devnull if name in _FILES_OF_A_CI_STEP else value
    # The process starts in another folder, where a relative entry would mean something else.
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in entries if entry)
    return environment
