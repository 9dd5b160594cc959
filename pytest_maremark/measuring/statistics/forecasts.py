"""How much time the open benchmarks still need, and which of them get it before a deadline."""

from collections.abc import Sequence
from typing import TypeVar

from .error_rates import EVERY_CHECKPOINT
from .stopping import StoppingRule

T = TypeVar("T", bound=StoppingRule)


def _seconds_of_a_visit(tracker: StoppingRule) -> float:
    """The first takes longer than the others, since it looks for rare costs."""
    later = tracker.seconds[1:][-3:]
    return sum(later) / len(later) if later else min(sum(tracker.seconds), tracker.setup_s + sum(tracker.seconds) / 3)


def share_done(trackers: Sequence[StoppingRule]) -> tuple[int, int, float]:
    """Returns how many are decided, of how many, and the share of the time that is likely behind.

    That is 0 while some have had no visit, since they may take any time.
    """
    still_open = [tracker for tracker in trackers if tracker.open]
    behind = sum(sum(tracker.seconds) for tracker in trackers)
    ahead = sum(
        (tracker.likely_repetitions - tracker.repetitions) * _seconds_of_a_visit(tracker) for tracker in still_open
    )
    is_known = behind > 0 and all(tracker.repetitions for tracker in still_open)
    return len(trackers) - len(still_open), len(trackers), behind / (behind + ahead) if is_known else 0


def worth_the_time(trackers: Sequence[T], seconds: float) -> list[T]:
    """Returns those that can get to their next look in that time, the most urgent first.

    Each needs one visit to be validated. Then come apparent slowdowns, and then those where a large one is not ruled
    out. Among equals, the quickest settle most.
    """

    def needs(tracker: StoppingRule) -> float:
        return tracker.repetitions_until(EVERY_CHECKPOINT) * _seconds_of_a_visit(tracker)

    ordered = sorted(
        trackers, key=lambda one: (one.repetitions > 0, not one.seems_slower, not one.is_worrying, needs(one))
    )
    chosen, left = [], seconds
    for tracker in ordered:
        if needs(tracker) < left:
            chosen.append(tracker)
            left -= needs(tracker)
    # The forecast may be too high, so time that is left over is used all the same.
    return chosen or [one for one in ordered if _seconds_of_a_visit(one) < seconds][:1]
