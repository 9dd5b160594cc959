"""What the repeats of a failed test show. In a pattern, `.` passes, a letter fails, and `r` passes on a retry."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark.ordinary_tests.repeats import MAX_ROUNDS, Repeats
from pytest_maremark.record.events import Failure, Test


def runs(in_order, alone):
    """The first of those in order is round 0."""
    return [
        Test(
            id="t",
            status="pass" if mark in ".r" else "fail",
            round=number,
            in_order=number < len(in_order),
            witness=None if mark == "." else mark,
            failure=None if mark == "." else Failure(message="m"),
        )
        for number, mark in enumerate(in_order + alone)
    ]


def repeats(parent, patch, reaches=False):
    lines = [runs(*side.partition(" ")[::2]) for side in (parent, patch)]
    lines[1][0] = Test(**{name: getattr(lines[1][0], name) for name in ("id", "status", "witness", "failure")})
    return Repeats(*lines, reaches_a_change=reaches)


@pytest.mark.parametrize(
    ("parent", "patch", "reaches", "reason"),
    [
        (".. ..", "AA AA", False, "regression"),
        ("BB B", "AA A", False, "witness_mismatch"),
        ("AA A", "AA A", False, "already_failing"),
        (".A. .", "A.. .", False, "flaky"),
        (".A. .", "A.. .", True, "shared_variant"),
        ("... .A", "A.. ..", False, "flaky"),
        # The parent fails only for want of the tests before it, which excuses nothing.
        ("... AA", "A.. AA", False, "regression"),
        # Alone it is a flake on both trees, but the patch's earlier tests make it fail every time.
        (".. .A.", "AA A..", False, "shared_variant"),
        ("A.......", "AAAAAAA.", False, "failure_rate_increased"),
        ("rr", "AA", False, "regression"),
        ("..", "r.", False, "regression"),
        (".r", "r.", True, "flaky"),
    ],
)
def test_the_reason(parent, patch, reaches, reason):
    assert repeats(parent, patch, reaches).reason == reason


@given(
    st.lists(st.tuples(st.sampled_from(".AB"), st.sampled_from(".AB")), max_size=8), st.integers(0, 8), st.booleans()
)
def test_a_failure_is_excused_only_on_proof(rounds, ordered, reaches):
    old, new = ("".join(marks[side] for marks in [(".", "A"), *rounds]) for side in (0, 1))
    found = repeats(f"{old[: ordered + 1]} {old[ordered + 1 :]}", f"{new[: ordered + 1]} {new[ordered + 1 :]}", reaches)
    if found.reason == "flaky":
        assert not reaches
        assert "A" in old
        assert "." in new[: ordered + 1]


@pytest.mark.parametrize(
    ("parent", "patch", "ways"),
    [
        (". ..", "A AA", ["in_order"]),
        (".... .", "AAAA A", []),
        (".. .", "A. .", ["alone", "in_order"]),
        ("." * MAX_ROUNDS, "A" + "." * (MAX_ROUNDS - 1), []),
        (". .A", "A A.", ["in_order"]),
    ],
)
def test_what_is_still_worth_running(parent, patch, ways):
    assert repeats(parent, patch).ways_to_learn_more() == ways
