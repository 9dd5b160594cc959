"""A digest of all the code that a benchmark can name, by which two separate records know that its code is the same.

A plain run notes no calls, so the digest goes by names. It starts from the test, its fixtures and all that
runs on import, and follows every name in those. A unit that is found so counts in full. Of any other, only the header
counts, since that runs when its module is imported.

A *unit* (`units.py`) is a function, a class's heading, one imported name, or another statement of a module or a class.
"""

import functools
from collections.abc import Iterable

from pytest_maremark.record.text import digest

from .index import Index
from .tracing import READERS
from .units import Unit

_FINDS_CODE_AT_RUN_TIME = {
    *("getattr", "vars", "globals", "dir", "eval", "exec", "importlib", "__import__", "pkgutil", "runpy", "inspect"),
    *("subprocess", "multiprocessing", "concurrent", "system", "fork", "popen"),
}
"""Code that has one of these names may run a function without naming it, so then every unit counts in full."""

_Roots = tuple[tuple[str, str], ...]
"""The file and the top-level name of a benchmark's test, and of each of its fixtures."""


class Digests:
    """Makes the digests for the benchmarks of one run. `of(roots)` returns that of one benchmark."""

    def __init__(self, index: Index, imported: Iterable[str], other_files: str) -> None:
        """`imported` are the project's modules that the run has imported. `other_files` is a digest of the rest."""
        self._index = index
        self._other_files = other_files
        self._units: list[Unit] = []
        for path in sorted(imported):
            self._units.extend(index.units(path))
        self.of = functools.cache(self._make_digest)

    def _make_digest(self, roots: _Roots) -> str:
        start = [unit for unit in self._units if _is_a_starting_point(unit, roots)]
        named_units = self._index.named_from(start, self._units)
        words: set[str] = set()
        for unit in named_units:
            words |= unit.words
        may_run_any_unit = not words.isdisjoint(_FINDS_CODE_AT_RUN_TIME)
        may_read_docs_or_annotations = any(not words.isdisjoint(readers) for readers in READERS.values())

        entries = []
        for unit in self._units:
            may_run = may_run_any_unit or unit in named_units
            texts: tuple[str, ...]
            if not may_run:
                texts = (unit.texts.header,)
            elif may_read_docs_or_annotations:
                texts = unit.texts
            else:
                texts = unit.texts.code
            if any(texts):
                entries.append((unit.id, *texts))
        return digest([self._other_files, ascii(entries)])


def _is_a_starting_point(unit: Unit, roots: _Roots) -> bool:
    """Says whether the unit is a root, or may run although the benchmark does not name it."""
    if unit.kind == "import" and unit.words == set(unit.binds):
        return False  # A plain `import name` only leads on where some other code uses that name.
    runs_on_import = unit.kind != "function" and not unit.is_a_test
    may_be_registered = unit.has_own_decorator or unit.name.startswith("pytest_")
    top_level_name = unit.name.partition(".")[0]
    return runs_on_import or may_be_registered or (unit.path, top_level_name) in roots
