"""When a session counts as hung."""

import itertools
import math
from unittest import mock

import pytest

from pytest_maremark import system
from pytest_maremark.runner.workers.watchdog import follow


@pytest.mark.parametrize(
    ("timeout", "seconds", "is_stopped"), [(math.inf, 100, False), (math.inf, 130, True), (300, 40, True)]
)
def test_a_thread_that_outlives_the_tests_is_waited_for_but_not_for_ever(monkeypatch, timeout, seconds, is_stopped):
    times = itertools.chain([0], itertools.repeat(seconds))
    monkeypatch.setattr(system, "seconds", lambda: next(times))
    monkeypatch.setattr(system, "ask_to_stop", mock.Mock())
    monkeypatch.setattr(system, "kill_with_descendants", mock.Mock())
    journal = mock.Mock(fault="", hang="", processes={}, main_closing=mock.Mock(threads=["uploader"]))
    exit_codes = iter([None, 0])
    follow(mock.sentinel.pid, lambda: next(exit_codes), journal, timeout)
    assert system.ask_to_stop.called == is_stopped
    assert ("uploader" in journal.hang) == is_stopped
