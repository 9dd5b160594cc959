"""From the times of undone changes to a cause."""

import random

import pytest

from pytest_maremark.measuring.statistics.causes import Suspects, what_differs
from pytest_maremark.record.events import Calls


def searched(true_shares, ratio=1.1, noise=0.0, seed=0, additions=()):
    rng, suspects = random.Random(seed), Suspects(ratio, list(true_shares), set(additions))
    while names := suspects.open:
        suspects.rounds += 1
        luck = rng.lognormvariate(0, noise)
        for name in names:
            share = true_shares[name]
            suspects.note(
                name, share if share is None else (1 - share * (1 - 1 / ratio)) * rng.lognormvariate(0, noise) / luck
            )
    return {name: round(share, 1) for name, share in suspects.causes.items()}


@pytest.mark.parametrize(
    ("shares", "additions", "expected"),
    [
        ({"a": 0, "b": 1}, "", {"b": 1}),
        ({"a": 0.4, "b": 0.6, "c": 0}, "", {"b": 0.6, "a": 0.4}),
        ({"a": 0, "b": 0}, "", {}),
        ({"a": None, "b": 0}, "", {"a": 1}),
        ({"a": None, "b": None, "c": 0}, "", {}),
        ({"a": None, "b": None, "c": 0}, "b", {"a": 1}),
        ({"a": None}, "a", {"a": 1}),
    ],
)
def test_causes(shares, additions, expected):
    assert searched(shares, additions=additions) == expected


def test_the_luck_of_a_process_seldom_names_a_wrong_cause():
    first = [
        next(iter(searched(dict.fromkeys("abcd", 0) | {"e": 1}, noise=0.015, seed=seed)), None) for seed in range(300)
    ]
    assert first.count("e") >= 290
    assert first.count("e") + first.count(None) >= 298


def test_what_a_function_does_differently():
    before = [Calls("the benchmark", "m.py::f", 1, 10), Calls("m.py::f", "re.compile", 1, 1)]
    after = [Calls("the benchmark", "m.py::f", 1, 50), Calls("m.py::f.<listcomp>", "re.compile", 40, 40)]
    assert what_differs("m.py::f", before, after, 5) == "calls re.compile 40 times, was 1"
    assert what_differs("m.py::SIZE", before, after, 5) == "re.compile is called 40 times, was 1"
    assert what_differs("m.py::f", before, [after[0], before[1]], 5) == "the time is in its own lines"
    assert (
        what_differs("m.py::f", before, [after[0], Calls("m.py::f", "re.compile", 1, 41)], 5)
        == "spends more time in re.compile"
    )
