"""Listing the regular expressions that a process has compiled, and still holds."""

import contextlib
import gc
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .runs import Instruments


class Pattern(NamedTuple):
    source: str
    """A pattern of bytes is read as Latin-1."""
    flags: int


def compiled_patterns() -> set[Pattern]:
    gc.unfreeze()  # The collector does not list frozen objects.
    patterns = set()
    for candidate in gc.get_objects():
        if type(candidate) is re.Pattern:
            source = candidate.pattern
            if isinstance(source, bytes):
                source = source.decode("latin-1")
            patterns.add(Pattern(source, candidate.flags))
    return patterns


class ListingPatterns(NamedTuple):
    """The meter (see `runs.py`) that lists them after a test's body."""

    functions: Collection[str] = ()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[set[Pattern]]:
        patterns: set[Pattern] = set()
        yield patterns
        patterns.update(compiled_patterns())
