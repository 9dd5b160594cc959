"""How a suite shares one error rate: among its benchmarks, their comparisons, and the checkpoints of each.

Each level splits its rate equally among its parts, so the chance of any false claim stays within the suite's rate.

A *repetition* is the timing of a benchmark in one group of fresh processes. A *checkpoint* is a point in the timing at
which a verdict is sought, and so is one more chance of a false one.
"""

import math

from pytest_maremark.record.protocol import SUITE_ERROR_RATE

CHECKPOINTS_IN_PROCESS = 4
"""A comparison within one process shares its rate among this many checkpoints."""
PAIR_CHECKPOINTS = (8, 10, 14, 20, 34, 54)
"""The numbers of repetitions after which a verdict is sought. The last is only for an apparent slowdown."""
EARLY_CHECKPOINT = 6
"""One more checkpoint before those, at which a slowdown can only be ruled out."""
EVERY_CHECKPOINT = (EARLY_CHECKPOINT, *PAIR_CHECKPOINTS)

CHECKPOINTS_OF_A_SECOND_OPINION = 4
"""A second opinion, in which fresh processes check what one process has shown, uses this many of `PAIR_CHECKPOINTS`."""
OF_A_SECOND_OPINION = 2 * SUITE_ERROR_RATE * len(PAIR_CHECKPOINTS) / CHECKPOINTS_OF_A_SECOND_OPINION
"""The comparison's rate for a second opinion.

The direction of the difference is known beforehand, so the suite's whole rate goes to that one end of the interval,
which doubles the two-sided rate. The last factor makes up for `of_checkpoint`, which divides by all the checkpoints.
"""


def of_benchmark(suite_benchmarks: int) -> float:
    """Returns the rate for one benchmark in a suite of so many."""
    return SUITE_ERROR_RATE / max(1, suite_benchmarks)


def of_comparison(benchmark_rate: float, comparisons: int) -> float:
    """Returns the rate for one comparison of a benchmark that has so many."""
    return benchmark_rate / max(1, comparisons)


def of_checkpoint(comparison_rate: float, *, in_process: bool) -> float:
    """Returns the rate at which one checkpoint may claim a change."""
    checkpoints = CHECKPOINTS_IN_PROCESS if in_process else len(PAIR_CHECKPOINTS)
    return comparison_rate / checkpoints


def of_no_slowdown(comparison_rate: float, pairs: int) -> float:
    """Returns the rate at which the checkpoint after so many repetitions may claim that there is no slowdown.

    A false alarm in any benchmark blocks a patch, but a slowdown slips through only if its own interval misses it. So
    this claim is held to the suite's whole rate, however large the suite is. Only the upper end of an interval can miss
    a slowdown, which spends half of that rate. The early checkpoint takes 1 in 64 from the other half.
    """
    if pairs < PAIR_CHECKPOINTS[0]:
        chance_that_all_lie_below = 0.5**EARLY_CHECKPOINT
        return 2 * chance_that_all_lie_below
    return of_checkpoint(max(comparison_rate, SUITE_ERROR_RATE), in_process=False)


def of_confirmation(datasets: int, candidates: int) -> float:
    """Returns the rate for one comparison in the confirmation of a tuning.

    A tuning compares each two candidates on each dataset, and is held to half of the suite's rate.
    """
    return SUITE_ERROR_RATE / 2 / datasets / math.comb(candidates, 2)
