"""Looking for costs that come too seldom to show in a short comparison.

A *runner* times a batch of calls, and the `Checkpoint` says for how long and for how many calls to go on (see
`loop.py`).
"""

import math
import statistics

from pytest_maremark import system

from .loop import Checkpoint, Runner

_SPIKE_RATIO = 1.25
"""A batch is a spike if it takes more than this many times the median."""


def share_in_spikes(runner: Runner, iterations: int, checkpoint: Checkpoint) -> float:
    """Runs batches of one runner alone, and returns the time that their spikes added, as a share of the usual time.

    A machine whose speed drifts can look the same. That only makes later processes time the benchmark longer.
    """
    times_ns: list[int] = []
    least_call_s = math.inf
    start = system.seconds()
    while True:
        seconds = system.seconds() - start
        calls = len(times_ns) * iterations
        if seconds >= checkpoint.seconds and not checkpoint.lacks_calls(calls, seconds, least_call_s):
            break
        batch = runner.run(iterations)
        batch_ns = batch.elapsed_ns - batch.preempted_ns
        times_ns.append(batch_ns)
        least_call_s = min(least_call_s, batch_ns / iterations / 1e9)

    usual_ns = statistics.median(times_ns)
    excess_ns = sum(time_ns - usual_ns for time_ns in times_ns if time_ns > _SPIKE_RATIO * usual_ns)
    return excess_ns / max(1, usual_ns * len(times_ns))
