"""Hooks that a `conftest.py` or another plugin may implement. PYTEST_DONT_REWRITE"""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..experiment.loop import Trial
    from ..record.environment import Environment
    from ..record.events import Event


@pytest.hookspec(firstresult=True)
def pytest_maremark_measure(trial: "Trial") -> bool | None:
    """Time `trial.runners`, pass each observation to `trial.emit`, and return True.

    Return None to leave the trial to the built-in loop.
    """


def pytest_maremark_environment(config: pytest.Config, environment: "Environment") -> None:
    """Add JSON values to `environment.semantic`, `.performance` or `.provenance`."""


def pytest_maremark_event(config: pytest.Config, event: "Event") -> None:
    """Receive each event, in the process that writes the record, once it is written."""
