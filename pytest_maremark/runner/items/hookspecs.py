"""Hooks that a `conftest.py` or another plugin may implement. PYTEST_DONT_REWRITE

Every pytest run loads this module, even if the plugin is unused, so it imports our types only for annotations.
"""

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterable

    from pytest_maremark.measuring.timing.loop import Trial
    from pytest_maremark.measuring.timing.metric import Metric
    from pytest_maremark.record.environment import Environment
    from pytest_maremark.record.events import Event

WORKER = "maremark-worker"
"""The name of the plugin that makes a pytest one of the gate's workers."""
REPLACED = pytest.StashKey[bool]()
"""Is set in the configuration's stash once we have taken the place of pytest-benchmark or CodSpeed."""


@pytest.hookspec(firstresult=True)
def pytest_maremark_measure(trial: "Trial") -> bool | None:
    """Time `trial.runners`, pass each observation to `trial.emit`, and return True.

    Return None to leave the trial to the built-in loop.
    """


def pytest_maremark_environment(config: pytest.Config, environment: "Environment") -> None:
    """Add JSON values to `environment.semantic`, `.performance` or `.provenance`."""


def pytest_maremark_event(config: pytest.Config, event: "Event") -> None:
    """Receive each event, in the process that writes the record, once it is written."""


def pytest_maremark_metrics(config: pytest.Config) -> "Iterable[Metric] | None":
    """Return more metrics. Each is measured for every benchmark, and the gate compares it between the trees."""


@pytest.hookspec(firstresult=True)
def pytest_maremark_enlarge(value: object, times: int) -> object:
    """Return a value like this one but `times` as large, for the search of growth. Return None for other types."""


def files_with_our_hooks(config: pytest.Config, tree: str) -> list[str]:
    """Returns the project's files that implement a hook which the controller calls, as paths in the tree."""
    hooks = (
        config.hook.pytest_maremark_measure,
        config.hook.pytest_maremark_environment,
        config.hook.pytest_maremark_event,
    )
    files = set()
    for hook in hooks:
        for implementation in hook.get_hookimpls():
            files.add(str(getattr(implementation.plugin, "__file__", "")))

    prefix = tree + os.sep
    paths = []
    for file in files:
        path = file.removeprefix(prefix)
        is_installed = "-packages" in path  # a virtual environment may lie inside the tree
        if file.startswith(prefix) and not is_installed:
            paths.append(path.replace(os.sep, "/"))
    return sorted(paths)
