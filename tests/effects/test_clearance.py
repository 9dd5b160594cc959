"""Which runs are confined. These tests only ask, and start no run."""

import pytest

from pytest_maremark.effects.runs import Runs


@pytest.mark.parametrize("checks", [None, ["test_a.py::test_a"]], ids=["all tests", "named tests"])
def test_a_run_is_confined_unless_its_tests_are_in_step_with_its_code(tmp_path, checks):
    runs = Runs(scratch=tmp_path, checkout=tmp_path / "checkout")

    assert runs.clearance(checks, is_in_step=False).is_confined
    assert not runs.clearance(checks, is_in_step=True).is_confined
