"""What the search of costs aims at: the changes to the code that the tests can reach. `aiming.py` finds them.

A *side* is `PARENT` or `PATCH` of `sides.py`. A *ticket* is the user's stored acceptance of a finding.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_maremark.record.events import Cause

from .literals import Literal


@dataclass
class Target:
    """A function that the patch changed, or an unchanged one that names something which the patch changed."""

    change: Cause
    """This is blamed for the function's costs: the function itself, or the changed statement that it names."""
    lines: tuple[frozenset[int] | None, frozenset[int] | None]
    """These are its changed lines on the parent and on the patch, or None where that tree lacks the function."""
    literals: list[str] = field(default_factory=list)
    """These strings stand in either of its versions, or in the changed statements that it names."""
    lost_its_cache: bool = False
    has_a_new_cache: bool = False
    has_a_changed_closure: bool = False
    """A changed line is in a function that it defines, such as a wrapper, whose calls the user's run misses."""
    words: frozenset[str] = frozenset()
    """These names stand in the patch's version."""

    @property
    def is_on_both_trees(self) -> bool:
        return None not in self.lines


@dataclass
class ChangedCode:
    """All that the patch changes outside the spec, sorted into functions to measure and other possible causes."""

    targets: dict[str, Target] = field(default_factory=dict)
    """Each is filed under its function's id."""
    others: list[Cause] = field(default_factory=list)
    """These changes are outside any function: statements, files and dependencies."""
    statements: dict[tuple[str, int], str] = field(default_factory=dict)
    """It has the id of the change at each path and line of the patch, outside functions."""
    added_literals: list[Literal] = field(default_factory=list)
    """Only the patch has these strings in its changed code, and only the parent has the next."""
    removed_literals: list[Literal] = field(default_factory=list)
    has_a_dependency: bool = False
    affects_imports: bool = False
    digest: str = ""
    """A ticket for a cost is bound to this digest of the changes."""
    test_data: list[str] = field(default_factory=list)
    """These changed files lie outside the spec, but only tests name them. Both trees get the patch's version."""

    @property
    def literals(self) -> list[str]:
        """The strings that only one of the trees has in its changed code."""
        return [literal.text for literal in (*self.added_literals, *self.removed_literals)]

    @property
    def functions(self) -> set[str]:
        """The ids of the targets that the patch has changed themselves."""
        return {name for name, target in self.targets.items() if target.change.function == name}

    @functools.cached_property
    def ids(self) -> frozenset[str]:
        """The ids of all changes, within functions and outside them."""
        other_ids = {cause.function for cause in self.others}
        return frozenset(self.functions | other_ids)

    @functools.cached_property
    def on_both_trees(self) -> frozenset[str]:
        """The ids of the targets that both trees have."""
        return frozenset(name for name, target in self.targets.items() if target.is_on_both_trees)

    def changes_behind(self, targets: Iterable[str]) -> set[str]:
        """Returns the ids of the changes that would be blamed for these targets."""
        return {self.targets[name].change.function for name in targets}

    def lines_on(self, side: int) -> dict[str, frozenset[int]]:
        """Returns the changed lines of each target that this side has."""
        lines_by_target = {}
        for name, target in self.targets.items():
            lines = target.lines[side]
            if lines is not None:
                lines_by_target[name] = lines
        return lines_by_target
