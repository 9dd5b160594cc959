"""Rows of the table of properties that depend on the setting `spec_review`."""

import pytest

from pytest_maremark.record import events
from tests.records import decide, side

PROPERTY = "t.py::p"


def passing_side(name, spec, helper, extra=()):
    planned = events.PlannedProperty(id=PROPERTY, spec_hash=spec, fixture_hash="", helpers={"lib.py::check": helper})
    plan = events.Plan(properties=[planned])
    return side(name, {PROPERTY: ".."}, plan=plan, spec_review="old_spec_fails", extra=extra)


@pytest.mark.parametrize(("helper", "ruling"), [("old", "accept"), ("new", "spec_review")])
def test_an_old_version_that_holds_excuses_an_edit_but_not_a_changed_helper(helper, ruling):
    old_version_holds = events.OldSpec(property_id=PROPERTY, passed=2, failed=0)
    parent = passing_side("parent", spec="old", helper="old")
    patch = passing_side("patch", spec="new", helper=helper, extra=[old_version_holds])

    (finding,) = decide(parent, patch).properties

    assert (finding.reason, finding.decision) == ("spec_changed", ruling)
