"""What the search of growth knows of one call, and of each recipe that it has tried on it."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.thresholds import STEP_SECONDS, TRIAL_SECONDS

from .backtracking import SlowText
from .proposals import Proposer
from .recipes import Recipe
from .slots import Slot
from .trials import Outcome, Trying

_MOST_WAITING, _MOST_BEST = 40, 3
_FIRST_CHARACTERS, _FIRST_ITEMS = 600, 300


class Tried(NamedTuple):
    recipe: Recipe
    parent: Outcome
    patch: Outcome | None
    """None if it took too long."""
    usual_lines: int = 0
    """How often the call came to a changed line as the test made it."""

    @property
    def lead(self) -> float:
        """The microseconds by which the patch is behind, if that is a good share.

        Times are noisy at this size, so there is also a lead where the patch runs far too many changed lines:
        more for each repeat of a part of the input than for the test's whole input.
        """
        old, new = self.parent, self.patch or Outcome(1e6 * TRIAL_SECONDS, 0, 0, "")
        parts = (old.microseconds, new.microseconds), (old.in_changed_code, new.in_changed_code)
        is_busier = new.lines > 3 * first_count(self.recipe) * (self.usual_lines + 1)
        leads = (after - before for before, after in parts if after > 1.5 * before + 100)
        return max(leads, default=new.in_changed_code / 4 if is_busier and new.lines > 1.5 * old.lines else 0)

    @property
    def promise(self) -> float:
        """Work inside C counts no line, and may show only at a large size. So a busy recipe has some promise too."""
        busy = self.patch.in_changed_code + self.patch.lines if self.patch and self.patch.lines else 0
        return 20 * self.lead + busy / (10 if self.recipe.calls else 1)  # many calls are always busy

    @property
    def kind(self) -> Hashable:
        """Recipes of one kind seem to take one way through the code."""
        parts = tuple((path, how if isinstance(how, str) else "") for path, how in self.recipe.parts)
        return parts, self.patch and (self.patch.raised, self.patch.lines.bit_length()), bool(self.lead)


@dataclass(eq=False)
class Subject:
    call: KeptCall
    names: tuple[str, ...]
    slots: list[Slot]
    proposer: Proposer
    recipes: Iterator[Recipe] | None
    """None once there is no more to try."""
    slow_texts: list[SlowText]
    """Its recipes may hold these."""
    seen: set[Recipe] = field(default_factory=set)
    waiting: list[Tried] = field(default_factory=list)
    """Those that have not been followed to larger sizes."""
    best: list[Tried] = field(default_factory=list)
    """The most promising last."""
    effort: float = 0
    """The batches that it has had, by their weight."""
    followed: Counter[Hashable] = field(default_factory=Counter)
    """By kind."""
    too_slow: set[Hashable] = field(default_factory=set)
    """The collections that even the parent cannot handle in time at the first size, or that take too long to make."""
    has_raised: bool = False
    is_slower: bool = False

    @property
    def weight(self) -> float:
        """For how many steps of effort one step counts. It is from a count, so it is the same on every run."""
        return 1 + self.call.inner_calls / thresholds.CALLS_IN_A_SMALL_CALL

    @property
    def has_a_lead(self) -> bool:
        return bool(self.best and self.best[-1].lead)

    def promise_of(self, tried: Tried) -> float:
        return float(tried.promise / 4 ** self.followed[tried.kind] / 1.3 ** self.followed.total())

    @property
    def next_to_follow(self) -> Tried | None:
        """None once all that is left has little promise."""
        tried = max(self.waiting, key=self.promise_of, default=None)
        return tried if tried and self.promise_of(tried) > tried.promise / 300 else None

    def is_worth_trying(self, recipe: Recipe) -> bool:
        return recipe not in self.seen and self.too_slow.isdisjoint(path for path, _ in recipe.parts)

    def give_up_on(self, recipe: Recipe) -> None:
        """After it took too long on the parent. Another order of the same items would too, but not another text."""
        if len(recipe.parts) == 1 and not recipe.only_replaces_texts:
            self.too_slow.add(recipe.parts[0][0])

    def add(self, batch: list[Tried]) -> None:
        self.waiting = sorted([*self.waiting, *batch], key=self.promise_of)[-_MOST_WAITING:]
        self.best = sorted([*self.best, *batch], key=lambda tried: tried.promise)[-_MOST_BEST:]

    def pair(
        self, recipe: Recipe, count: int, functions: frozenset[str] | None, seconds: float = STEP_SECONDS
    ) -> list[Any]:
        """Returns the parent's result and the patch's."""
        return [own[0] for own in self.call.try_on([0, 1], [Trying(self.names, recipe, count, functions)], seconds)]


def first_count(recipe: Recipe) -> int:
    if recipe.calls or recipe.has_a_number or any(how == "nested" for _, how in recipe.parts):
        return 64
    is_a_text = not isinstance(recipe.parts[0][1], str)
    return max(20, _FIRST_CHARACTERS // recipe.width) if is_a_text else max(2, _FIRST_ITEMS // recipe.width)


def size_of(recipe: Recipe, count: int) -> int:
    """Returns the items of a collection, or the repeats of a text."""
    return count * recipe.items
