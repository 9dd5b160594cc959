"""A digest of all the code that a benchmark can name, by which two separate records know that it is the same."""

import functools
from collections.abc import Iterable

from pytest_maremark.record.text import digest

from .index import Index
from .tracing import READERS

_NAMES_CODE_AS_IT_RUNS = {
    *("getattr", "vars", "globals", "dir", "eval", "exec", "importlib", "__import__", "pkgutil", "runpy", "inspect"),
    *("subprocess", "multiprocessing", "concurrent", "system", "fork", "popen"),
}


class Digests:
    def __init__(self, index: Index, imported: Iterable[str], other_files: str) -> None:
        """`other_files` is a digest of all files but the modules that were imported."""
        self._index, self._other_files = index, other_files
        self._units = [unit for path in sorted(imported) for unit in index.units(path)]
        self.of = functools.cache(self._of)

    def _of(self, roots: tuple[tuple[str, str], ...]) -> str:
        """`roots` are the file and top-level name of the test and of each fixture."""
        start = (
            unit
            for unit in self._units
            if (unit.kind != "function" and not unit.is_a_test)
            or unit.has_own_decorator
            or unit.name.startswith("pytest_")
            or (unit.path, unit.name.partition(".")[0]) in roots
            if unit.kind != "import" or unit.words != set(unit.binds)
        )
        named = self._index.named_from(start, self._units)
        words = {word for unit in named for word in unit.words}
        is_open = not words.isdisjoint(_NAMES_CODE_AS_IT_RUNS)
        parts = None if any(not words.isdisjoint(names) for names in READERS.values()) else 2
        texts = [(unit.id, *unit.texts[: parts if is_open or unit in named else 1]) for unit in self._units]
        return digest([self._other_files, ascii([text for text in texts if any(text[1:])])])
