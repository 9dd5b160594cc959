"""The texts on which the patch's regular expressions are slow, found by trying the compiled patterns by themselves.

That takes microseconds for each text, where a call of the project takes milliseconds.
"""

import collections
import gc
import re
from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.choosing import in_turns
from pytest_maremark.costs.inside.kept_calls import TIMED_OUT, Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.leads import Search
from pytest_maremark.record.corpus import WORD
from pytest_maremark.record.public import PublicText

from .patterns import pumps_for

_MOST_TEXTS, _BATCH = 6, 40
_SIZE = 500
"""In characters."""
_SLOW_MICROSECONDS, _VERY_SLOW_MICROSECONDS, _TRIAL_S = 120, 3000, 0.03
"""One pass over a text of that size takes about 10 µs."""
_TAILS = ("\0", "", "\n")
_ESCAPE = re.compile(r"\\.")


class Pattern(NamedTuple):
    source: str
    """Bytes are read as Latin-1."""
    flags: int


class SlowText(NamedTuple):
    before: str
    repeated: str
    tail: str
    is_made_up: bool
    """Its pattern is public. One that is put together at run time may hold a secret, and then so does this."""


def slow_texts(search: Search) -> list[SlowText]:
    """For the patterns that only the patch has, and those that its changed code spells out."""
    call, changed = search.kept_calls[-1], search.changed  # a whole test has seen the most patterns compiled
    (before,), (after,) = call.try_on([0, 1], [_Listing()], 2)
    if not (isinstance(before, set) and isinstance(after, set)):
        return []
    literals = {*changed.literals, *(text for target in changed.targets.values() for text in target.literals)}
    beginnings = {text.strip()[:8] for text in literals if len(text.strip()) > 2}
    patterns = sorted(after - before) + sorted(one for one in after & before if one.source in literals)
    patterns.sort(key=lambda one: not any(text in one.source for text in beginnings))
    found = []
    for pattern in patterns[: thresholds.MOST_PATTERNS]:
        is_public = _is_public(pattern, search.public)
        found.append(_slowest_for(call, pattern, is_public=is_public))
    return in_turns(found)[:_MOST_TEXTS]


def _is_public(pattern: Pattern, public: PublicText) -> bool:
    """Word by word, since a pattern is often joined from several literals."""
    source = _ESCAPE.sub(" ", pattern.source)
    return public.holds(pattern.source) or all(map(public.holds, WORD.findall(source)))


def _slowest_for(call: KeptCall, pattern: Pattern, *, is_public: bool) -> list[SlowText]:
    """Returns one for each beginning and repeated part."""
    pumps = pumps_for(*pattern)[:150]
    left = [SlowText(*pump, tail, is_public) for tail in _TAILS for pump in pumps]
    times: dict[SlowText, float] = {}
    for _ in range(thresholds.BATCHES_FOR_A_PATTERN):
        if not left or sum(time > _VERY_SLOW_MICROSECONDS for time in times.values()) >= 3:
            break
        (results,) = call.try_on([1], [_Matching(pattern, text) for text in left[:_BATCH]], _TRIAL_S)
        for text, result in zip(left, results, strict=False):
            times[text] = 1e6 * _TRIAL_S if result == TIMED_OUT else result if isinstance(result, float) else 0
        left = left[len(results) :]
    slow = sorted((text for text in times if times[text] > _SLOW_MICROSECONDS), key=times.__getitem__)
    return sorted({text[:2]: text for text in slow}.values(), key=times.__getitem__, reverse=True)


class _Listing(NamedTuple):
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> set[Pattern]:
        gc.unfreeze()
        compiled = (thing for thing in gc.get_objects() if type(thing) is re.Pattern)
        return {
            Pattern(one.pattern.decode("latin-1") if isinstance(one.pattern, bytes) else one.pattern, one.flags)
            for one in compiled
        }


class _Matching(NamedTuple):
    pattern: Pattern
    text: SlowText
    needs_a_fresh_fork: bool = False

    def run(self, call: Call, instruments: Instruments) -> float:
        """Returns the microseconds of the quicker of two tries, where the first is slow."""
        compiled, clock = re.compile(self.pattern.source, self.pattern.flags & ~re.LOCALE), instruments.clock
        text = self.text.before + self.text.repeated * max(25, _SIZE // len(self.text.repeated)) + self.text.tail

        def time() -> float:
            began = clock.start()
            collections.deque(compiled.finditer(text), maxlen=0)
            compiled.fullmatch(text)
            return float(clock.stop() - began)

        return min(first, time()) if _SLOW_MICROSECONDS < (first := time()) < 10 * _SLOW_MICROSECONDS else first
