"""Looking for costs that come too seldom for a short comparison to meet them."""

import statistics

from .. import system
from .loop import Look, Runner

_NEIGHBOURS = 4


def share_in_spikes(runner: Runner, iterations: int, look: Look) -> float:
    """Runs it alone, and returns by what share of its usual time it took longer.

    The usual time of a batch is the median of its neighbours, since the machine's speed drifts.
    """
    times, start = list[int](), system.seconds()
    while (seconds := system.seconds() - start) < look.seconds or (
        len(times) * iterations < look.calls and seconds < look.seconds_for_calls
    ):
        batch = runner.run(iterations)
        times.append(batch.elapsed_ns - batch.preempted_ns)
    usual = [statistics.median(times[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]) for at in range(len(times))]
    excess = sum(time - own for time, own in zip(times, usual, strict=True) if time > 1.25 * own)
    return excess / max(1, sum(usual))
