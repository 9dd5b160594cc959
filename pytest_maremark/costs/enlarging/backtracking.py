"""The texts on which the patch's regular expressions are slow, found by trying the compiled patterns by themselves.

That takes microseconds for each text, where a call of the project takes milliseconds. The patterns are those that a
kept call's process has compiled, and the texts to try come from their pumps, which `patterns.py` reads.

A *pump* is a prefix that leads to one of a pattern's repeats, with a short text that this repeat matches. A *kept call*
is a test's call that a sandboxed fork holds on each tree, and a *trial* is an experiment that runs there (see
`../kept.py`). A text is *public* if outputs may show it (see `record/public.py`).
"""

import collections
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.changed_code import ChangedCode
from pytest_maremark.costs.choosing import interleaved
from pytest_maremark.costs.inside.compiled_patterns import Pattern, compiled_patterns
from pytest_maremark.costs.inside.kept_calls import TIMED_OUT, Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.leads import Search
from pytest_maremark.costs.sides import BOTH_SIDES, PATCH
from pytest_maremark.record.corpus import WORD
from pytest_maremark.record.public import PublicText

from .patterns import pumps_for

TAILS = ("\0", "", "\n")
"""A pattern backtracks when its match fails at the end, so each pump is tried with each of these after it."""
_ESCAPE = re.compile(r"\\.")


class SlowText(NamedTuple):
    """An input for a pattern: the prefix, then many copies of `repeated`, and then the tail."""

    prefix: str
    repeated: str
    tail: str
    is_made_up: bool
    """It comes from a public pattern. One that is put together at run time may hold a secret, and then so does this."""


def slow_texts(search: Search, call: KeptCall) -> list[SlowText]:
    """Returns the slowest few texts for the patterns that only the patch has, or that its changed code spells out."""
    (on_the_parent,), (on_the_patch,) = call.try_on(BOTH_SIDES, [_Listing()], thresholds.SECONDS_TO_LIST_PATTERNS)
    if not isinstance(on_the_parent, set) or not isinstance(on_the_patch, set):
        return []
    texts_of_each_pattern = []
    for pattern in _suspect_patterns(search.changed, on_the_parent, on_the_patch)[: thresholds.MOST_PATTERNS]:
        texts_of_each_pattern.append(_slow_texts_for(call, pattern, is_made_up=is_public(pattern, search.public)))
    return interleaved(texts_of_each_pattern)[: thresholds.MOST_SLOW_TEXTS]


def _suspect_patterns(changed: ChangedCode, on_the_parent: set[Pattern], on_the_patch: set[Pattern]) -> list[Pattern]:
    """Returns the patterns to try. Those that hold the beginning of a string of the changed code come first."""
    literals = set(changed.literals)
    for target in changed.targets.values():
        literals.update(target.literals)
    beginnings = set()
    for literal in literals:
        stripped = literal.strip()
        if len(stripped) >= thresholds.LEAST_CHARACTERS_TO_RECOGNISE:
            beginnings.add(stripped[: thresholds.MOST_CHARACTERS_TO_RECOGNISE])

    def seems_unrelated(pattern: Pattern) -> bool:
        return not any(beginning in pattern.source for beginning in beginnings)

    new_patterns = sorted(on_the_patch - on_the_parent)
    spelled_out = sorted(pattern for pattern in on_the_patch & on_the_parent if pattern.source in literals)
    return sorted(new_patterns + spelled_out, key=seems_unrelated)


def is_public(pattern: Pattern, public: PublicText) -> bool:
    """A pattern is often joined from several literals, so it is enough that each of its words is public."""
    without_escapes = _ESCAPE.sub(" ", pattern.source)
    return public.holds(pattern.source) or all(public.holds(word) for word in WORD.findall(without_escapes))


def _slow_texts_for(call: KeptCall, pattern: Pattern, *, is_made_up: bool) -> list[SlowText]:
    """Returns the texts on which a pattern is slow, the slowest first. Each pump comes with its slowest tail only."""
    pumps = pumps_for(pattern.source, pattern.flags)[: thresholds.MOST_PUMPS]
    texts = []
    for tail in TAILS:
        texts += [SlowText(pump.prefix, pump.repeated, tail, is_made_up) for pump in pumps]
    times = _time_the_matches(call, pattern, texts)

    slow = [text for text in times if times[text] > thresholds.SLOW_MATCH]
    slowest_by_pump = {}
    for text in sorted(slow, key=lambda text: times[text]):  # A slower tail replaces a quicker one.
        slowest_by_pump[text.prefix, text.repeated] = text
    return sorted(slowest_by_pump.values(), key=lambda text: times[text], reverse=True)


def _time_the_matches(call: KeptCall, pattern: Pattern, texts: list[SlowText]) -> dict[SlowText, float]:
    """Times the pattern on these texts in batches, until enough of them are very slow. Returns microseconds."""
    times: dict[SlowText, float] = {}
    untried = texts
    for _ in range(thresholds.BATCHES_FOR_A_PATTERN):
        if not untried or _has_enough_very_slow_texts(times):
            break
        trials = [_Matching(pattern, text) for text in untried[: thresholds.MATCHES_IN_A_BATCH]]
        (results,) = call.try_on([PATCH], trials, thresholds.MATCH_SECONDS)
        for text, result in zip(untried, results, strict=False):
            times[text] = _microseconds_in(result)
        untried = untried[len(results) :]  # A match that takes too long ends its batch early.
    return times


def _has_enough_very_slow_texts(times: Mapping[SlowText, float]) -> bool:
    very_slow = [time for time in times.values() if time > thresholds.VERY_SLOW_MATCH]
    return len(very_slow) >= thresholds.ENOUGH_VERY_SLOW_MATCHES


def _microseconds_in(result: Any) -> float:
    """A match that was ended counts with the time that it was allowed, and one whose process died with none."""
    if result == TIMED_OUT:
        return 1e6 * thresholds.MATCH_SECONDS
    return result if isinstance(result, float) else 0


class _Listing(NamedTuple):
    """A trial that lists all compiled patterns in the process."""

    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> set[Pattern]:
        return compiled_patterns()


class _Matching(NamedTuple):
    """A trial that times one pattern on one text."""

    pattern: Pattern
    text: SlowText
    needs_a_fresh_fork: bool = False

    def run(self, call: Call, instruments: Instruments) -> float:
        """Returns microseconds. A match that is only a little slow is timed twice, and the quicker time counts."""
        compiled = re.compile(self.pattern.source, self.pattern.flags & ~re.LOCALE)  # Only bytes may have that flag.
        clock = instruments.clock
        repeats = max(thresholds.LEAST_REPEATS_IN_A_MATCH, thresholds.CHARACTERS_OF_A_MATCH // len(self.text.repeated))
        text = self.text.prefix + self.text.repeated * repeats + self.text.tail

        def time_a_match() -> float:
            began = clock.start()
            collections.deque(compiled.finditer(text), maxlen=0)
            compiled.fullmatch(text)
            return float(clock.stop() - began)

        microseconds = time_a_match()
        if thresholds.SLOW_MATCH < microseconds < thresholds.CLEARLY_SLOW_MATCH:
            return min(microseconds, time_a_match())
        return microseconds
