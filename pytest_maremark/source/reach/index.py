"""A tree's modules as units, and which units name which.

Names are matched by their spelling alone. That can only make the gate look longer or judge more.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .tracing import Trace
from .units import Unit, units_of


class Index:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.source = functools.cache(self._read)
        self.units = functools.cache(self._parse)
        self.words = functools.cache(self._split)

    def _read(self, path: str) -> bytes:
        return (self._root / path).read_bytes() if (self._root / path).is_file() else b""

    def _parse(self, path: str) -> list[Unit]:
        return units_of(path, self.source(path)) or [] if path.endswith(".py") else []

    def _split(self, path: str) -> set[str]:
        return set(re.findall(r"\w+", self.source(path).decode(errors="replace")))

    def functions_in(self, trace: Trace) -> Iterator[Unit]:
        """Yields those that ran."""
        for path, lines in trace.functions.items():
            yield from (
                unit for unit in self.units(path) if unit.kind == "function" and not lines.isdisjoint(unit.lines)
            )

    def ways_to(self, names: set[str], paths: Iterable[str]) -> set[str]:
        """Returns these names, and those of all units of these modules that lead to one of them."""
        found, newest, paths = set(names), set(names), list(paths)
        while newest:
            units = (unit for path in paths if not newest.isdisjoint(self.words(path)) for unit in self.units(path))
            newest = {name for unit in units if not newest.isdisjoint(unit.words) for name in unit.known_as} - found
            found |= newest
        return found

    def named_from(self, start: Iterable[Unit], units: Iterable[Unit]) -> set[Unit]:
        """Returns `start`, and those of `units` that they lead to."""
        by_name: dict[str, list[Unit]] = {}
        for unit in units:
            for name in unit.known_as:
                by_name.setdefault(name, []).append(unit)
        found = list(start)
        for unit in found:
            found += (named for word in unit.words for named in by_name.pop(word, ()))
        return set(found)
