"""Trying each new or changed regular expression by itself, wherever it is kept or built.

A pattern is only data, so the gate matches it in its own process. It needs no time limit, since a text grows by two
repeats at a time, and only while a match is quick.

A *pump* is a prefix with a short text that one of the pattern's repeats matches (see `patterns.py`). The pattern's
*older forms* are what it would be with a string that the patch removes in place of the one that it adds.
"""

import contextlib
import difflib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.costs import thresholds
from pytest_maremark.costs.ids import path_in
from pytest_maremark.costs.inside.compiled_patterns import ListingPatterns, Pattern
from pytest_maremark.costs.leads import Search
from pytest_maremark.costs.literals import Literal
from pytest_maremark.costs.sides import PATCH

from .backtracking import TAILS, SlowText, is_public
from .curves import exponent_between
from .patterns import pumps_for

_SEARCHING = {"search", "findall", "finditer", "sub", "subn", "split"}

Match = Callable[[str], object]


class SlowPattern(NamedTuple):
    literal: Literal
    """The string of the patch that the pattern is, or is built from."""
    text: SlowText
    repeats: int
    parent: float
    """The microseconds of its slowest older form on that text, or 0 if there is none."""
    patch: float
    is_exponential: bool


def slow_patterns(search: Search) -> Iterator[SlowPattern]:
    """Yields the patterns whose time grows faster than their text, unless an older form is as slow."""
    for literal, pattern in list(_new_patterns(search).items())[: thresholds.MOST_PATTERNS]:
        methods = _methods_named_in(search, literal)
        match = _matcher(pattern, methods)
        if match is None:
            continue
        removed = _replaced_by(literal, search.changed.removed_literals)
        replacements = [*removed, ""] if pattern.source != literal.text else removed
        older_forms = [pattern._replace(source=pattern.source.replace(literal.text, old)) for old in replacements]
        older_matches = [_matcher(older, methods) for older in older_forms if pumps_for(older.source, older.flags)]
        texts = _texts_for(pattern, is_made_up=is_public(pattern, search.public))
        slow = _slowest(literal, texts, match, [older for older in older_matches if older])
        if slow:
            yield slow


def _replaced_by(literal: Literal, removed: Sequence[Literal]) -> list[str]:
    """Returns the strings that the same change removes, and similar ones, since a pattern may have moved."""
    texts = []
    for old in removed:
        likeness = difflib.SequenceMatcher(None, old.text, literal.text).quick_ratio()
        if old.change == literal.change or likeness >= thresholds.LIKENESS_OF_A_MOVED_PATTERN:
            texts.append(old.text)
    return texts


def _new_patterns(search: Search) -> dict[Literal, Pattern]:
    """Returns the strings that `re` is seen to get, in the source or in a session, each with the whole pattern."""
    literals = [literal for literal in search.changed.added_literals if pumps_for(literal.text, literal.flags or 0)]
    patterns = {literal: Pattern(literal.text, literal.flags) for literal in literals if literal.flags is not None}
    unsure = [literal for literal in literals if literal not in patterns]
    if unsure:
        compiled = sorted(_compiled_patterns(search), key=lambda pattern: (len(pattern.source), pattern))
        for literal in unsure:
            holders = [pattern for pattern in compiled if literal.text in pattern.source]
            if holders and len(literal.text) >= thresholds.LEAST_CHARACTERS_TO_RECOGNISE:
                patterns[literal] = holders[0]
    return patterns


def _compiled_patterns(search: Search) -> set[Pattern]:
    """Runs one test on the patch, in the session that has run the others if that is still alive."""
    tests = [compared.test for compared in search.compared] or search.alone.tests_for_unserved_lines()
    readings = search.alone.run(PATCH, {test: ListingPatterns() for test in tests[:1]})
    return set().union(*readings.values())


def _methods_named_in(search: Search, literal: Literal) -> list[str]:
    """A pattern that is slow only in a full match is harmless in a module that never asks for one."""
    words = search.index.words(path_in(literal.change))
    methods: list[str] = [method for method in ("match", "fullmatch") if method in words]
    if not methods or not _SEARCHING.isdisjoint(words):
        methods.append("search")
    return methods


def _matcher(pattern: Pattern, methods: Sequence[str]) -> Match | None:
    with contextlib.suppress(re.error, ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        compiled = re.compile(pattern.source, pattern.flags & ~re.LOCALE)  # Only bytes may have that flag.
        return lambda text: [getattr(compiled, method)(text) for method in methods]
    return None


def _texts_for(pattern: Pattern, *, is_made_up: bool) -> list[SlowText]:
    pumps = pumps_for(pattern.source, pattern.flags)[: thresholds.MOST_PUMPS]
    return [SlowText(pump.prefix, pump.repeated, tail, is_made_up) for pump in pumps for tail in TAILS]


def _slowest(literal: Literal, texts: Sequence[SlowText], match: Match, older: Sequence[Match]) -> SlowPattern | None:
    """Returns the first text on which the pattern is newly exponential, or else one on which it is newly steep."""
    steep = None
    for text in texts:
        repeats, microseconds, exponent = _grow_until_slow(match, text)
        is_exponential = exponent >= thresholds.EXPONENT_OF_AN_EXPONENTIAL_PATTERN
        if exponent < thresholds.SUPERLINEAR or (steep and not is_exponential):
            continue
        older_results = [_grow_until_slow(older_match, text) for older_match in older]
        as_steep = thresholds.EXPONENT_OF_AN_EXPONENTIAL_PATTERN if is_exponential else thresholds.SUPERLINEAR
        if any(result.exponent >= as_steep or result.repeats < repeats for result in older_results):
            continue
        older_time = max((_microseconds(older_match, text, repeats) for older_match in older), default=0)
        slow = SlowPattern(literal, text, repeats, older_time, microseconds, is_exponential)
        if is_exponential:
            return slow
        steep = slow
    return steep


class _Growth(NamedTuple):
    repeats: int
    microseconds: float
    exponent: float
    """It is 0 if the match stays quick on the longest text."""


def _grow_until_slow(match: Match, text: SlowText) -> _Growth:
    """Small steps come first, since an exponential pattern would not end after a large one."""
    times: dict[int, float] = {}
    for repeats in thresholds.REPEATS_OF_A_LONE_PATTERN:
        times[repeats] = _microseconds(match, text, repeats, tries=1)
        if times[repeats] < thresholds.SLOW_LONE_MATCH:
            continue
        fewer = max((count for count in times if count <= repeats * thresholds.SHARE_OF_AN_EARLIER_TEXT), default=1)
        microseconds = _microseconds(match, text, repeats)
        if microseconds >= thresholds.SLOW_LONE_MATCH:
            return _Growth(
                repeats, microseconds, exponent_between(fewer, _microseconds(match, text, fewer), repeats, microseconds)
            )
    return _Growth(max(times), 0, 0)


def _microseconds(match: Match, text: SlowText, repeats: int, tries: int = thresholds.TRIES_OF_A_LONE_MATCH) -> float:
    """Returns the least processor time of a few tries, which a busy machine hardly moves."""
    subject = text.prefix + text.repeated * repeats + text.tail
    times = []
    for _ in range(tries):
        began_ns = system.Clocks.thread_ns()
        match(subject)
        times.append((system.Clocks.thread_ns() - began_ns) / 1e3)
    return min(times)
