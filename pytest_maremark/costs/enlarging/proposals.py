"""The recipes that the search tries for one call, in their order, and variants of the best.

First come the texts on which a changed pattern is known to be slow. Then come the likely recipes for collections, texts
and numbers in turn, mostly of near slots. After those, random texts follow without end.

A *slot* is a place in a call's arguments that can be made larger. A *recipe* says how to enlarge some slots, and its
*count* says how far, as in the number of times that a part is repeated.
A slot is *near* if it is an argument itself, or if the changed code has its name. Any other is *far*.

A *pump* is a prefix and a part to repeat, on which a regular expression may backtrack (see `patterns.py`). A *filling*
says what a larger collection's items are like (see `containers.py`).
"""

import itertools
import random
from collections.abc import Iterator, Sequence

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.choosing import interleaved

from .backtracking import SlowText
from .containers import Filling
from .likely_texts import likely_texts, placings_of
from .patterns import Pump, pumps_in_literal
from .random_texts import RandomTexts
from .recipes import Recipe, RepeatedStatement, SharedLength
from .slots import VARIADIC_PARAMETERS, Path, Slot, parameter_of

_FILLINGS_AFTER_DISTINCT: tuple[Filling, ...] = (
    "equal",
    "distinct in their first field",
    "reversed",
    "shuffled",
    "nested",
)


class Proposer:
    """Makes up the recipes for one call. The same seed gives the same recipes in the same order."""

    def __init__(
        self,
        slots: Sequence[Slot],
        literals: Sequence[str],
        slow_texts: Sequence[SlowText],
        seed: int,
        *,
        has_an_object: bool,
        lengths: Sequence[int] = (),
    ) -> None:
        """`literals` are the strings of the changed code, and its patterns backtrack on `slow_texts`.

        `has_an_object` says that some slot lies in a method's `self`, so repeating the call may make that grow.
        `lengths` are those of the arguments' arrays and tables.
        """
        self._slots = slots
        self._lengths = lengths
        self._text_slots = [slot for slot in slots if slot.is_a_text]
        self._slow_texts = slow_texts
        self._has_an_object = has_an_object
        self._pumps = interleaved(pumps_in_literal(literal) for literal in literals)[: thresholds.MOST_PUMPS]
        self._words = _words_to_repeat(literals, self._pumps)
        self._random = random.Random(seed)
        self._random_texts = RandomTexts(self._random, self._words, slow_texts)

    def recipes(self) -> Iterator[Recipe]:
        """Yields the recipes to try. There is no end to them if the call has a text."""
        yield from self._recipes_of_slow_texts()
        for length in self._lengths[: thresholds.MOST_SHARED_LENGTHS]:
            for with_likely_parts in (False, True):
                yield Recipe(items=length, shared_length=SharedLength(length, with_likely_parts))
        yield from self._likely_recipes()
        weights = [_weight_of(slot) for slot in self._text_slots]
        while self._text_slots:
            (slot,) = self._random.choices(self._text_slots, weights)
            yield Recipe.of_a_text(slot.path, self._random_texts.larger_form_of(slot.text or ""))

    def variant_of(self, recipe: Recipe) -> Recipe | None:
        """Returns a recipe of one text with one piece changed at random. Other recipes have no variants."""
        if recipe.only_text is None:
            return None
        path, pieces = recipe.only_text
        slot = next(slot for slot in self._text_slots if slot.path == path)
        mutated = self._random_texts.mutation_of(pieces, slot.text or "")
        return Recipe.of_a_text(path, mutated) if mutated else None

    def _recipes_of_slow_texts(self) -> list[Recipe]:
        recipes_of_each_slot = []
        for slot in self._text_slots[: thresholds.MOST_SLOTS_FOR_SLOW_TEXTS]:
            placings = interleaved(placings_of(slow_text, slot.text or "") for slow_text in self._slow_texts)
            most = thresholds.MOST_PLACINGS_OF_SLOW_TEXTS // len(slot.path)
            recipes_of_each_slot.append([Recipe.of_a_text(slot.path, pieces) for pieces in placings[:most]])
        return interleaved(recipes_of_each_slot)

    def _likely_recipes(self) -> Iterator[Recipe]:
        """Yields the recipes of the near slots, with one of a far slot after every few, and then the other far ones."""
        of_near_slots = self._likely_for([slot for slot in self._slots if slot.is_near])
        of_far_slots = self._likely_for([slot for slot in self._slots if not slot.is_near])
        near_recipes = set(of_near_slots)
        far_recipes = (recipe for recipe in of_far_slots if recipe not in near_recipes)
        for position, recipe in enumerate(of_near_slots):
            yield recipe
            if position % thresholds.NEAR_RECIPES_FOR_A_FAR_ONE == 0:
                yield from itertools.islice(far_recipes, 1)
        yield from far_recipes

    def _likely_for(self, slots: Sequence[Slot]) -> list[Recipe]:
        """Returns recipes of collections, of texts and of numbers in turn."""
        of_collections = self._recipes_of_collections([slot for slot in slots if slot.is_a_collection])
        text_slots = [slot for slot in slots if slot.is_a_text][: thresholds.MOST_SLOTS_FOR_LIKELY_TEXTS]
        of_texts = interleaved(self._recipes_of_a_text(slot) for slot in text_slots)
        of_numbers = _recipes_of_numbers([slot for slot in slots if slot.is_a_number])
        return interleaved([of_collections, of_texts, of_numbers])

    def _recipes_of_a_text(self, slot: Slot) -> list[Recipe]:
        most = thresholds.MOST_LIKELY_TEXTS_OF_A_FAR_SLOT
        if slot.is_near:
            most = thresholds.MOST_LIKELY_TEXTS_OF_AN_ARGUMENT // len(slot.path) ** 2
        texts = likely_texts(slot.text or "", self._words, self._pumps)
        return [Recipe.of_a_text(slot.path, pieces) for pieces in texts[:most]]

    def _recipes_of_collections(self, slots: Sequence[Slot]) -> list[Recipe]:
        """Returns recipes that enlarge these collections, each alone and with others that it may belong with."""
        filled = [slot for slot in self._slots if _is_a_filled_collection(slot)]
        direct = [slot for slot in filled if _is_a_direct_input(slot.path)]
        # An object's collections often belong together, as a graph's nodes and edges do.
        outer = [slot for slot in filled if _is_an_argument_or_its_attribute(slot.path)]
        groups = []
        for group in (direct, outer):
            if len(group) > 1 and any(slot in slots for slot in group):
                groups.append(group)

        recipes = [_recipe_of(group, "distinct") for group in groups]
        recipes += [_recipe_of([slot], "distinct") for slot in slots]
        if outer:
            inner = [slot for slot in slots if slot.length and slot not in outer]
            recipes += [_recipe_of([*outer, slot], "distinct") for slot in inner[: thresholds.MOST_INNER_COLLECTIONS]]
        if self._has_an_object:
            recipes.append(Recipe(repeats_the_call=True))

        for filling in _FILLINGS_AFTER_DISTINCT:
            if filling != "nested":
                recipes += [_recipe_of(group, filling) for group in groups]
            for slot in slots:
                gets_every_filling = slot.is_near or slot in direct
                if slot.length and (gets_every_filling or filling == "equal"):
                    recipes.append(_recipe_of([slot], filling))
        return recipes


