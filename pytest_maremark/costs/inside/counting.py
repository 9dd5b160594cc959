"""Noting, as the user's tests run, which of them send one kind of query, request or command several times.

The notes only tell the gate which tests to weigh. No verdict rests on them.

A *send* is one query, request or command, and a *tally* counts them by the project's line (see `tally.py`). To *weigh*
a test is to run it again and measure its costs. The *barrier* keeps our exceptions from the test.
"""

import contextlib
from collections.abc import Callable, Generator

import pytest

from pytest_maremark.runner.items.outcomes import Outcome
from pytest_maremark.session.job import Job
from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS

from . import processes, queries, requests
from .library_hooks import hook_on_import
from .tally import Counts, Tally, barrier

__builtins__ = REAL_BUILTINS


def count_what_is_sent(config: pytest.Config, job: Job, places: Places, running: Callable[[], Outcome | None]) -> None:
    """Hooks the libraries that send, and has each test's repeated sends noted in its outcome.

    `running` returns the outcome of the test that is running. A session that weighs tests gets only the hooks, since
    its meters count with a tally of their own.
    """
    hook_on_import({**queries.HOOKS, **requests.HOOKS, **processes.HOOKS})
    weighs_tests = job.repeat and job.repeat.weighs_for
    if not weighs_tests:
        tally = Tally(places, is_exact=False)
        config.pluginmanager.register(_CountingPlugin(tally, running))


class _CountingPlugin:
    """Counts the sends in the call phase of each test."""

    def __init__(self, tally: Tally, running_outcome: Callable[[], Outcome | None]) -> None:
        self._tally = tally
        self._running_outcome = running_outcome

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        # The count begins and ends behind the barrier, but the test runs outside it, so that its exceptions pass.
        counting = contextlib.ExitStack()
        counts: Counts | None = None
        with barrier:
            counts = counting.enter_context(self._tally.counting())
        try:
            return (yield)
        finally:
            with barrier:
                counting.close()
                self._note_repeats(counts)

    def _note_repeats(self, counts: Counts | None) -> None:
        """Notes in the test's outcome each send that one call into the project made more than once."""
        outcome = self._running_outcome()
        if not outcome or counts is None or not counts.total:
            return
        outcome.repeats = {}
        for send, count in counts.in_one_call.items():
            if count > 1:
                outcome.repeats[f"{send.function}:{send.line} {send.shape}"] = count
