"""Reads a tree's modules as units, and finds which units name which.

Names are matched by their spelling alone. A false match can only make the gate search longer or judge more checks.

A *unit* (`units.py`) is a function, a class's heading, one imported name, or another statement of a module or a class.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .tracing import Trace
from .units import Unit, units_of


class Index:
    """Caches what it reads of one tree. Paths start from the tree, and a file that is missing counts as empty."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.source = functools.cache(self._read_source)
        self.units = functools.cache(self._read_units)
        self.words = functools.cache(self._read_words)

    def _read_source(self, path: str) -> bytes:
        file = self._root / path
        return file.read_bytes() if file.is_file() else b""

    def _read_units(self, path: str) -> list[Unit]:
        """Returns the units of a module. A file that is not Python has none."""
        if not path.endswith(".py"):
            return []
        return units_of(path, self.source(path)) or []

    def _read_words(self, path: str) -> set[str]:
        """Returns every word of the file's text. With these, a search can pass over a module without parsing it."""
        text = self.source(path).decode(errors="replace")
        return set(re.findall(r"\w+", text))

    def functions_in(self, trace: Trace) -> Iterator[Unit]:
        """Yields the functions that ran in the trace, or inside which a nested function or a lambda did.

        A *trace* (`tracing.py`) is what a process was seen to call and read, as during one check.
        """
        for path, first_lines in trace.functions.items():
            for unit in self.units(path):
                if unit.kind == "function" and not first_lines.isdisjoint(unit.lines):
                    yield unit

    def units_of_modules_with(self, names: set[str], paths: Iterable[str]) -> Iterator[Unit]:
        """Yields all the units of each of these modules whose text has one of the names anywhere."""
        for path in paths:
            if not names.isdisjoint(self.words(path)):
                yield from self.units(path)

    def ways_to(self, names: set[str], paths: Iterable[str]) -> set[str]:
        """Returns these names, and those of all units of these modules that lead to one of them, however indirectly."""
        modules = list(paths)
        leading_names = set(names)
        newest_names = set(names)
        while newest_names:
            users: set[str] = set()
            for unit in self.units_of_modules_with(newest_names, modules):
                if not newest_names.isdisjoint(unit.words):
                    users.update(unit.known_as)
            newest_names = users - leading_names
            leading_names |= newest_names
        return leading_names

    def named_from(self, start: Iterable[Unit], units: Iterable[Unit]) -> set[Unit]:
        """Returns the units of `start`, and those of `units` that they name, however indirectly."""
        unreached_by_name: dict[str, list[Unit]] = {}
        for unit in units:
            for name in unit.known_as:
                unreached_by_name.setdefault(name, []).append(unit)
        reached = list(start)
        for unit in reached:  # The list grows as the loop goes. It ends since each name is followed only once.
            for word in unit.words:
                reached.extend(unreached_by_name.pop(word, ()))
        return set(reached)
