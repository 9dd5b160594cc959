"""Copies, fingerprints, equality and text of users' values."""

import collections
import dataclasses
import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark.measuring.values.equality import difference
from pytest_maremark.measuring.values.plain_data import fingerprint, fresh_copy, state
from pytest_maremark.record.text import printable, show

values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.tuples(st.integers()), inner)
    ),
    max_leaves=10,
)


@dataclasses.dataclass
class Point:
    x: object


@given(values)
def test_a_copy_is_equal(value):
    assert difference(value, fresh_copy(value)) is None
    assert difference([value], [value, 0]) is not None


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([[2, 1]], lambda value: value[0].sort()),
        ({"a": (np.arange(3),)}, lambda value: value["a"][0].fill(0)),
        (collections.deque([1]), lambda value: value.pop()),
        (collections.defaultdict(list), lambda value: value[1]),
        (bytearray(b"ab"), lambda value: value.reverse()),
        (io.StringIO("text"), lambda value: value.read()),
    ],
)
def test_a_change_is_seen_and_spares_the_original(value, change):
    before, copy = state(value), fresh_copy(value)
    untouched = fingerprint(copy)
    change(copy)
    assert fingerprint(copy) != untouched
    assert state(value) == before


def test_other_objects_are_shared_and_cycles_kept():
    value = [object()]
    value.append(value)
    copy = fresh_copy(value)
    assert copy[0] is value[0]
    assert copy[1] is copy


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        ({"a": [math.nan]}, {"a": [float("nan")]}),
        (np.array([1.0, np.nan]), [1.0, math.nan]),
        (Point(np.arange(3)), Point(np.arange(3))),
        (pytest.approx(np.array([0.3])), np.array([0.1 + 0.2])),
        ({"x": pytest.approx(0.3)}, {"x": 0.1 + 0.2}),
    ],
)
def test_equal(expected, actual):
    assert difference(expected, actual) is None


@pytest.mark.parametrize(
    ("expected", "actual", "text"),
    [
        ({"a": [1, Point(2)]}, {"a": [1, Point(3)]}, "result['a'][1].x: expected 2, got 3"),
        (np.zeros((2, 2)), np.eye(2), "result[0, 0]: expected 0.0, got 1.0 (2 of 4 items differ)"),
        (np.zeros(3), np.zeros((1, 3)), "result: expected shape (3,), got (1, 3)"),
        ([1], (1,), "result: expected [1], got (1,)"),
        ([np.zeros(1)], [np.ones(1)], "result[0][0]: expected 0.0, got 1.0 (1 of 1 items differ)"),
        ({1: 2}, {}, "result lacks the key 1"),
        (range(3), range(4), "result: expected 3 items, got 4"),
        ("ab", "ac", "result: expected 'ab', got 'ac'"),
    ],
)
def test_different(expected, actual, text):
    assert difference(expected, actual) == text


def test_text_is_bounded_stable_and_never_raises():
    class Broken:
        def __repr__(self):
            raise RuntimeError

    assert show(object()) == "<object object>"
    assert "0x" not in show(Broken())
    assert len(show([["x" * 10**6] * 1000] * 1000)) <= 500
    assert show(10**10000)
    assert show("\ud800").encode()


@given(st.text())
def test_printable(text):
    assert printable(text).isprintable()
