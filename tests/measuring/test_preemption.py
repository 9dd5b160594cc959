"""Which part of a batch's time is put down to other processes."""

import pytest

from pytest_maremark import system
from pytest_maremark.measuring.timing.timer import Preemption

MS = 1_000_000


@pytest.fixture
def lost(monkeypatch):
    def measure(*, wall, own, elapsed, helpers=0, blocked=0):
        now = dict.fromkeys(["wall_ns", "thread_ns", "process_ns", "blocked"], 0)
        for name in ("wall_ns", "thread_ns", "process_ns"):
            monkeypatch.setattr(system.Clocks, name, lambda name=name: now[name])
        monkeypatch.setattr(system, "helper_cpu_ns", lambda: now["process_ns"] - now["thread_ns"])
        monkeypatch.setattr(system, "times_blocked", lambda: now["blocked"])
        monkeypatch.setattr(system, "can_see_preemption", lambda: True)
        preemption = Preemption()
        now.update(wall_ns=wall * MS, thread_ns=own * MS, process_ns=(own + helpers) * MS, blocked=blocked)
        return preemption.within(elapsed * MS) / MS

    return measure


def test_time_in_which_another_process_had_the_core_is_lost(lost):
    assert lost(wall=10, own=6, elapsed=10) == 4


def test_what_may_have_been_lost_outside_the_timer_is_not_subtracted(lost):
    assert lost(wall=10, own=6, elapsed=7) == 1


@pytest.mark.parametrize("cause", [{"blocked": 1}, {"helpers": 3}])
def test_sleep_and_a_calls_own_threads_are_its_own_time(lost, cause):
    assert lost(wall=10, own=6, elapsed=10, **cause) == 0


def test_the_cost_of_reading_the_clocks_is_not_lost_time(lost):
    assert lost(wall=10, own=9.99, elapsed=10) == 0
