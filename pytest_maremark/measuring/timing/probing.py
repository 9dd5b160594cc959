"""What a few calls of an implementation, with no rival beside it, show about how it may be timed.

Those calls are a *probe*. A *rival* is an implementation that it will be compared with. Rivals take turns, unless they
are slow and only compute: those run *at once*, on one core. *Preemption* is time in which another process had the core.
"""

import functools
from typing import NamedTuple

from pytest_maremark import system

from .loop import Batch, Runner

PROBE_S = 0.005
"""A probe repeats a quick call for this long, so that work in other threads or on files has time to show."""
AT_ONCE_FROM_S = 0.01
"""Calls may run at once from this time on. A shorter call gets too few of the scheduler's slices, and takes turns."""

_PROBE_TO_HELPERS = 10
"""A call uses other cores unless the probe took this many times the processor time of other threads and processes."""
_SLACK_IF_PREEMPTED = 1.02
"""A call only computes if its time, less preemption, is within this factor of its thread's processor time."""
_SLACK_OTHERWISE = 1.001
"""Where no preemption was seen, its whole time must be within this factor."""
_READS_OF_ASKING = 2
"""`system.reads_and_writes` makes this many reads itself."""
_LEAST_SETUP_S = 1e-9
"""The time of a setup is at least this, since 0 means that there is none."""


class CallTraits(NamedTuple):
    """The traits of a call that decide where, and beside what, it may run."""

    alone: Batch
    """The time of the probe's last call, which had no rival beside it."""
    uses_other_cores: bool
    only_computes: bool
    """Whether it never sleeps or waits, so that its thread's processor time is its time."""
    reads_or_writes: bool
    setup_s: float = 0
    """The time of a setup that must come before each call."""
    leaves_setup_out: bool = False
    """Whether it has such a setup, and was seen not to need it."""

    @property
    def can_share_a_core(self) -> bool:
        """Whether it can run at the same time as its rival on one core, with each charged its own processor time."""
        is_slow = self.alone.elapsed_ns - self.alone.preempted_ns >= AT_ONCE_FROM_S * 1e9
        computes_on_one_thread = self.only_computes and not self.uses_other_cores
        return is_slow and computes_on_one_thread and system.can_see_preemption()


def probe(runner: Runner, *, has_a_setup: bool = False) -> CallTraits:
    """Makes one call or more, and returns their traits.

    `has_a_setup` says that a setup runs before each call. It may read its data from files, so only writes count then.
    """
    count_system_calls = functools.partial(system.reads_and_writes, counts_reads=not has_a_setup)
    system_calls_before = count_system_calls()
    helper_start_ns = system.helper_cpu_ns()
    probe_start = system.seconds()
    while True:
        thread_start_ns = system.Clocks.thread_ns()
        call_start = system.seconds()
        batch = runner.run(1)
        computed_ns = system.Clocks.thread_ns() - thread_start_ns
        call_end = system.seconds()
        if call_end - probe_start >= PROBE_S:
            break

    helper_s = (system.helper_cpu_ns() - helper_start_ns) / 1e9
    probe_s = system.seconds() - probe_start
    system_calls = count_system_calls() - system_calls_before
    uses_other_cores = helper_s > probe_s / _PROBE_TO_HELPERS
    if has_a_setup:
        setup_s = max(_LEAST_SETUP_S, call_end - call_start - batch.elapsed_ns / 1e9)
        # Such a call cannot share a core, since the setup's work would lie between the calls that do.
        return CallTraits(
            batch, uses_other_cores, only_computes=False, reads_or_writes=system_calls > 0, setup_s=setup_s
        )
    return CallTraits(
        batch,
        uses_other_cores,
        only_computes=_only_computes(batch, computed_ns),
        reads_or_writes=system_calls > _READS_OF_ASKING,
    )


def _only_computes(batch: Batch, computed_ns: int) -> bool:
    """Whether the thread's processor time accounts for all of a batch's own time."""
    if batch.preempted_ns > 0:
        return batch.elapsed_ns - batch.preempted_ns <= _SLACK_IF_PREEMPTED * computed_ns
    return batch.elapsed_ns <= _SLACK_OTHERWISE * computed_ns
