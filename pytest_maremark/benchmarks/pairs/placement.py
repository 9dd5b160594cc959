"""A benchmark that workers are timing: when it may stop, and where and beside what its processes may run."""

from dataclasses import dataclass, field

from pytest_maremark.measuring.statistics.stopping import StoppingRule


@dataclass
class Placement:
    """What the processes so far have shown of a benchmark's needs."""

    self_contained: bool = False
    """It starts no process, and uses no file, port or service that another copy of it would want."""
    pinned: bool = True
    """It keeps to one core."""
    at_once: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each implementation whose sides share a core, the seconds of one call on each."""
    leaves_setup_out: bool = False
    """Neither side's call needs the setup that is to come before it."""
    apart: bool = False
    """The sides cannot hold their fixtures at the same time."""
    tried_apart: bool = False

    @property
    def can_run_beside_others(self) -> bool:
        """Whether other pairs may be timed on other cores meanwhile."""
        return self.self_contained and self.pinned and not self.tried_apart


@dataclass(eq=False)
class TimedBenchmark(StoppingRule):
    placement: Placement = field(default_factory=Placement)
