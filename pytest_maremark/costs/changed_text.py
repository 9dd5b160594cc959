"""The lines that a patch adds to the project's code and templates, and those that it removes.

An added line is *new* unless the patch removes the same text somewhere else, since code that has only moved is old.
"""

import difflib
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.roles import is_document

from . import thresholds
from .ids import path_in
from .inside.sends.records import Place

_NAME = re.compile(r"[^\W_]+(?:_[^\W_]+)*")
"""Two underscores part names, as in Django's `customer__address`."""


class Lines(NamedTuple):
    """Both map the number of a line to its text, without the indentation."""

    removed: dict[int, str]
    added: dict[int, str]


class ChangedText:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self.lines_of = functools.cache(self._compare)

    @functools.cached_property
    def _paths(self) -> list[str]:
        trees = self._trees
        differing = trees.parent.differing(trees.patch)
        return [path for path in differing if not trees.layout.is_spec(path) and not _is_only_prose(path)]

    def _compare(self, path: str) -> Lines:
        lines = Lines({}, {})
        if path not in self._paths:
            return lines
        old = _stripped_lines(self._trees.parent, path)
        new = _stripped_lines(self._trees.patch, path)
        for operation, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if operation != "equal":
                lines.removed.update(enumerate(old[old_start:old_end], old_start + 1))
                lines.added.update(enumerate(new[new_start:new_end], new_start + 1))
        return lines

    @functools.cached_property
    def _removed_texts(self) -> set[str]:
        texts: set[str] = set()
        for path in self._paths:
            texts.update(self.lines_of(path).removed.values())
        return texts

    def has_a_new_line(self, places: Iterable[Place]) -> bool:
        return any(text not in self._removed_texts for place in places for text in self._added_at(place))

    def _added_at(self, place: Place) -> list[str]:
        """A class for which only a library's code ran has no line, so its heading stands for it."""
        added = self.lines_of(path_in(place.function)).added
        if place.line:
            return [added[place.line]] if place.line in added else []
        class_name = re.split(r"::|\.", place.function)[-1]
        return [text for text in added.values() if text.startswith(f"class {class_name}(")]

    def is_removed(self, place_on_the_parent: Place) -> bool:
        return place_on_the_parent.line in self.lines_of(path_in(place_on_the_parent.function)).removed

    @functools.cached_property
    def names(self) -> set[str]:
        """The names that stand in lines which are added or removed, and have not only moved."""
        added_texts: set[str] = set()
        for path in self._paths:
            added_texts.update(self.lines_of(path).added.values())
        return set(_NAME.findall(" ".join(added_texts ^ self._removed_texts)))


def _is_only_prose(path: str) -> bool:
    return is_document(path) and "template" not in path


def _stripped_lines(tree: Checkout, path: str) -> list[str]:
    file = tree.folder / path
    if not file.is_file() or file.stat().st_size > thresholds.MOST_BYTES_OF_A_SOURCE:
        return []
    return [line.strip().decode(errors="replace") for line in file.read_bytes().splitlines()]
