"""What the search of growth knows of one call, and of each recipe that it has tried on it.

A recipe that was tried at its first count has a *promise*, which ranks it for being followed to larger counts. The
promise is mostly the recipe's lead: the time by which the patch is already behind.

A *slot* is a place in a call's arguments that can be made larger. A *recipe* says how to enlarge some slots, and its
*count* says how far, as in the number of times that a part is repeated.

A *kept call* is a test's call that a sandboxed fork on each tree can make again (see `../kept.py`).
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.kept import KeptCall

from .backtracking import SlowText
from .proposals import Proposer
from .recipes import Recipe
from .slots import Path, Slot
from .trials import Outcome, Trying


def first_count(recipe: Recipe) -> int:
    """Returns the count at which a recipe is first tried."""
    if recipe.statement:
        return thresholds.FIRST_REPEATS_OF_A_STATEMENT
    if recipe.repeats_the_call or recipe.has_a_number or "nested" in recipe.fillings:
        return thresholds.FIRST_COUNT
    if recipe.texts:
        return max(thresholds.LEAST_FIRST_REPEATS_OF_A_TEXT, thresholds.FIRST_CHARACTERS // recipe.width)
    return max(thresholds.SMALLEST_COUNT, thresholds.FIRST_ITEMS // recipe.width)


class Tried(NamedTuple):
    """A recipe, with what each tree did at its first count."""

    recipe: Recipe
    parent: Outcome
    patch: Outcome | None
    """It is None if the patch took too long."""
    usual_lines: int = 0
    """With the test's own arguments, the call came so often to a changed line."""

    @property
    def lead(self) -> float:
        """The microseconds by which the patch is behind, in the whole call or in changed code, if that is a good share.

        Times are noisy at this size, so there is also a lead where the patch runs far too many changed lines.
        """
        parent = self.parent
        patch = self.patch or Outcome(1e6 * thresholds.TRIAL_SECONDS, in_changed_code=0, lines=0, raised="")
        leads = []
        if _is_behind(parent.microseconds, patch.microseconds):
            leads.append(patch.microseconds - parent.microseconds)
        if _is_behind(parent.in_changed_code, patch.in_changed_code):
            leads.append(patch.in_changed_code - parent.in_changed_code)
        if leads:
            return max(leads)
        if self._runs_too_many_lines(patch):
            return patch.in_changed_code * thresholds.SHARE_OF_A_BUSY_TIME_AS_A_LEAD
        return 0

    def _runs_too_many_lines(self, patch: Outcome) -> bool:
        """Returns whether each repeat of a part of the input runs more changed lines than the test's whole input."""
        lines_if_linear = first_count(self.recipe) * (self.usual_lines + 1)
        is_superlinear = patch.lines > thresholds.TIMES_THE_LINEAR_LINES * lines_if_linear
        return is_superlinear and patch.lines > thresholds.TIMES_THE_PARENTS_LINES * self.parent.lines

    @property
    def promise(self) -> float:
        """How much the recipe is worth following: its weighted lead, plus how busy it keeps the changed code.

        Work inside C counts no line, and may show only at a large size. So a recipe without a lead has some promise
        too.
        """
        busyness = 0.0
        if self.patch and self.patch.lines:
            busyness = self.patch.in_changed_code + self.patch.lines
        if self.recipe.times_many_calls:
            busyness /= thresholds.DISCOUNT_FOR_MANY_CALLS
        return thresholds.WEIGHT_OF_A_LEAD * self.lead + busyness

    @property
    def kind(self) -> Hashable:
        """A key that is equal for the recipes which seem to take the same way through the code."""
        # The pieces of a text are left out, since hardly two recipes have the same.
        methods = tuple((path, method if isinstance(method, str) else "") for path, method in self.recipe.parts)
        behaviour = (self.patch.raised, self.patch.lines.bit_length()) if self.patch else None
        return methods, self.recipe.shared_length, self.recipe.statement, behaviour, bool(self.lead)


def _is_behind(parent_time: float, patch_time: float) -> bool:
    return patch_time > thresholds.RATIO_OF_A_RECIPES_LEAD * parent_time + thresholds.NOISE_OF_A_TRIAL


