"""Trying each new or changed regular expression by itself, wherever it is kept or built.

A pattern is only data, so the gate matches it in its own process. A text grows by two repeats at a time, and only
while a match is quick. A pattern that demands a least length is slow all at once, so each match also has a time limit.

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
from pytest_maremark.costs.ids import name_in, path_in
from pytest_maremark.costs.inside.compiled_patterns import ListingPatterns, Pattern
from pytest_maremark.costs.leads import Search
from pytest_maremark.costs.literals import Literal
from pytest_maremark.costs.sides import PATCH

from .backtracking import TAILS, SlowText, is_public
from .curves import exponent_between
from .patterns import pumps_for

_SEARCHING = {"search", "findall", "finditer", "sub", "subn", "split"}

_REPEAT = re.compile(r"[*+]|\{\d*,")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")

Timer = Callable[[str], float]
"""Such a function matches one pattern against a text, and returns the microseconds that this takes."""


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
        uses = _uses_of(search, literal)
        timer = _timer_of(pattern, uses)
        if timer is None:
            continue
        removed = _replaced_by(literal, search.changed.removed_literals)
        replacements = [*removed, ""] if pattern.source != literal.text else removed
        older_forms = [pattern._replace(source=pattern.source.replace(literal.text, old)) for old in replacements]
        older_timers = [_timer_of(older, uses) for older in older_forms if pumps_for(older.source, older.flags)]
        texts = _texts_for(pattern, literal, is_made_up=is_public(pattern, search.public))
        slow = _slowest(literal, texts, timer, [older for older in older_timers if older])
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
    patterns = {}
    possible_parts = []
    for literal in search.changed.added_literals:
        if literal.function_of_re:
            patterns[literal] = Pattern(literal.text, literal.flags)
        elif _may_be_a_part_of_a_pattern(search, literal):
            possible_parts.append(literal)
    compiled = sorted(_compiled_patterns(search, possible_parts), key=lambda pattern: (len(pattern.source), pattern))
    for literal in possible_parts:
        holders = [pattern for pattern in compiled if literal.text in pattern.source]
        if holders and holders[0] not in patterns.values():
            patterns[literal] = holders[0]
    return {literal: pattern for literal, pattern in patterns.items() if pumps_for(pattern.source, pattern.flags)}


def _may_be_a_part_of_a_pattern(search: Search, literal: Literal) -> bool:
    """A part of an f-string need not be a pattern by itself."""
    if len(literal.text) < thresholds.LEAST_CHARACTERS_TO_RECOGNISE:
        return False
    is_beside_re = "re" in search.index.words(path_in(literal.change))
    return bool(pumps_for(literal.text) or (is_beside_re and _REPEAT.search(literal.text)))


def _compiled_patterns(search: Search, literals: Sequence[Literal]) -> set[Pattern]:
    """Runs a test of each literal's change on the patch, in the session that has run the others if that is alive."""
    tests = [search.comparing.test_that_reaches(literal.change) for literal in literals]
    few_tests = [test for test in dict.fromkeys(tests) if test][: thresholds.MOST_TESTS_FOR_PATTERNS]
    readings = search.alone.run(PATCH, {test: ListingPatterns() for test in few_tests})
    return set().union(*readings.values())


class _Uses(NamedTuple):
    """How a pattern is matched. One that is slow only in a full match is harmless if nobody asks for one."""

    methods: frozenset[str]
    are_known: bool
    """Otherwise the methods are only those that its module names, and it counts as slow if it is by all of them."""


def _uses_of(search: Search, literal: Literal) -> _Uses:
    called = {literal.function_of_re} - {"", "compile"}
    if not called and literal.change not in search.changed.functions:
        _, _, variable = name_in(literal.change).rpartition(".")
        call = re.compile(rf"\b{re.escape(variable)}\.(\w+)".encode())
        for path in search.code_paths:
            called.update(method.decode() for method in call.findall(search.index.source(path)))
    known_methods = _methods_among(called)
    if known_methods:
        return _Uses(known_methods, are_known=True)
    named_methods = _methods_among(search.index.words(path_in(literal.change)))
    return _Uses(named_methods or frozenset(["search"]), are_known=False)


