"""Hooks that a `conftest.py` or another plugin may implement. PYTEST_DONT_REWRITE"""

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
"""We have taken the place of pytest-benchmark or CodSpeed."""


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


def files_with_our_hooks(config: pytest.Config, tree: str) -> list[str]:
    """The project's own, as paths in its tree."""
    hooks = (getattr(config.hook, f"pytest_maremark_{name}") for name in ("measure", "environment", "event"))
    files = {str(getattr(one.plugin, "__file__", "")) for hook in hooks for one in hook.get_hookimpls()}
    own = (file for file in files if file.startswith(tree + os.sep) and "-packages" not in file[len(tree) :])
    return sorted(file[len(tree) + 1 :].replace(os.sep, "/") for file in own)
