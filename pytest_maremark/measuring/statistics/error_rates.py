"""How one error rate is shared by a suite: among its benchmarks, their comparisons, and the looks at each."""

import math

from pytest_maremark.record.protocol import SUITE_ERROR_RATE

CHECKPOINTS_IN_PROCESS = 4
PAIR_CHECKPOINTS = (8, 10, 14, 20, 34, 54)
"""After how many fresh processes to ask for a verdict. The last look is only for an apparent slowdown."""
EARLY_CHECKPOINT = 6
"""One more, before those, at which a slowdown can only be ruled out."""
EVERY_CHECKPOINT = (EARLY_CHECKPOINT, *PAIR_CHECKPOINTS)
CHECKPOINTS_OF_A_SECOND_OPINION = 4
OF_A_SECOND_OPINION = 2 * SUITE_ERROR_RATE * len(PAIR_CHECKPOINTS) / CHECKPOINTS_OF_A_SECOND_OPINION
"""Fresh processes check a difference that one process has shown, so the suite's whole rate goes to that one direction.

This is the comparison's rate which `of_checkpoint` turns into that.
"""


def of_benchmark(suite_benchmarks: int) -> float:
    return SUITE_ERROR_RATE / max(1, suite_benchmarks)


def of_comparison(benchmark_rate: float, comparisons: int) -> float:
    return benchmark_rate / max(1, comparisons)


def of_checkpoint(comparison_rate: float, *, in_process: bool) -> float:
    return comparison_rate / (CHECKPOINTS_IN_PROCESS if in_process else len(PAIR_CHECKPOINTS))


def of_no_slowdown(comparison_rate: float, pairs: int) -> float:
    """For one look. One false alarm blocks a patch, but a slowdown slips through only if its own interval misses it.

    So the claim that there is none is held to the whole rate, however large the suite. Only an interval's upper end
    can miss it, which spends half of that rate. The early look takes 1 in 64 from the other half.
    """
    if pairs < PAIR_CHECKPOINTS[0]:
        return 2 * 0.5**EARLY_CHECKPOINT
    return of_checkpoint(max(comparison_rate, SUITE_ERROR_RATE), in_process=False)


def of_confirmation(datasets: int, candidates: int) -> float:
    """A tuning compares each two candidates on each dataset, and is held to half of the rate."""
    return SUITE_ERROR_RATE / 2 / datasets / math.comb(candidates, 2)
