"""How much time the open benchmarks still need, and which of them get it before a deadline.

A *repetition* is the timing of a benchmark in one group of fresh processes. A benchmark is *open* while it needs more
of them, and a *checkpoint* is a number of them after which it may stop (see `stopping.py`).
"""

from collections.abc import Sequence
from typing import TypeVar

from .error_rates import EVERY_CHECKPOINT
from .stopping import StoppingRule

T = TypeVar("T", bound=StoppingRule)

_RECENT_REPETITIONS = 3
"""The time of the next repetition is forecast by the mean of this many before it."""
_FIRST_TO_LATER = 3
"""The first repetition seeks rare costs, and is taken to last this many times as long as a later one, setup aside."""


def share_done(benchmarks: Sequence[StoppingRule]) -> tuple[int, int, float]:
    """Returns how many benchmarks have stopped, how many there are, and the share of the time that is likely spent.

    That share is 0 while some have had no repetition, since those may take any time.
    """
    still_open = [benchmark for benchmark in benchmarks if benchmark.open]
    spent_s = sum(sum(benchmark.seconds) for benchmark in benchmarks)
    remaining_s = sum(_seconds_to_verdict(benchmark) for benchmark in still_open)
    can_forecast = spent_s > 0 and all(benchmark.repetitions for benchmark in still_open)
    share = spent_s / (spent_s + remaining_s) if can_forecast else 0
    return len(benchmarks) - len(still_open), len(benchmarks), share


def worth_the_time(benchmarks: Sequence[T], seconds: float) -> list[T]:
    """Returns the benchmarks that can together get to their next checkpoints in that time, the most urgent first."""
    by_urgency = sorted(benchmarks, key=_urgency)
    chosen = []
    seconds_left = seconds
    for benchmark in by_urgency:
        needed_s = _seconds_to_next_checkpoint(benchmark)
        if needed_s < seconds_left:
            chosen.append(benchmark)
            seconds_left -= needed_s
    if chosen:
        return chosen

    # The forecast may be too high, so the time is used all the same if a single repetition fits.
    for benchmark in by_urgency:
        if _seconds_of_a_repetition(benchmark) < seconds:
            return [benchmark]
    return []


def _urgency(benchmark: StoppingRule) -> tuple[bool, bool, bool, float]:
    """Returns a key that sorts the most urgent benchmark first.

    Each needs one repetition to be validated at all. Then come apparent slowdowns, and then benchmarks in which a large
    one is not ruled out. Among equals the quickest come first, since more of those can be settled.
    """
    return (
        benchmark.repetitions > 0,
        not benchmark.seems_slower,
        not benchmark.is_worrying,
        _seconds_to_next_checkpoint(benchmark),
    )


def _seconds_to_verdict(benchmark: StoppingRule) -> float:
    repetitions_left = benchmark.likely_repetitions - benchmark.repetitions
    return repetitions_left * _seconds_of_a_repetition(benchmark)


def _seconds_to_next_checkpoint(benchmark: StoppingRule) -> float:
    return benchmark.repetitions_until(EVERY_CHECKPOINT) * _seconds_of_a_repetition(benchmark)


def _seconds_of_a_repetition(benchmark: StoppingRule) -> float:
    """Forecasts the time of the next repetition. It is 0 for a benchmark that has had none."""
    after_the_first = benchmark.seconds[1:]
    if after_the_first:
        recent = after_the_first[-_RECENT_REPETITIONS:]
        return sum(recent) / len(recent)
    first_s = sum(benchmark.seconds)
    return min(first_s, benchmark.setup_s + first_s / _FIRST_TO_LATER)