def _methods_among(words: set[str]) -> frozenset[str]:
    searching = {"search"} if words & _SEARCHING else set()
    return frozenset(words & {"match", "fullmatch"} | searching)


def _timer_of(pattern: Pattern, uses: _Uses) -> Timer | None:
    """Returns None for a text that is no pattern, and for one that could hang where nothing can stop it."""
    if _LOOKAROUND.search(pattern.source) and not system.can_limit_processor_time():
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(pattern.source, pattern.flags & ~re.LOCALE)  # Only bytes may have that flag.
    except (re.error, ValueError, OverflowError):
        return None

    def microseconds_for(text: str) -> float:
        times = [_time_a_match(getattr(compiled, method), text) for method in sorted(uses.methods)]
        return max(times) if uses.are_known else min(times)

    return microseconds_for


def _time_a_match(match: Callable[[str], object], text: str) -> float:
    """Returns microseconds of processor time, which a busy machine hardly moves."""
    began_ns = system.Clocks.thread_ns()
    with contextlib.suppress(system.OutOfTime), system.processor_time_limit(thresholds.LONGEST_LONE_MATCH / 1e6):
        match(text)
    return (system.Clocks.thread_ns() - began_ns) / 1e3


def _texts_for(pattern: Pattern, literal: Literal, *, is_made_up: bool) -> list[SlowText]:
    """A tokenizer's pattern has more pumps than can be tried, so those that the changed part matches come first."""
    repeated_by_the_part = {pump.repeated for pump in pumps_for(literal.text, pattern.flags)}
    pumps = sorted(pumps_for(pattern.source, pattern.flags), key=lambda pump: pump.repeated not in repeated_by_the_part)
    del pumps[thresholds.MOST_PUMPS :]
    return [SlowText(pump.prefix, pump.repeated, tail, is_made_up) for pump in pumps for tail in TAILS]


def _slowest(literal: Literal, texts: Sequence[SlowText], timer: Timer, older: Sequence[Timer]) -> SlowPattern | None:
    """Returns the first text on which the pattern is newly exponential, or else one on which it is newly steep."""
    steep = None
    for text in texts:
        repeats, microseconds, exponent = _grow_until_slow(timer, text)
        is_exponential = exponent >= thresholds.EXPONENT_OF_AN_EXPONENTIAL_PATTERN
        if exponent < thresholds.SUPERLINEAR or (steep and not is_exponential):
            continue
        older_results = [_grow_until_slow(older_timer, text) for older_timer in older]
        as_steep = thresholds.EXPONENT_OF_AN_EXPONENTIAL_PATTERN if is_exponential else thresholds.SUPERLINEAR
        if any(result.exponent >= as_steep or result.repeats < repeats for result in older_results):
            continue
        older_time = max((_microseconds(older_timer, text, repeats) for older_timer in older), default=0)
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


def _grow_until_slow(timer: Timer, text: SlowText) -> _Growth:
    """Small steps come first, since an exponential pattern would not end after a large one."""
    times: dict[int, float] = {}
    for repeats in thresholds.REPEATS_OF_A_LONE_PATTERN:
        times[repeats] = _microseconds(timer, text, repeats, tries=1)
        if times[repeats] < thresholds.SLOW_LONE_MATCH:
            continue
        fewer = max((count for count in times if count <= repeats * thresholds.SHARE_OF_AN_EARLIER_TEXT), default=1)
        microseconds = _microseconds(timer, text, repeats)
        if microseconds >= thresholds.SLOW_LONE_MATCH:
            return _Growth(
                repeats, microseconds, exponent_between(fewer, _microseconds(timer, text, fewer), repeats, microseconds)
            )
    return _Growth(max(times), 0, 0)


def _microseconds(timer: Timer, text: SlowText, repeats: int, tries: int = thresholds.TRIES_OF_A_LONE_MATCH) -> float:
    """Returns the least time of a few tries."""
    subject = text.prefix + text.repeated * repeats + text.tail
    return min(timer(subject) for _ in range(tries))
