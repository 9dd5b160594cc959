"""Noting, as the user's tests run, what each of them sends: its loops of look-ups, its rows, and what blocks a loop.

A *send* is one query, request or command, and a *tally* counts them by the project's line (see `tally.py`). To *weigh*
a test is to run it again and measure its costs. The *barrier* keeps our exceptions from the test.
"""

import contextlib
from collections.abc import Callable, Generator, Iterable

import pytest

from pytest_maremark.runner.items.outcomes import Outcome
from pytest_maremark.session.job import Job
from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS

from . import processes, queries, requests, stores
from .library_hooks import hook_on_import
from .records import NOTHING_SENT, Counts, Sighting, Summary
from .tally import Tally, barrier
from .uncounted import Uncounted

__builtins__ = REAL_BUILTINS


def count_what_is_sent(config: pytest.Config, job: Job, places: Places, running: Callable[[], Outcome | None]) -> None:
    """Hooks the libraries that send, and has a summary of each test's sends noted in its outcome.

    `running` returns the outcome of the test that is running. A session that weighs tests gets only the hooks, since
    its meters count with a tally of their own.
    """
    hook_on_import({**queries.HOOKS, **stores.HOOKS, **requests.HOOKS, **processes.HOOKS})
    uncounted = Uncounted(places)
    weighs_tests = job.repeat and job.repeat.weighs_for
    if not weighs_tests:
        tally = Tally(places, is_exact=False)
        config.pluginmanager.register(_CountingPlugin(tally, uncounted, running))


class _CountingPlugin:
    """Counts the sends in the call phase of each test."""

    def __init__(self, tally: Tally, uncounted: Uncounted, running_outcome: Callable[[], Outcome | None]) -> None:
        self._tally = tally
        self._uncounted = uncounted
        self._running_outcome = running_outcome
        self._counting = contextlib.ExitStack()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        # The count begins and ends behind the barrier, but the test runs outside it, so that its exceptions pass.
        counts: Counts | None = None
        with barrier:
            counts = self._counting.enter_context(self._tally.counting())
        try:
            return (yield)
        finally:
            with barrier:
                self._counting.close()
                self._note_the_summary(counts or Counts())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        """A test can ask for a fixture while it runs, and what that sends is not counted either."""
        __tracebackhide__ = True
        was_paused = self._tally.is_paused
        self._tally.is_paused = True
        try:
            return (yield)
        finally:
            self._tally.is_paused = was_paused

    def _note_the_summary(self, counts: Counts) -> None:
        rows: dict[str, int] = {}
        for send, fetched in counts.rows.items():
            if fetched > counts.total[send]:  # A look-up of single rows has no limit to lose.
                rows[send.label] = max(fetched, rows.get(send.label, 0))
        reads = {send.label for send in counts.total if send.metric == queries.NAME and send.is_a_read}
        reads_of_sqlite = sorted(reads) if counts.uses_sqlite else []
        loops = _largest_of_each(counts.loops)
        summary = Summary(loops, counts.blocking, rows, self._uncounted.take(), reads_of_sqlite)
        outcome = self._running_outcome()
        if outcome and summary != NOTHING_SENT:
            outcome.sent = list(summary)


def _largest_of_each(loops: Iterable[Sighting]) -> list[Sighting]:
    """A test may make the same call many times, and one sighting of each loop is enough."""
    fewest_keys_first = sorted(loops, key=lambda loop: loop.times)
    return list({(loop.label, loop.path): loop for loop in fewest_keys_first}.values())
