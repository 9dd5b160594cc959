"""What one call alone shows about how an implementation may be timed."""

import functools
from typing import NamedTuple

from pytest_maremark import system

from .loop import Batch, Runner

PROBE_S = 0.005
AT_ONCE_FROM_S = 0.01
"""A shorter call gets too few of the scheduler's slices, and does better by taking turns."""


class CallTraits(NamedTuple):
    alone: Batch
    """The last call, with the machine to itself."""
    uses_other_cores: bool
    only_computes: bool
    """It never sleeps or waits, so its thread's CPU time is its time."""
    reads_or_writes: bool
    setup_s: float = 0
    """Of a setup that must come before each call."""
    leaves_setup_out: bool = False

    @property
    def can_share_a_core(self) -> bool:
        is_slow = self.alone.elapsed_ns - self.alone.preempted_ns >= AT_ONCE_FROM_S * 1e9
        return is_slow and self.only_computes and not self.uses_other_cores and system.can_see_preemption()


def probe(runner: Runner, *, has_a_setup: bool = False) -> CallTraits:
    """Such a setup may read its data from files."""
    system_calls = functools.partial(system.reads_and_writes, counts_reads=not has_a_setup)
    calls_before, helpers, start = system_calls(), system.helper_cpu_ns(), system.seconds()
    while True:
        computed, began = system.Clocks.thread_ns(), system.seconds()
        batch = runner.run(1)
        computed, ended = system.Clocks.thread_ns() - computed, system.seconds()
        if ended - start >= PROBE_S:
            break
    uses_other_cores = (system.helper_cpu_ns() - helpers) / 1e9 > (system.seconds() - start) / 10
    only_computes = batch.preempted_ns > 0 and batch.elapsed_ns - batch.preempted_ns <= 1.02 * computed
    only_computes |= batch.elapsed_ns <= 1.001 * computed
    # Asking is two reads itself.
    touches_files = system_calls() - calls_before > (0 if has_a_setup else 2)
    if has_a_setup:  # its own work would lie between the calls that share a core
        return CallTraits(
            batch, uses_other_cores, False, touches_files, max(1e-9, ended - began - batch.elapsed_ns / 1e9)
        )
    return CallTraits(batch, uses_other_cores, only_computes, touches_files)
