"""Noting, as the user's tests run, which of them send one kind of query, request or command several times.

That tells the gate which tests to weigh. It decides nothing.
"""

import contextlib
from collections.abc import Callable, Generator

import pytest

from pytest_maremark.runner.items.outcomes import Outcome
from pytest_maremark.session.job import Job
from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS

from . import processes, queries, requests
from .tally import Counts, Tally, barrier, listen

__builtins__ = REAL_BUILTINS


def count_what_is_sent(config: pytest.Config, job: Job, places: Places, running: Callable[[], Outcome | None]) -> None:
    listen({**queries.HOOKS, **requests.HOOKS, **processes.HOOKS})
    if not (job.repeat and job.repeat.weighs_for):
        config.pluginmanager.register(_Counting(Tally(places, is_exact=False), running))


class _Counting:
    def __init__(self, tally: Tally, running: Callable[[], Outcome | None]) -> None:
        self._tally, self._running = tally, running

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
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
        outcome = self._running()
        if not (outcome and counts and counts.total):
            return
        outcome.repeats = {}
        for send, count in counts.in_one_call.items():
            if count > 1:
                outcome.repeats[f"{send.function}:{send.line} {send.shape}"] = count
