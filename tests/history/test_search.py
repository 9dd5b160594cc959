"""The search for steps, on made-up readings with seeded noise."""

import math
import random
from types import SimpleNamespace

import pytest

from pytest_maremark.history.commits import CommitRange
from pytest_maremark.history.readings import Move
from pytest_maremark.history.search import BreakSearch, StepSearch, landmarks
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.history import Commit, Total


def line_of(count):
    return CommitRange(
        [Commit(commit=str(index), subject="") for index in range(count + 1)], [{"lib.py"}] * (count + 1)
    )


class FakeReading:
    def __init__(self, size, doubt, broken):
        self.size, self.doubt, self.broken = size, doubt, broken

    def obstacle(self, side, check=None):
        return "it does not build" if self.broken[side] else ""

    def move(self, series):
        return Move(self.size, self.size - self.doubt, self.size + self.doubt)

    def timed(self, series):
        reason = "slower" if self.size > 0.025 else "faster" if self.size < -0.025 else "equivalent"
        return BenchmarkFinding(id="b", reason=reason, decision=None, ratio=math.exp(self.size))

    def reached_paths(self, check):
        return {"lib.py"}


def searched(steps, *, lie=None, broken=()):
    """`lie` is the number of a glance that is far off."""
    rng, whole, asked = random.Random(0), math.prod(steps.values()), 0
    total = Total(id="b", verdict="slower" if whole > 1.02 else "equivalent", ratio=whole)
    search = StepSearch(line_of(64), {}, total, 0, 0.02)
    asking, reading = search.run(), None
    while question := _send(asking, reading):
        size = sum(math.log(ratio) for index, ratio in steps.items() if question.old < index <= question.new)
        if question.depth == "glance":
            size += rng.gauss(0, 0.005) + (lie[1] if lie and lie[0] == asked else 0)
        asked += 1
        reading = FakeReading(size, 0.005, [index in broken for index in question[:2]])
    return search, asked


def _send(asking, reading):
    try:
        return asking.send(reading)
    except StopIteration:
        return None


def test_two_steps_are_found_with_few_questions():
    search, asked = searched({11: 1.05, 50: 1.3})
    assert (sorted(search.steps), asked, search.total.creep) == ([11, 50], 14, None)


@pytest.mark.parametrize("error", [0.12, -0.12])
@pytest.mark.parametrize("number", range(9))
def test_one_wrong_glance_does_not_mislead(number, error):
    assert list(searched({21: 1.12}, lie=(number, error))[0].steps) == [21]


def test_a_loss_that_was_won_back_is_seen():
    assert list(searched({10: 1.2, 40: 1 / 1.2})[0].steps) == [10, 40]


def test_small_losses_are_creep():
    search, _ = searched(dict.fromkeys(range(20, 30), 1.01))
    assert (search.steps, round(search.total.creep, 2)) == ({}, 1.1)


def test_a_step_among_commits_that_do_not_build_names_the_last_that_did():
    search, _ = searched({16: 1.2}, broken={15, 16, 17})
    assert [(step.commit, step.since) for step in search.steps.values()] == [("18", "14")]


@pytest.mark.parametrize("reached", [{"lib.py"}, None])
def test_a_break_after_a_commit_that_cannot_run_is_dated_from_the_last_that_can(reached):
    def reading_at(commit):
        return SimpleNamespace(
            failure=lambda check: "" if commit < 3 else "SyntaxError" if commit == 3 else "AssertionError",
            findings=lambda check: [SimpleNamespace(reason="regression")],
            obstacle=lambda side: "",
        )

    line = line_of(5)
    line.paths[2] = {"README.md"}
    search = BreakSearch(line, {}, "t", "AssertionError", None, "")
    asking, reading = search.run(0, reached, passes_there=True), None
    with pytest.raises(StopIteration) as stop:
        while True:
            reading = reading_at(asking.send(reading).new)
    assert (stop.value.value.commit, stop.value.value.since, list(search.skipped)) == ("4", "2", [3])


def test_a_new_commit_moves_no_landmark():
    assert landmarks(line_of(70))[:-1] == landmarks(line_of(71))[:-1] == [0, 16, 32, 48, 64]
