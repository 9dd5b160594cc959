"""Which paths belong to a confined run, and which calls change one. These tests only ask, and write nothing."""

import os

from pytest_maremark.effects.boundary import Boundary, change_of_open


def test_a_folder_whose_name_only_begins_like_the_runs_own_is_outside(tmp_path):
    boundary = Boundary([str(tmp_path / "run")])
    inside = str(tmp_path / "run" / "note")
    beside = str(tmp_path / "run-of-another" / "note")

    assert boundary.refusal_to_write(inside, "replace") is None
    assert boundary.refusal_to_write(beside, "replace") is not None


def test_opening_a_file_for_reading_and_writing_changes_it():
    assert change_of_open(os.O_RDONLY) is None
    assert change_of_open(os.O_RDWR) == "update"
