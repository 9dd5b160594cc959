"""Telling the user which input shows a finding of growth: in a line of evidence, and as a benchmark to paste.

A *slot* is a place in a call's arguments that can be made larger (see `slots.py`). A *recipe* gives some slots a
*method* of enlarging, and its *count* says how far (see `recipes.py`). A test's text may hold a secret, so outputs show
only *public* texts (see `record/public.py`).
"""

from collections.abc import Mapping
from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.ids import name_in
from pytest_maremark.costs.sides import PATCH
from pytest_maremark.record.public import PublicText
from pytest_maremark.record.text import clip

from .random_texts import FILLERS
from .recipes import Recipe, RepeatedStatement, expression_of
from .slots import Path, Slot, label_of
from .subjects import Subject
from .trials import Writing


class InputDescription(NamedTuple):
    evidence: str
    benchmark: str


def describe_input(subject: Subject, recipe: Recipe, count: int, public: PublicText) -> InputDescription:
    """Describes a recipe's input at this count, and adds to `public` the texts in it that outputs may show."""
    call = subject.call
    slots = {slot.path: slot for slot in subject.slots}
    public.add(*FILLERS, str(count))
    if all(slow_text.is_made_up for slow_text in subject.slow_texts):
        _declare_public_texts(recipe, count, slots, public)

    if recipe.statement:
        return InputDescription(_statement_in_words(recipe.statement, count, public), benchmark="")
    words = "; ".join(_in_words(recipe, count, slots))
    benchmark = call.try_on_one_side(PATCH, Writing(recipe, count), thresholds.STEP_SECONDS)
    # A trial that failed has no source, and a source in which a text is hidden would not run.
    runs = str(benchmark).startswith("from ") and public.shown(benchmark) == benchmark
    return InputDescription(f"input of {name_in(call.function)}: {words}", benchmark if runs else "")


def _statement_in_words(statement: RepeatedStatement, count: int, public: PublicText) -> str:
    repeats = (
        f"{count:,} repeats, with distinct values, of: {clip(statement.text, thresholds.MOST_CHARACTERS_OF_A_SHAPE)}"
    )
    words = repeats if statement.times_the_repeats else f"the rest of the test, after {repeats}"
    public.add(words)  # It is only the test's source, written anew.
    return words


def _in_words(recipe: Recipe, count: int, slots: Mapping[Path, Slot]) -> list[str]:
    """Returns a short expression for each enlarged slot, or a description where there is none."""
    phrases = []
    for path, method in recipe.parts:
        label = label_of(path)
        slot = slots[path]
        if method == "larger":
            phrases.append(f"{label} = {slot.number_template.format(count)}")
        elif method == "nested":
            phrases.append(f"{label} nested {count:,} deep")
        elif isinstance(method, str):
            phrases.append(f"{label} with {count * max(1, slot.length):,} items, {method}")
        else:
            most = thresholds.MOST_CHARACTERS_OF_A_PIECE_TO_SHOW
            expression = expression_of(method, count, is_bytes=slot.is_bytes, most=most)
            phrases.append(f"the file {label} holds {expression}" if slot.is_a_file else f"{label} = {expression}")
    if recipe.shared_length:
        length = recipe.shared_length.length
        phrases.append(f"arrays and tables, enlarged from a length of {length:,} to {length * count:,}")
    if recipe.repeats_the_call:
        phrases.append(f"{count:,} calls with distinct arguments")
    return phrases


def _declare_public_texts(recipe: Recipe, count: int, slots: Mapping[Path, Slot], public: PublicText) -> None:
    """A recipe's pieces are cut from the test's text and from texts for patterns, so they are as public as those."""
    for path, method in recipe.parts:
        slot = slots[path]
        if not isinstance(method, str) and _is_public(slot, public):
            most = thresholds.MOST_CHARACTERS_OF_A_PIECE_TO_PASTE
            public.add(expression_of(method, count, is_bytes=slot.is_bytes, most=most))


def _is_public(slot: Slot, public: PublicText) -> bool:
    """A text is checked line by line, since tests often join their texts from lines."""
    text = slot.text or ""
    if len(text) < slot.length:  # The slot has only the beginning of a long text, so its last line may be cut.
        text += "..."
    return all(public.holds(line) for line in text.splitlines())
