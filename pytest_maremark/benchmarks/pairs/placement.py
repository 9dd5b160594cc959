"""A benchmark that workers are timing: when it may stop, and where and beside what its processes may run.

A *pair* is one worker of the parent and one of the patch, which are its two *sides*. A *stopping rule* says when enough
pairs have timed the benchmark (see `measuring/statistics/stopping.py`).
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_maremark.measuring.statistics.stopping import StoppingRule

# These index every list that has an entry for each side of a pair. A group of one worker has only the index 0.
PARENT = 0
PATCH = 1


class CallSeconds(NamedTuple):
    """How long one call of an implementation takes on each side."""

    parent: float
    patch: float


@dataclass
class Placement:
    """What the processes so far have shown of a benchmark's needs."""

    self_contained: bool = False
    """The benchmark starts no process, and uses no file, port or service that another copy of it would want."""
    pinned: bool = True
    """The benchmark keeps to one core, so its processes may be pinned to one."""
    at_once: dict[str, CallSeconds] = field(default_factory=dict)
    """The two sides of these implementations make their calls at the same time, on one core."""
    leaves_setup_out: bool = False
    """Neither side's call needs the setup that is to come before it."""
    apart: bool = False
    """The sides cannot hold their fixtures at the same time, so they are timed one after the other."""
    tried_apart: bool = False
    """The sides have been suspected of getting in each other's way, and `apart` holds the answer."""

    @property
    def can_run_beside_others(self) -> bool:
        """Whether other pairs may be timed on other cores meanwhile."""
        return self.self_contained and self.pinned and not self.tried_apart


@dataclass(eq=False)
class TimedBenchmark(StoppingRule):
    """A benchmark's stopping rule, which holds its lines so far, together with its placement."""

    placement: Placement = field(default_factory=Placement)
