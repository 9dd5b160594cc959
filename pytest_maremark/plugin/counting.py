"""Noting, as the user's tests run, which of them send one kind of query, request or command several times.

That tells the gate which tests to weigh. It decides nothing.
"""

from collections.abc import Callable, Generator

import pytest

from ..costs import processes, queries, requests
from ..session.job import Job
from ..session.places import Places
from ..session.sends import Tally, listen
from .outcomes import Outcome


def count_what_is_sent(config: pytest.Config, job: Job, places: Places, running: Callable[[], Outcome | None]) -> None:
    listen({**queries.HOOKS, **requests.HOOKS, **processes.HOOKS})
    if not (job.repeat and job.repeat.weighs_for):
        config.pluginmanager.register(_Counting(Tally(places, is_exact=False), running))


class _Counting:
    def __init__(self, tally: Tally, running: Callable[[], Outcome | None]) -> None:
        self._tally, self._running = tally, running

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        with self._tally.counting() as counts:
            yield
        if counts.total and (outcome := self._running()):
            repeated = [(send, count) for send, count in counts.in_one_call.most_common(8) if count > 1]
            outcome.repeats = {f"{send.function}:{send.line} {send.shape}": count for send, count in repeated}
