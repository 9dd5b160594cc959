"""The places in a call's arguments that can be made larger: texts, files, collections, tables and numbers.

A slot is named by its path, which begins with a parameter, and goes on through attributes, keys and indexes.
"""

import array
import collections
import io
import itertools
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.inside.fields import fields_of
from pytest_maremark.costs.inside.runs import Enlarge, enlarges_nothing

from .files import content_of
from .tables import is_a_table

TEXTS = (str, bytes, bytearray, io.StringIO, io.BytesIO)
COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque, array.array)
VARIADIC_PARAMETERS = ("args", "kwargs")


class Step(NamedTuple):
    is_attribute: bool
    name: Any
    """It is the name of an attribute, or else a key or an index."""


Path = tuple[Step, ...]


class Slot(NamedTuple):
    """One text, collection or number in a call's arguments that can be made larger."""

    path: Path
    text: str | None
    """It has the beginning of a text, with bytes read as Latin-1. It is None for a collection or a number."""
    length: int
    is_bytes: bool = False
    is_a_file: bool = False
    """The text is the content of the file that the value names or reads."""
    number_template: str = ""
    """One number sets a whole number or a range. This is then its source, with braces for that number."""
    is_near: bool = True
    """A near slot is an argument, or the changed code has its name. A parser's tables, say, are neither."""

    @property
    def is_a_text(self) -> bool:
        return self.text is not None

    @property
    def is_a_number(self) -> bool:
        return bool(self.number_template)

    @property
    def is_a_collection(self) -> bool:
        return not self.is_a_text and not self.is_a_number


def parameter_of(path: Path) -> Any:
    """Returns the name of the parameter at which a path begins."""
    return path[0].name


def label_of(path: Path) -> str:
    """Returns a path as Python would write it, such as `rows[0].tags`."""
    label = str(parameter_of(path))
    for step in path[1:]:
        label += f".{step.name}" if step.is_attribute else f"[{step.name!r}]"
    return label


def slots_in(arguments: dict[str, Any], words: Container[str] = (), enlarge: Enlarge = enlarges_nothing) -> list[Slot]:
    """Returns the near slots first, then the shallowest, then arguments before the object whose method is called.

    `words` are those of the changed code, without the underscores around them. Empty inner slots come last of all.
    """
    queue: list[tuple[Path, Any]] = []
    for parameter in sorted(arguments, key=lambda parameter: parameter == "self"):
        queue.append(((Step(False, parameter),), arguments[parameter]))

    slots = []
    seen_ids = set()
    for path, value in queue:  # The queue grows as it is walked.
        is_an_alias = id(value) in seen_ids and len(path) > 1 and type(value) not in TEXTS
        if is_an_alias:
            continue
        seen_ids.add(id(value))
        is_the_projects_to_enlarge = enlarge(value, thresholds.SMALLEST_COUNT) is not None
        slot = Slot(path, None, 1) if is_the_projects_to_enlarge else _slot_at(path, value)
        if slot:
            slots.append(slot._replace(is_near=_is_near(path, words)))
        if is_the_projects_to_enlarge or is_a_table(value) or (slot and slot.is_a_file):
            continue
        if len(path) < thresholds.MOST_STEPS_TO_A_SLOT and len(queue) < thresholds.MOST_VALUES_SEARCHED_FOR_SLOTS:
            for step, inner in itertools.islice(_values_inside(value), thresholds.MOST_VALUES_INSIDE_A_VALUE):
                queue.append(((*path, step), inner))
    return sorted(slots, key=_rank)[: thresholds.MOST_SLOTS]


def _rank(slot: Slot) -> tuple[bool, bool, int]:
    is_empty_and_inner = not slot.length and len(slot.path) > 1
    return is_empty_and_inner, not slot.is_near, len(slot.path)


def _is_near(path: Path, words: Container[str]) -> bool:
    is_in_the_object = parameter_of(path) == "self"
    is_directly_inside = len(path) == 2
    attributes = [step.name for step in path if step.is_attribute]
    if attributes:
        is_named_by_the_change = attributes[-1].strip("_") in words
        return is_named_by_the_change or (is_directly_inside and not is_in_the_object)
    return len(path) == 1 or is_directly_inside or not is_in_the_object


def _slot_at(path: Path, value: Any) -> Slot | None:
    """Returns the slot of a value, or None if the value itself cannot be made larger."""
    kind = type(value)
    file_content = content_of(value)
    if file_content is not None:
        text = file_content.decode("latin-1")
        return Slot(path, text[: thresholds.MOST_CHARACTERS_OF_A_SLOT], len(text), is_a_file=True)
    if kind in TEXTS:
        content = value.getvalue() if isinstance(value, io.StringIO | io.BytesIO) else value
        text = content if isinstance(content, str) else content.decode("latin-1")
        return Slot(
            path, text[: thresholds.MOST_CHARACTERS_OF_A_SLOT], len(text), is_bytes=not isinstance(content, str)
        )
    is_a_collection = issubclass(kind, COLLECTIONS) and not hasattr(kind, "_fields")  # A named tuple is a record.
    if is_a_collection or is_a_table(value):
        return Slot(path, None, len(value))
    if kind is range:
        return Slot(path, None, 1, number_template="range({})")
    is_a_variadic_argument = len(path) == 2 and parameter_of(path) in VARIADIC_PARAMETERS
    is_an_argument = len(path) == 1 or is_a_variadic_argument
    if kind is int and value > 1 and is_an_argument:
        return Slot(path, None, 1, number_template="{}")
    return None


def _values_inside(value: Any) -> Iterator[tuple[Step, Any]]:
    """Yields a value's first few items and its attributes, each with the step that leads to it."""
    kind = type(value)
    if issubclass(kind, dict):
        for key, item in itertools.islice(dict.items(value), thresholds.SEARCHED_ITEMS_OF_A_DICT):
            if type(key) in (str, int):
                yield Step(False, key), item
    elif issubclass(kind, list | tuple):
        count = thresholds.SEARCHED_ITEMS_OF_A_TUPLE if issubclass(kind, tuple) else thresholds.SEARCHED_ITEMS_OF_A_LIST
        for index, item in enumerate(itertools.islice(value, count)):
            yield Step(False, index), item
    if kind not in TEXTS:  # A collection that the project defines may keep its items in an attribute too.
        for name, item in fields_of(value).items():
            yield Step(True, name), item


def value_at(holder: Any, path: Path) -> Any:
    """Returns the value at the end of a path that begins at the holder."""
    for is_attribute, name in path:
        holder = fields_of(holder)[name] if is_attribute else holder[name]
    return holder


def with_value_at(holder: Any, path: Path, value: Any) -> Any:
    """Returns the holder with this value at the end of the path.

    It changes the holder itself unless that is a tuple, so that whatever else refers to it sees the same.
    """
    if not path:
        return value
    inner = with_value_at(value_at(holder, path[:1]), path[1:], value)
    is_attribute, name = path[0]
    if is_attribute:
        object.__setattr__(holder, name, inner)
    elif isinstance(holder, tuple):
        return tuple.__new__(type(holder), (*holder[:name], inner, *holder[name + 1 :]))
    else:
        holder[name] = inner
    return holder
