"""Looking for costs that come too seldom for a short comparison to meet them."""

import math
import statistics

from pytest_maremark import system

from .loop import Checkpoint, Runner

_STANDS_OUT = 1.25


def share_in_spikes(runner: Runner, iterations: int, look: Checkpoint) -> float:
    """Runs it alone, and returns by what share of its usual time it took longer.

    A machine whose speed drifts can look the same. That only costs a longer look in pairs.
    """
    times, start, call_s = list[int](), system.seconds(), math.inf
    while (seconds := system.seconds() - start) < look.seconds or look.lacks_calls(
        len(times) * iterations, seconds, call_s
    ):
        batch = runner.run(iterations)
        times.append(batch.elapsed_ns - batch.preempted_ns)
        call_s = min(call_s, times[-1] / iterations / 1e9)
    usual = statistics.median(times)
    excess = sum(time - usual for time in times if time > _STANDS_OUT * usual)
    return excess / max(1, usual * len(times))