@dataclass(eq=False)
class Subject:
    """A kept call whose arguments are being enlarged."""

    call: KeptCall
    parameters: tuple[str, ...]
    """These are the patch's names for the call's parameters."""
    slots: list[Slot]
    proposer: Proposer
    untried: Iterator[Recipe] | None
    """It is None once there is no more to try."""
    slow_texts: list[SlowText]
    """Its recipes may hold these."""
    followed_collections: Counter[frozenset[Path]]
    """So many followed recipes have enlarged each such group. All calls of one function share this."""
    seen: set[Recipe] = field(default_factory=set)
    """These recipes have been tried."""
    waiting: list[Tried] = field(default_factory=list)
    """These have been tried, and not yet followed to larger counts."""
    best: list[Tried] = field(default_factory=list)
    """These few have shown the most promise, and the best comes last."""
    effort: float = 0
    """It has had so many batches, each counted by its weight."""
    followed_kinds: Counter[Hashable] = field(default_factory=Counter)
    """So many recipes of each kind have been followed."""
    too_slow: set[Path] = field(default_factory=set)
    """Even the parent cannot handle these slots in time at the first count, or they take too long to make."""
    has_a_failure: bool = False
    """An input on which only the patch raises has been examined. One is enough for a call."""
    has_a_constant_factor: bool = False
    """A slowdown that does not grow has been confirmed. One is enough for a call."""

    @property
    def weight(self) -> float:
        """The steps of effort that one of its steps counts for. It is from a count, so it is the same on every run."""
        return 1 + self.call.inner_calls / thresholds.CALLS_IN_A_SMALL_CALL

    @property
    def has_a_lead(self) -> bool:
        return bool(self.best and self.best[-1].lead)

    def promise_of(self, tried: Tried) -> float:
        """Returns a recipe's promise, less what following others has already shown, above all those of its kind."""
        discount_for_its_kind = thresholds.DISCOUNT_FOR_THE_SAME_KIND ** self.followed_kinds[tried.kind]
        discount_for_this_call = thresholds.DISCOUNT_FOR_THE_SAME_CALL ** self.followed_kinds.total()
        return float(tried.promise / discount_for_its_kind / discount_for_this_call)

    def rank_of(self, tried: Tried) -> float:
        """The recipe with the highest is followed first. A collection that has had no turn yet gains on the others."""
        if tried.lead:
            return self.promise_of(tried)
        its_own = tried.recipe.paths_of_collections
        turns = sum(count for group, count in self.followed_collections.items() if group and group.issubset(its_own))
        return float(self.promise_of(tried) / thresholds.DISCOUNT_FOR_THE_SAME_COLLECTION**turns)

    @property
    def next_to_follow(self) -> Tried | None:
        """The most promising recipe that waits, or None once little is left of even its promise."""
        if not self.waiting:
            return None
        tried = max(self.waiting, key=self.rank_of)
        has_promise_left = self.promise_of(tried) > tried.promise / thresholds.LARGEST_DISCOUNT
        return tried if has_promise_left else None

    def is_worth_trying(self, recipe: Recipe) -> bool:
        """Deep nesting can overflow the stack of compiled code. That ends only a fork, but a session for good."""
        if self.call.in_place and "nested" in recipe.fillings:
            return False
        return recipe not in self.seen and self.too_slow.isdisjoint(path for path, _ in recipe.parts)

    def give_up_on(self, recipe: Recipe) -> None:
        """Drops the slot of a recipe that took too long on the parent, since another order of its items would too.

        A text that is a whole argument is kept, since another text may well be quick.
        """
        if len(recipe.parts) == 1 and not recipe.only_replaces_texts:
            ((path, _),) = recipe.parts
            self.too_slow.add(path)

    def add(self, batch: list[Tried]) -> None:
        """Takes in the results of a batch, and keeps only the most promising of all."""
        waiting = sorted([*self.waiting, *batch], key=self.promise_of)
        self.waiting = waiting[-thresholds.MOST_WAITING_RECIPES :]
        best = sorted([*self.best, *batch], key=lambda tried: tried.promise)
        self.best = best[-thresholds.RECIPES_TO_VARY :]

    def try_on_both_sides(
        self, recipe: Recipe, count: int, functions: frozenset[str] | None, seconds: float = thresholds.STEP_SECONDS
    ) -> tuple[Any, Any]:
        """Returns the parent's result and the patch's. Each is an `Outcome` if its trial came to an end.

        `functions` are timed by themselves, as `Trying` explains.
        """
        return self.call.try_on_both_sides(Trying(self.parameters, recipe, count, functions), seconds)
