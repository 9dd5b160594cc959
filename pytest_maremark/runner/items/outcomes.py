"""How one test of a session ended, from the reports that pytest and its plugins make of it.

Each report passes two hooks. When it is *made*, the exception is at hand, from which a failure is described. When it
is *logged*, its outcome is final, and that decides the test's status. A plugin that retries a test may hide an attempt
from the log, but not from the making of reports. So a test that passed on a retry still has its first failure.

A *witness* is the key that tells one failure from another (`witness.py`), and an *account* is its traceback and output.
A skip is *declared* if it is due to a marker that was settled at collection.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark.record.text import clip, show_error
from pytest_maremark.session.entries import SUBTEST, Ended, Failed
from pytest_maremark.session.unmocked import REAL_BUILTINS

from . import pytest_private
from .failures import MAX_ACCOUNT_CHARACTERS, account_of, alike_in_both_trees, witnesses_in
from .witness import MAX_MESSAGE_CHARACTERS

__builtins__ = REAL_BUILTINS

_MAX_LABEL_CHARACTERS = 200
"""The length to which a skip's reason or a subtest's name is cut, since a verdict shows it within a line."""
_MAX_EXCEPTION_NAME_CHARACTERS = 80
"""The length to which a witness is cut that is taken from a message, which need not begin with an exception's name."""
_DECIMALS_OF_SECONDS = 5
"""A test's time is rounded to 10 µs, which keeps its line in the journal short."""
_UNKNOWN_MARKER_COUNT = -1
"""No item has so many markers, so the skip of a test whose count is unknown never counts as declared."""