def recipes_of_statements(statements: Sequence[str]) -> Iterator[Recipe]:
    """Yields the recipes for a whole test, which repeat one of these statements of it."""
    for number, text in enumerate(statements[: thresholds.MOST_REPEATED_STATEMENTS]):
        for times_the_repeats in (False, True):
            yield Recipe(statement=RepeatedStatement(number, text, times_the_repeats))


def _words_to_repeat(literals: Sequence[str], pumps: Sequence[Pump]) -> list[str]:
    """Returns the short strings among the literals and the pumps' parts, without literals that are long names."""
    words = []
    for literal in literals:
        is_a_long_name = len(literal) > thresholds.MOST_CHARACTERS_OF_A_NAME_TO_REPEAT and literal.isidentifier()
        if not is_a_long_name:
            words.append(literal)
    for pump in pumps:
        words += [pump.prefix, pump.repeated]
    return [word for word in dict.fromkeys(words) if 0 < len(word) <= thresholds.MOST_CHARACTERS_OF_A_WORD]


def _weight_of(slot: Slot) -> float:
    """Returns how likely a text is to be chosen for a random recipe. Long, shallow and near texts are preferred."""
    depth = len(slot.path)
    if slot.is_near:
        depth -= thresholds.STEPS_THAT_NEARNESS_IS_WORTH
    weight: float = (slot.length + 1) ** thresholds.POWER_OF_A_TEXTS_LENGTH / thresholds.DISCOUNT_FOR_A_STEP**depth
    return weight


def _is_a_filled_collection(slot: Slot) -> bool:
    return slot.is_a_collection and slot.length > 0 and parameter_of(slot.path) not in VARIADIC_PARAMETERS


def _is_a_direct_input(path: Path) -> bool:
    """Returns whether a path leads to an argument, or to something directly inside the object of a method."""
    steps = 2 if parameter_of(path) == "self" else 1
    return len(path) == steps


def _is_an_argument_or_its_attribute(path: Path) -> bool:
    return len(path) == 1 or (len(path) == 2 and path[-1].is_attribute)


def _recipe_of(slots: Sequence[Slot], filling: Filling) -> Recipe:
    """Returns the recipe that enlarges all these collections together."""
    longest = max(slot.length for slot in slots)
    items = 1 if filling == "nested" else max(1, longest)
    return Recipe(tuple((slot.path, filling) for slot in slots), items=items)


def _recipes_of_numbers(slots: Sequence[Slot]) -> list[Recipe]:
    """Returns a recipe that raises each of these numbers alone, and one that raises them all."""
    if not slots:
        return []
    parts: list[tuple[Path, Filling]] = [(slot.path, "larger") for slot in slots]
    recipes = [Recipe((part,)) for part in parts]
    return [*recipes, Recipe(tuple(parts))]
