"""Recipes for larger arguments. One recipe makes the same input on both trees, at any count.

A recipe gives each of some slots a *method*. For a text that is a row of pieces, of which some are repeated so many
times as the count says. For a collection or a number it is a word, such as "distinct" or "nested".

A *slot* is a place in a call's arguments that can be made larger, and a *path* leads to it (see `slots.py`).
A method that is a word is called a *filling* (see `containers.py`).
"""

import io
from typing import Any, NamedTuple

from pytest_maremark.costs.inside.runs import Enlarge, enlarges_nothing

from .containers import Filling, larger_collection, variant
from .files import content_of, with_content
from .lengths import enlarge_together
from .slots import Path, value_at, with_value_at

NUMBER = "\ue000"
"""In a repeated piece of text, this character stands for the number of the repeat."""


class Piece(NamedTuple):
    """A part of a text. If it `repeats`, it is written as many times as the count says."""

    text: str
    repeats: bool = False

    @property
    def is_numbered(self) -> bool:
        return self.repeats and NUMBER in self.text


Text = tuple[Piece, ...]


class SharedLength(NamedTuple):
    """All arrays and tables of one length are enlarged together (see `lengths.py`)."""

    length: int
    with_likely_parts: bool


class RepeatedStatement(NamedTuple):
    """One statement of a whole test is repeated (see `building.py`)."""

    number: int
    text: str
    times_the_repeats: bool
    """Otherwise the rest of the test is timed."""


class Recipe(NamedTuple):
    """Says which parts of a call's arguments to enlarge, and how. The count, which says how far, is given apart."""

    parts: tuple[tuple[Path, Text | Filling], ...] = ()
    """Each part is the path of a slot, with its method."""
    repeats_the_call: bool = False
    """The call is made as many times as the count says, with distinct arguments and the same object."""
    items: int = 1
    """One more repeat adds so many items to the largest collection."""
    shared_length: SharedLength | None = None
    statement: RepeatedStatement | None = None

    @staticmethod
    def of_a_text(path: Path, pieces: Text) -> "Recipe":
        return Recipe(((path, pieces),))

    @property
    def only_text(self) -> tuple[Path, Text] | None:
        """The path and the pieces, if it enlarges one text and nothing else."""
        if len(self.parts) != 1:
            return None
        ((path, method),) = self.parts
        return None if isinstance(method, str) else (path, method)

    @property
    def texts(self) -> list[Text]:
        return [method for _, method in self.parts if not isinstance(method, str)]

    @property
    def fillings(self) -> list[Filling]:
        return [method for _, method in self.parts if isinstance(method, str)]

    @property
    def paths_of_collections(self) -> list[Path]:
        """The slots that it gives a filling, which may also be numbers."""
        return [path for path, method in self.parts if isinstance(method, str)]

    @property
    def width(self) -> int:
        """The number of characters or items that one more repeat adds."""
        widths = [_repeated_characters(pieces) for pieces in self.texts]
        return max(widths, default=0) or self.items

    @property
    def has_a_number(self) -> bool:
        return "larger" in self.fillings

    @property
    def only_replaces_texts(self) -> bool:
        """Whether it only passes other texts as arguments, and so leaves the call's objects as they were."""
        has_only_whole_arguments = all(len(path) == 1 for path, _ in self.parts)
        has_other_parts = self.repeats_the_call or self.shared_length or self.statement
        return has_only_whole_arguments and not self.fillings and not has_other_parts

    @property
    def enlarges_private_state(self) -> bool:
        """Whether it changes an attribute that only its own class may change, and keeps in step with the others."""
        return any(step.is_attribute and step.name.startswith("_") for path, _ in self.parts for step in path)

    @property
    def times_many_calls(self) -> bool:
        """Whether what is timed is a series of calls, in which a small fixed overhead adds up."""
        return self.repeats_the_call or bool(self.statement and self.statement.times_the_repeats)

    def size_at(self, count: int) -> int:
        """Returns the items of its largest collection at this count, or the repeats of its text."""
        return count * self.items


def _repeated_characters(pieces: Text) -> int:
    return sum(len(piece.text) for piece in pieces if piece.repeats)


def enlarged(
    arguments: dict[str, Any], recipe: Recipe, count: int, enlarge: Enlarge = enlarges_nothing
) -> list[dict[str, Any]]:
    """Carries out a recipe, and returns the arguments of each call to make. It may change the arguments' objects."""
    arguments = dict(arguments)
    if recipe.shared_length:
        length, with_likely_parts = recipe.shared_length
        enlarge_together(arguments, length, count, with_likely_parts=with_likely_parts)
    for path, method in recipe.parts:
        original = value_at(arguments, path)
        by_the_project = enlarge(original, count)
        if by_the_project is not None:
            with_value_at(arguments, path, by_the_project)
            continue
        if isinstance(method, str):
            larger = larger_collection(original, method, count)
        else:
            larger = _larger_text(original, method, count)
        if method != "nested" and isinstance(original, list | dict | set):
            _refill(original, larger)  # Other parts of an object may refer to it too.
        else:
            with_value_at(arguments, path, larger)
    if recipe.repeats_the_call:
        return [_distinct_arguments(arguments, number) for number in range(count)]
    return [arguments]


def _refill(collection: list[Any] | dict[Any, Any] | set[Any], items: Any) -> None:
    collection.clear()
    if isinstance(collection, list):
        collection.extend(items)
    else:
        collection.update(items)


def _distinct_arguments(arguments: dict[str, Any], number: int) -> dict[str, Any]:
    return {name: value if name == "self" else variant(value, number) for name, value in arguments.items()}


def _larger_text(original: Any, pieces: Text, count: int) -> Any:
    """Returns the text of these pieces, in the type of the original."""
    text = "".join(_written_out(piece, count) for piece in pieces)
    kind = type(original)
    if content_of(original) is not None:
        return with_content(original, text.encode("latin-1", "replace"))
    if kind in (str, io.StringIO):
        return kind(text)
    return kind(text.encode("latin-1", "replace"))


def _written_out(piece: Piece, count: int) -> str:
    if piece.is_numbered:
        return "".join(piece.text.replace(NUMBER, str(number)) for number in range(count))
    return piece.text * count if piece.repeats else piece.text


def expression_of(pieces: Text, count: int, *, is_bytes: bool, most: int) -> str:
    """Returns Python source for the text of these pieces. A piece of more than `most` characters loses its middle."""

    def literal(text: str) -> str:
        if len(text) > most:
            text = f"{text[: most // 2]}...{text[-most // 2 :]}"
        return repr(text.encode("latin-1", "replace") if is_bytes else text)

    def term(piece: Piece) -> str:
        if piece.is_numbered:
            template = literal(piece.text.replace("%", "%%").replace(NUMBER, "%d"))
            places = piece.text.count(NUMBER)
            numbers = "n" if places == 1 else f"({', '.join(['n'] * places)})"
            return f"{literal('')}.join({template} % {numbers} for n in range({count}))"
        if piece.repeats:
            return f"{literal(piece.text)} * {count}"
        return literal(piece.text)

    return " + ".join(term(piece) for piece in pieces if piece.text)
