"""What the search of growth knows of one call, and of each recipe that it has tried on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..search import KeptCall
from .proposals import Proposer
from .recipes import Recipe
from .slots import Slot
from .trials import Outcome

TRIAL_S = 0.15
MOST_FOLLOWED = 10
"""Recipes, for each call."""
_FIRST_SIZE = 600
"""In characters or items."""


class Tried(NamedTuple):
    recipe: Recipe
    parent: Outcome
    patch: Outcome | None
    """None if it took too long."""

    @property
    def lead(self) -> float:
        """The microseconds by which the patch is behind, if it is behind by a good share."""
        old, new = self.parent, self.patch or Outcome(1e6 * TRIAL_S, 0, 0, "")
        parts = (old.microseconds, new.microseconds), (old.in_changed_code, new.in_changed_code)
        return max((after - before for before, after in parts if after > 1.5 * before + 100), default=0)

    @property
    def promise(self) -> float:
        """Work inside C counts no line, and may show only at a large size. So a busy recipe has some promise too."""
        busy = self.patch.in_changed_code + self.patch.lines if self.patch and self.patch.lines else 0
        return 20 * self.lead + busy


@dataclass(eq=False)
class Subject:
    call: KeptCall
    names: tuple[str, ...]
    slots: list[Slot]
    proposer: Proposer
    recipes: Iterator[Recipe] | None
    """None once there is no more to try."""
    seen: set[Recipe] = field(default_factory=set)
    waiting: list[Tried] = field(default_factory=list)
    """Those that have not been followed to larger sizes, the most promising last."""
    best: list[Tried] = field(default_factory=list)
    seconds: float = 0
    followed: int = 0
    has_raised: bool = False
    is_slower: bool = False

    @property
    def promise(self) -> float:
        return self.waiting[-1].promise / 2**self.followed if self.waiting and self.followed < MOST_FOLLOWED else 0


def first_count(recipe: Recipe) -> int:
    if recipe.calls or any(how == "nested" for _, how in recipe.parts):
        return 64
    is_a_text = not isinstance(recipe.parts[0][1], str)
    return max(20 if is_a_text else 2, _FIRST_SIZE // recipe.width)


def size_of(recipe: Recipe, count: int) -> int:
    """Returns the items of a collection, or the repeats of a text."""
    return count * recipe.items
