"""Which benchmarks each group of processes is to time, where several groups run at once.

A driver thread first gets a list from `promise`, and starts a group that collects those benchmarks. It then calls
`take` for one benchmark after another, and ends each repetition inside `reviewing`. When the group ends, `give_back`
returns what is left of the list.

A *repetition* is the timing of one benchmark in one group. A benchmark is *open* while it needs more of them, and a
*checkpoint* is a number of them after which it may stop (see `measuring/statistics/stopping.py`).
"""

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

_STOPPING_POINTS = (1, GROSS_SAMPLES, *EVERY_CHECKPOINT)
"""After each of these numbers of repetitions, a benchmark is reviewed before any further repetition begins."""


class PairSchedule:
    """A benchmark has its first repetition alone, and never more repetitions at once than its next checkpoint needs."""

    def __init__(self, benchmarks: Sequence[TimedBenchmark], interrupted: threading.Event, deadline: float) -> None:
        self._benchmarks = benchmarks
        self._interrupted = interrupted
        self._deadline = deadline
        self._changed = threading.Condition()
        self._promised: Counter[str] = Counter()
        """By benchmark, this many groups have been started for it and have not finished timing it."""
        self._under_way: Counter[str] = Counter()
        """By benchmark, this many groups are timing it."""

    def promise(self, thread: int) -> list[TimedBenchmark]:
        """Waits until it is worth starting a group, and returns its benchmarks. The list is empty once none is left."""
        with self._changed:
            while benchmarks := self._still_to_time():
                if any(map(self._needs_another_group, benchmarks)) and self._may_run(thread):
                    self._promised.update(benchmark.id for benchmark in benchmarks)
                    return benchmarks
                self._changed.wait(POLL_S)
        return []

    def take(self, promised: list[TimedBenchmark], thread: int) -> TimedBenchmark | None:
        """Waits for one of these benchmarks to need a repetition, and removes it from the list.

        Returns None if the thread's group has nothing more to do.
        """
        with self._changed:
            while self._may_run(thread):
                still_to_time = set(self._still_to_time())
                candidates = [benchmark for benchmark in promised if benchmark in still_to_time]
                if not candidates:
                    break
                for benchmark in candidates:
                    if self._under_way[benchmark.id] < benchmark.repetitions_until(_STOPPING_POINTS):
                        self._under_way[benchmark.id] += 1
                        promised.remove(benchmark)
                        return benchmark
                self._changed.wait(POLL_S)
        return None

    @contextlib.contextmanager
    def reviewing(self, benchmark: TimedBenchmark) -> Iterator[bool]:
        """Ends a repetition, and keeps other threads out meanwhile. Yields whether it was the only one under way."""
        with self._changed:
            self._under_way[benchmark.id] -= 1
            self._promised[benchmark.id] -= 1
            yield self._under_way[benchmark.id] == 0
            self._changed.notify_all()

    def give_back(self, promised: list[TimedBenchmark]) -> None:
        """Notes that a group has ended without taking these benchmarks."""
        with self._changed:
            self._promised.subtract(benchmark.id for benchmark in promised)
            self._changed.notify_all()

    def _still_to_time(self) -> list[TimedBenchmark]:
        """Returns the open benchmarks. Before a deadline, it returns only those that are worth the time left."""
        if self._interrupted.is_set():
            return []
        open_benchmarks = [benchmark for benchmark in self._benchmarks if benchmark.open]
        if self._deadline == math.inf:
            return open_benchmarks
        return worth_the_time(open_benchmarks, self._deadline - system.seconds())

    def _needs_another_group(self, benchmark: TimedBenchmark) -> bool:
        return self._promised[benchmark.id] < benchmark.repetitions_until(EVERY_CHECKPOINT)

    def _may_run(self, thread: int) -> bool:
        """The first thread may always run. The others wait while any benchmark needs the machine to itself."""
        if thread == 0:
            return True
        return all(benchmark.placement.can_run_beside_others for benchmark in self._still_to_time())