class Outcome:
    """Gathers the reports of one test, and makes its entry for the journal."""

    def __init__(self, test: str, root: Path, markers: int = _UNKNOWN_MARKER_COUNT) -> None:
        """`markers` is how many markers of its own the item had before it ran."""
        self.test = test
        self.sent: list[Any] | None = None
        """For `Ended.sent`. It is set by the code that counts queries, requests and commands."""
        self._root = root
        self._initial_marker_count = markers
        self._has_failed = False
        self._call_has_passed = False
        self._seconds = 0.0
        self._failure: Failed | None = None
        self._skip_reason: str | None = None
        self._is_declared_skip = False
        self._a_subtest_has_passed = False
        self._subtest_skip_reason: str | None = None
        self._failed_subtests: list[str] = []
        self._postponed_steps: list[Callable[[], None]] = []

    # Reports as they are made.

    def made(self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """Takes a report that has just been made, and is not a plain pass."""
        error = call.excinfo.value if call.excinfo else None
        if not (report.passed or report.skipped):
            self._now_or_later(partial(self._add_raised_error, error, item, report))
            return
        is_skipped_by_a_marker = (
            error is not None and call.when == "setup" and pytest_private.is_raised_by_a_marker(error)
        )
        is_xfailed_by_a_marker = hasattr(report, "wasxfail") and not isinstance(error, pytest.xfail.Exception)
        is_due_to_a_marker = is_skipped_by_a_marker or is_xfailed_by_a_marker
        self._is_declared_skip = is_due_to_a_marker and self._markers_were_settled_by_collection(item)

    def _markers_were_settled_by_collection(self, item: pytest.Item) -> bool:
        """Says whether the item gained no marker as it ran, and has none whose condition is evaluated only then."""
        return self._initial_marker_count == len(item.own_markers) and not _has_a_condition_as_text(item)

    def _add_raised_error(self, error: BaseException | None, item: pytest.Item, report: pytest.TestReport) -> None:
        if error is None:  # a report can fail without an exception, as for a strict xfail that passed
            error = AssertionError(report.longreprtext)
        witnesses = witnesses_in(error, item, self._root)
        first_witness = witnesses[0]
        message = first_witness.message
        if isinstance(error, NameError):
            from pytest_maremark.source.spec.overlay import why_a_name_is_missing

            message += why_a_name_is_missing(error)
        failure = Failed(
            witnesses=[witness.key for witness in witnesses],
            where=clip(first_witness.where),
            message=alike_in_both_trees(message, self._root),
            account=account_of(report, self._root),
        )
        self._add_failure(failure)

    # Reports as they are logged.

    def logged(self, report: pytest.TestReport) -> None:
        """Takes a report of the test, or of one of its subtests, with its final outcome."""
        is_subtest = hasattr(report, "context")
        if report.outcome == "passed":
            self._note_pass(report, is_subtest)
        elif report.outcome == "skipped":
            self._note_skip(report, is_subtest)
        else:
            self._note_failure(report, is_subtest)

    def _note_pass(self, report: pytest.TestReport, is_subtest: bool) -> None:
        if is_subtest:
            self._a_subtest_has_passed = True
        elif report.when == "call":
            self._call_has_passed = True
            # A test that is allowed to fail vouches for nothing, so it counts as skipped even if it happened to pass.
            self._skip_reason = getattr(report, "wasxfail", None)
            self._seconds = round(report.duration, _DECIMALS_OF_SECONDS)

    def _note_skip(self, report: pytest.TestReport, is_subtest: bool) -> None:
        message = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""  # after the file and the line
        reason = getattr(report, "wasxfail", str(message).removeprefix("Skipped: "))
        if is_subtest:
            self._subtest_skip_reason = reason
        else:
            self._skip_reason = reason

    def _note_failure(self, report: pytest.TestReport, is_subtest: bool) -> None:
        if report.failed:  # other outcomes, such as "rerun", are attempts that do not count
            self._has_failed = True
        if is_subtest:
            self._now_or_later(partial(self._add_failed_subtest, report))
        self._now_or_later(partial(self._add_failure_if_made_elsewhere, report))

    def _add_failed_subtest(self, report: pytest.TestReport) -> None:
        test_name = report.location[2]
        label = str(report.head_line).removeprefix(test_name).strip()
        self._failed_subtests.append(clip(alike_in_both_trees(label, self._root), _MAX_LABEL_CHARACTERS))

    def _add_failure_if_made_elsewhere(self, report: pytest.TestReport) -> None:
        """Describes a failure that `made` has not seen. Of a report that another process made, there is only text."""
        if self._failure is not None:
            return
        crash = getattr(report.longrepr, "reprcrash", None)
        crash_message = getattr(crash, "message", "") or "Failure"
        message = clip(alike_in_both_trees(crash_message, self._root), MAX_MESSAGE_CHARACTERS)
        exception_name = message.partition(":")[0][:_MAX_EXCEPTION_NAME_CHARACTERS]
        account = account_of(report, self._root)
        self._add_failure(Failed(witnesses=[exception_name], where="", message=message, account=account))

    # The test's failure.

    def stopped_by(self, error: BaseException, account: str) -> None:
        """Fails the test because it ended the session, as with `pytest.exit`."""
        self._has_failed = True
        message = alike_in_both_trees(show_error(error, MAX_MESSAGE_CHARACTERS), self._root)
        self._add_failure(Failed(witnesses=[type(error).__qualname__], where="", message=message, account=account))

    def _add_failure(self, failure: Failed) -> None:
        """Merges a failure into the test's first one, which keeps its place and its message."""
        earlier = self._failure
        if earlier is None:
            self._failure = failure
            return
        account = earlier.account
        has_a_new_witness = not set(failure.witnesses) <= set(earlier.witnesses)
        if has_a_new_witness and len(account) < MAX_ACCOUNT_CHARACTERS:
            account = f"{account}\n\n{failure.account}"
        witnesses = list(dict.fromkeys([*earlier.witnesses, *failure.witnesses]))
        self._failure = earlier._replace(witnesses=witnesses, account=account)

    def _now_or_later(self, step: Callable[[], None]) -> None:
        """Takes a step at once if it can, and otherwise leaves it to `entry`.

        The test's mocks are still in place, and may break the step. By the time of `entry` they are gone. At once is
        better, since the variables that hold the test's secrets are still set, and its files are still there.
        """
        if self._postponed_steps:  # the steps must keep their order
            self._postponed_steps.append(step)
            return
        try:
            step()
        except Exception:
            self._postponed_steps.append(step)

    # The entry for the journal.

    def entry(self, reached_changes: list[str]) -> Ended:
        """Returns how the test ended, once its teardown is over. `reached_changes` are those that it ran or read."""
        while self._postponed_steps:
            step = self._postponed_steps.pop(0)
            step()
        failure = self._failure_with_subtests()
        if self._has_failed:
            return Ended(self.test, "fail", reached_changes, failure=failure)
        skip_reason = self._why_it_counts_as_skipped()
        if skip_reason is not None:
            reason = clip(skip_reason or "skipped", _MAX_LABEL_CHARACTERS)
            return Ended(self.test, "skip", reached_changes, reason=reason, is_declared=self._is_declared_skip)
        return Ended(self.test, "pass", reached_changes, failure=failure, seconds=self._seconds, sent=self.sent)

    def _failure_with_subtests(self) -> Failed | None:
        """Returns the test's failure, with one more witness for each subtest that failed.

        A test goes on after a subtest fails, so an old failure must not stand for a new one.
        """
        if not (self._failure and self._failed_subtests):
            return self._failure
        witnesses = list(self._failure.witnesses)
        for label, count in Counter(self._failed_subtests).items():
            for number in range(count):
                witnesses.append(f"{SUBTEST}{number}#{label}")
        return self._failure._replace(witnesses=witnesses)

    def _why_it_counts_as_skipped(self) -> str | None:
        """For a test that has not failed, returns the reason why it is no pass, which may be empty, or else None."""
        reason = self._skip_reason
        if reason is None and self._subtest_skip_reason is not None and not self._a_subtest_has_passed:
            reason = f"every subtest is skipped: {self._subtest_skip_reason}"
        if reason is not None:
            return alike_in_both_trees(str(reason), self._root)
        if not self._call_has_passed:
            return "its body never ran"
        return None


def _has_a_condition_as_text(item: pytest.Item) -> bool:
    """Says whether a `skipif` or `xfail` marker has a string as its condition, which pytest evaluates only at setup."""
    for marker in item.iter_markers():
        if marker.name in ("skipif", "xfail"):
            conditions = (*marker.args, marker.kwargs.get("condition"))
            if any(isinstance(condition, str) for condition in conditions):
                return True
    return False
