"""The rules for running one tree's version of a check on the other tree's code, which is called crossing it.

A check is *in step* with an overlay if both trees have it alike, so that it was written for that code too
(`source/reach/spec_changes.py`). Any other is *confined*: it may write, connect to and signal only what is its own.
"""

from collections import defaultdict
from collections.abc import Iterable

from pytest_maremark import system
from pytest_maremark.source.trees.checkouts import Checkout

from .side import Side
from .trees import Trees

_MIN_CROSSING_S = 20
"""A crossing gets this long however small `maremark_rerun_budget` is, since a test's fixtures may need it."""


def has_changed_spec_and_code(trees: Trees, side: Side) -> bool:
    """Says whether the patch changes both. If not, a crossed check would only repeat a run that one tree has made."""
    changed_code = set(trees.parent.differing(trees.patch)) - set(side.changed_spec)
    return bool(side.changed_spec and changed_code)


def end_of_a_crossing(trees: Trees) -> float:
    """Returns the time at which to give up a crossing that begins now. It may be cut, as what it finds never blocks."""
    return system.seconds() + max(trees.settings.rerun_budget, _MIN_CROSSING_S)


def split_by_confinement(trees: Trees, overlay: Checkout, checks: Iterable[str]) -> dict[bool, list[str]]:
    """Returns under True the checks that must be confined in this overlay, and the others under False."""
    runs = trees.launcher.runs
    notes_by_test = runs.notes_by_test()
    groups: dict[bool, list[str]] = defaultdict(list)
    for check in checks:
        may_have_effects = overlay.is_in_step([check]) and not runs.why_not_to_repeat(notes_by_test[check])
        must_be_confined = not may_have_effects
        groups[must_be_confined].append(check)
    return groups
