"""What one call alone shows about how an implementation may be timed."""

from typing import NamedTuple

from .. import system
from .loop import Batch, Runner

PROBE_S = 0.005
AT_ONCE_FROM_S = 0.01
"""A shorter call gets too few of the scheduler's slices, and does better by taking turns."""


class Nature(NamedTuple):
    alone: Batch
    """The last call, with the machine to itself."""
    uses_other_cores: bool
    only_computes: bool
    """It never sleeps or waits, so its thread's CPU time is its time."""
    reads_or_writes: bool
    needs_its_setup: bool = True
    """Where it has one that is to come before each call."""

    @property
    def can_share_a_core(self) -> bool:
        is_slow = self.alone.elapsed_ns - self.alone.preempted_ns >= AT_ONCE_FROM_S * 1e9
        return is_slow and self.only_computes and not self.uses_other_cores and system.can_see_preemption()


def probe(runner: Runner) -> Nature:
    system_calls, helpers, start = system.reads_and_writes(), system.helper_cpu_ns(), system.seconds()
    while True:
        computed = system.Clocks.thread_ns()
        batch = runner.run(1)
        computed = system.Clocks.thread_ns() - computed
        if system.seconds() - start >= PROBE_S:
            break
    uses_other_cores = (system.helper_cpu_ns() - helpers) / 1e9 > (system.seconds() - start) / 10
    only_computes = batch.preempted_ns > 0 and batch.elapsed_ns - batch.preempted_ns <= 1.02 * computed
    only_computes |= batch.elapsed_ns <= 1.001 * computed
    # Asking is two reads itself.
    return Nature(batch, uses_other_cores, only_computes, system.reads_and_writes() - system_calls > 2)
