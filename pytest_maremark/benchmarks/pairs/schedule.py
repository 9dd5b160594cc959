"""Which benchmarks each group of processes is to time, where several groups run at once."""

import contextlib
import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_maremark import system
from pytest_maremark.measuring.statistics.error_rates import EVERY_CHECKPOINT
from pytest_maremark.measuring.statistics.forecasts import worth_the_time
from pytest_maremark.measuring.statistics.verdicts import GROSS_SAMPLES
from pytest_maremark.runner.workers.controller import POLL_S

from .placement import TimedBenchmark


class PairSchedule:
    """A tracker has its first visit alone, and never more at once than its next look needs."""

    def __init__(self, trackers: Sequence[TimedBenchmark], interrupted: threading.Event, deadline: float) -> None:
        self._trackers, self._interrupted, self._deadline = trackers, interrupted, deadline
        self._changed = threading.Condition()
        self._promised: Counter[str] = Counter()
        self._under_way: Counter[str] = Counter()

    def _open(self) -> list[TimedBenchmark]:
        still_open = [] if self._interrupted.is_set() else [one for one in self._trackers if one.open]
        return (
            still_open if self._deadline == math.inf else worth_the_time(still_open, self._deadline - system.seconds())
        )

    def _admits(self, lane: int) -> bool:
        return lane == 0 or all(one.placement.can_run_beside_others for one in self._open())

    def promise(self, lane: int) -> list[TimedBenchmark]:
        """Waits for work that is worth starting a group. Empty once all is decided."""
        with self._changed:
            while still_open := self._open():
                is_wanted = any(self._promised[one.id] < one.repetitions_until(EVERY_CHECKPOINT) for one in still_open)
                if is_wanted and self._admits(lane):
                    self._promised.update(one.id for one in still_open)
                    return still_open
                self._changed.wait(POLL_S)
        return []

    def give_back(self, promised: list[TimedBenchmark]) -> None:
        with self._changed:
            self._promised.subtract(one.id for one in promised)
            self._changed.notify_all()

    def take(self, promised: list[TimedBenchmark], lane: int) -> TimedBenchmark | None:
        """Waits for one of these to need a visit, and removes it from the list."""
        with self._changed:
            while self._admits(lane) and (still_open := list(filter(set(self._open()).__contains__, promised))):
                for one in still_open:
                    if self._under_way[one.id] < one.repetitions_until((1, GROSS_SAMPLES, *EVERY_CHECKPOINT)):
                        self._under_way[one.id] += 1
                        promised.remove(one)
                        return one
                self._changed.wait(POLL_S)
        return None

    @contextlib.contextmanager
    def reviewing(self, tracker: TimedBenchmark) -> Iterator[bool]:
        """Ends a visit, one at a time. Tells whether it was the only one under way."""
        with self._changed:
            self._under_way[tracker.id] -= 1
            self._promised[tracker.id] -= 1
            yield not self._under_way[tracker.id]
            self._changed.notify_all()
