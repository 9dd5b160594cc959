"""The rules for running one tree's version of a check on the other tree's code, which is called crossing it."""

from collections import defaultdict
from collections.abc import Iterable

from pytest_maremark import system
from pytest_maremark.source.trees.checkouts import Checkout

from .trees import Side, Trees

_LEAST_SECONDS = 20
"""A test's fixtures may need this long, however small `maremark_rerun_budget` is."""


def has_changed_spec_and_code(trees: Trees, side: Side) -> bool:
    """Otherwise a crossed check would only repeat a run that one of the trees has made."""
    changed_code = set(trees.parent.differing(trees.patch)) - set(side.changed_spec)
    return bool(side.changed_spec and changed_code)


def end_of_a_crossing(trees: Trees) -> float:
    """Returns the time at which to give up one that begins now. What it finds never blocks."""
    return system.seconds() + max(trees.settings.rerun_budget, _LEAST_SECONDS)


def split_by_confinement(trees: Trees, overlay: Checkout, checks: Iterable[str]) -> dict[bool, list[str]]:
    """Returns under True those that must be confined in this overlay, and the others under False."""
    runs = trees.launcher.runs
    notes = runs.notes_by_test()
    groups: dict[bool, list[str]] = defaultdict(list)
    for check in checks:
        may_have_effects = overlay.is_in_step([check]) and not runs.why_not_to_repeat(notes[check])
        groups[not may_have_effects].append(check)
    return groups
