"""The steps by which `Trees.overlay` gets one tree's spec to load on the other tree's code."""

import contextlib
import shlex

from pytest_maremark.runner.workers.launcher import Launcher, StartFailed
from pytest_maremark.runner.workers.messages import Assignment
from pytest_maremark.settings import Invocation
from pytest_maremark.source.spec.configuration import read_list
from pytest_maremark.source.spec.overlay import tolerate_missing_code
from pytest_maremark.source.trees.checkouts import Checkout

from .commands import configuration_of
from .side import Side


def arguments_for_both_python_paths(code: Side, spec: Side, invocation: Invocation) -> list[str]:
    """Returns the arguments that give pytest both trees' `pythonpath`, or none if the trees agree on it.

    The patch may have moved the code, as to `src`, and the spec's configuration alone would then not find it.
    """
    roots_of_code = read_list(configuration_of(code.checkout, invocation), "pythonpath")
    roots_of_spec = read_list(configuration_of(spec.checkout, invocation), "pythonpath")
    if roots_of_code == roots_of_spec:
        return []
    return ["-o", f"pythonpath={shlex.join([*roots_of_code, *roots_of_spec])}"]


def collects_without_errors(launcher: Launcher, assignment: Assignment) -> bool:
    """Starts a worker only to see whether all its test modules load."""
    with contextlib.suppress(StartFailed), launcher.group([assignment]) as (worker,):
        return not worker.collected.errors
    return False


def make_spec_tolerant(overlay: Checkout, spec: Side) -> None:
    """Rewrites the spec's changed modules in the overlay, so that a name which the code lacks fails only its tests."""
    for path in spec.changed_spec:
        if path.endswith(".py") and path in spec.checkout.entries:
            tolerate_missing_code(overlay.folder / path)
