"""Says why a session failed or stopped, where no test's failure is the reason."""

import traceback
from pathlib import Path

import pytest

from pytest_maremark.record.text import clip, show_error
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.failures import alike_in_both_trees, as_account
from pytest_maremark.session import entries
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_MAX_CAUSE_CHARACTERS = 300
"""A cause is a short message for the verdict. The traceback beside it has the details."""

_MAX_TRACEBACK_FRAMES = 8
"""Only so many of the innermost frames are kept, since the outer ones are pytest's own."""


class FirstCause:
    """Keeps the first cause that it is told of, and ignores any later one."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.message = ""
        self.account = ""
        """The traceback, if an exception was the cause."""

    def note(self, message: str, error: BaseException | None = None) -> None:
        """Keeps this message, and the traceback of `error`, unless a cause is known already."""
        if self.message:
            return
        self.message = clip(alike_in_both_trees(message, self._root), _MAX_CAUSE_CHARACTERS)
        self.account = short_traceback(error, self._root) if error else ""


def short_traceback(error: BaseException, root: Path) -> str:
    lines = traceback.format_exception(error, limit=-_MAX_TRACEBACK_FRAMES)
    return as_account("".join(lines), root)


def failed_start_entry(error: BaseException, root: Path) -> entries.LoadFailed:
    """Returns the journal's entry for an error that kept pytest from starting."""
    cause = error
    prefix = ""
    if isinstance(error, pytest_private.ConftestImportFailure):
        cause = error.__cause__ or error
        prefix = f"{error.path} does not load: "
    message = alike_in_both_trees(prefix + show_error(cause, _MAX_CAUSE_CHARACTERS), root)
    return entries.LoadFailed(module="", cause=message, account=short_traceback(cause, root))


def why_a_failure_was_counted(config: pytest.Config) -> str:
    """Returns the cause of a failure that pytest counted without a report. pytest-cov does that for its floor."""
    coverage_plugin = config.pluginmanager.get_plugin("_cov")
    total = getattr(coverage_plugin, "cov_total", None)
    coverage_options = getattr(coverage_plugin, "options", None)
    floor = getattr(coverage_options, "cov_fail_under", None)
    if floor and total is not None and total < floor:
        return f"coverage is {total:.2f}%, below the floor of {floor:g}%"
    return "a plugin or a hook counted a failure of its own"
