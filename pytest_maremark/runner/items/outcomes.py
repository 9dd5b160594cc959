"""How one test of a real session ended, from the reports that pytest and its plugins make of it."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from pytest_maremark.record.text import clip, show_error
from pytest_maremark.session.entries import SUBTEST, Ended, Failed
from pytest_maremark.session.unmocked import REAL_BUILTINS

from . import pytest_private
from .failures import account_of, alike_in_both_trees, witnesses_in

__builtins__ = REAL_BUILTINS


class Outcome:
    """A plugin that retries a test may hide an attempt from the log, but not from the making of reports."""

    def __init__(self, test: str, root: Path, markers: int = -1) -> None:
        """`markers` is how many of its own the item had before it ran."""
        self.test, self._root, self._markers = test, root, markers
        self._failed = self._ran = self._is_declared = self._a_subtest_passed = False
        self._skip: str | None = None
        self._subtest_skip: str | None = None
        self._failure: Failed | None = None
        self._subtests: list[str] = []
        self._postponed: list[Callable[[], None]] = []
        self._seconds = 0.0
        self.repeats: dict[str, int] | None = None

    def made(self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """For each report that is not a plain pass."""
        error = call.excinfo.value if call.excinfo else None
        if report.passed or report.skipped:
            is_marked_skip = error is not None and call.when == "setup" and pytest_private.is_raised_by_a_marker(error)
            is_marked = is_marked_skip or (
                hasattr(report, "wasxfail") and not isinstance(error, pytest.xfail.Exception)
            )
            self._is_declared = is_marked and self._markers == len(item.own_markers) and not _has_late_condition(item)
        else:
            self._now_or_later(partial(self._add_raised, error, item, report))

    def _now_or_later(self, step: Callable[[], None]) -> None:
        """The test's mocks are still in place, and may break a step. It is then taken again once they are gone.

        Now is better, since the variables that hold the test's secrets are still set, and its files still there.
        """
        if self._postponed:
            self._postponed.append(step)
            return
        try:
            step()
        except Exception:
            self._postponed.append(step)

    def _add_raised(self, error: BaseException | None, item: pytest.Item, report: pytest.TestReport) -> None:
        if error is None:
            error = AssertionError(report.longreprtext)
        found = witnesses_in(error, item, self._root)
        message = found[0].message
        if isinstance(error, NameError):
            from pytest_maremark.source.spec.overlay import why_a_name_is_missing

            message += why_a_name_is_missing(error)
        message = alike_in_both_trees(message, self._root)
        keys = [witness.key for witness in found]
        self._add(Failed(keys, clip(found[0].where), message, account_of(report, self._root)))

    def _add(self, failure: Failed) -> None:
        if self._failure is None:
            self._failure = failure
            return
        is_new = not set(failure.witnesses) <= set(self._failure.witnesses) and len(self._failure.account) < 6000
        self._failure = self._failure._replace(
            witnesses=list(dict.fromkeys([*self._failure.witnesses, *failure.witnesses])),
            account=f"{self._failure.account}\n\n{failure.account}" if is_new else self._failure.account,
        )

    def logged(self, report: pytest.TestReport) -> None:
        is_subtest = hasattr(report, "context")
        if report.outcome == "passed":
            self._a_subtest_passed |= is_subtest
            if report.when == "call" and not is_subtest:
                # Also when it happened to pass: a test that is allowed to fail vouches for nothing.
                self._ran, self._skip = True, getattr(report, "wasxfail", None)
                self._seconds = round(report.duration, 5)
        elif report.outcome == "skipped":
            given = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            reason = getattr(report, "wasxfail", str(given).removeprefix("Skipped: "))
            if is_subtest:
                self._subtest_skip = reason
            else:
                self._skip = reason
        else:
            self._failed |= report.failed  # other outcomes, such as "rerun", are attempts that do not count
            if is_subtest:
                self._now_or_later(partial(self._add_subtest, report))
            self._now_or_later(partial(self._add_if_made_elsewhere, report))

    def _add_subtest(self, report: pytest.TestReport) -> None:
        label = str(report.head_line).removeprefix(report.location[2]).strip()
        self._subtests.append(clip(alike_in_both_trees(label, self._root), 200))

    def _add_if_made_elsewhere(self, report: pytest.TestReport) -> None:
        """Of a report that another process made, there is only the text."""
        if self._failure is None:
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "") or "Failure"
            message = clip(alike_in_both_trees(crash, self._root), 300)
            self._add(Failed([message.partition(":")[0][:80]], "", message, account_of(report, self._root)))

    def stopped_by(self, error: BaseException, account: str) -> None:
        """The test ended the session, as with `pytest.exit`."""
        self._failed = True
        message = alike_in_both_trees(show_error(error, 300), self._root)
        self._add(Failed([type(error).__qualname__], "", message, account))

    def entry(self, met: list[str]) -> Ended:
        while self._postponed:
            self._postponed.pop(0)()
        failure = self._failure
        if failure and self._subtests:
            # A test goes on after a subtest fails, so an old failure must not stand for a new one.
            counts = Counter(self._subtests)
            names = [f"{SUBTEST}{number}#{label}" for label in counts for number in range(counts[label])]
            failure = failure._replace(witnesses=[*failure.witnesses, *names])
        if self._failed:
            return Ended(self.test, "fail", met, failure=failure)
        if self._skip is None and self._subtest_skip is not None and not self._a_subtest_passed:
            self._skip = f"every subtest is skipped: {self._subtest_skip}"
        if self._skip is not None or not self._ran:
            reason = "its body never ran" if self._skip is None else alike_in_both_trees(str(self._skip), self._root)
            return Ended(self.test, "skip", met, clip(reason or "skipped", 200), self._is_declared)
        return Ended(self.test, "pass", met, failure=failure, seconds=self._seconds, repeats=self.repeats)


def _has_late_condition(item: pytest.Item) -> bool:
    """One that is given as text is evaluated only as the test is set up."""
    markers = (marker for marker in item.iter_markers() if marker.name in ("skipif", "xfail"))
    return any(isinstance(one, str) for marker in markers for one in (*marker.args, marker.kwargs.get("condition")))
