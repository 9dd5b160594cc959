"""The seam between a benchmark and whatever times it, and what one untimed call of a benchmark has shown.

A *runner* times batches of calls of one implementation (see `loop.py`), and a *dataset* is one set of inputs. An
`Observer` makes *outlines*, which are summaries of values that another process can compare (see `values/work.py`).
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_maremark.measuring.values.work import Ran
from pytest_maremark.record.events import Outline

from .loop import Runner
from .metric import Metric
from .outcomes import Outcome
from .setups import Setup


@dataclass
class Call:
    """What was seen of one call outside the measurement loop. It decides how the timed calls are made."""

    outcome: Outcome
    awaited: bool = False
    """Whether it returned an awaitable, which was then awaited."""
    lazy: bool = False
    """Whether it returned a generator or the like, whose work is done only when it is drained."""
    lazy_async: bool = False
    """Whether that was an asynchronous generator."""
    endless: bool = False
    """Whether that generator did not end, so that only its first items count."""
    returned: Any = None
    """The value that is handed back to the test."""
    works_in_place: bool = False
    """Whether it returned None or an object that it was given, as a function that changes its arguments does."""
    in_place: Any = None
    """The arguments as the call left them, if it returned None."""
    changed_arguments: bool = False
    """Whether it works in place, and changed its arguments or may have done so."""
    changed_data: set[int] = field(default_factory=set)
    """The positions of the arguments whose data is still changed after `reset`."""
    elapsed_ns: int = 0
    """Its time by the wall clock."""
    own_ns: int = 0
    """That time without garbage collections, and without what was lost to other processes."""
    computed_ns: int = 0
    """The processor time of the calling thread."""
    helper_ns: int = 0
    """The processor time that other threads and child processes spent on it."""
    ran: set[Ran] = field(default_factory=set)
    """The code that it ran. This is noted only where there is an `Observer`."""
    outline: Outline = field(default_factory=dict)
    """The outline of its result. This too needs an `Observer`."""

    @property
    def result(self) -> Any:
        """What it returned or, for a function that works in place, what it made of its arguments."""
        if self.outcome.value is None and self.changed_arguments:
            return self.in_place
        return self.outcome.value


class Subject(Protocol):
    """A benchmark that can be timed: a `Study`, or a test that is run again for each sample."""

    datasets: int
    isolates: bool
    """Whether an implementation runs in a subprocess of its own."""

    @property
    def setup(self) -> Setup | None:
        """The setup that is to come before each call, if there is one."""

    def valid(self, dataset: int) -> list[str]:
        """Returns the names of the implementations that may be timed on this dataset."""

    def runners(self, dataset: int) -> contextlib.AbstractContextManager[Sequence[Runner]]:
        """Sets the dataset up, and gives a runner for each valid implementation."""

    def first_call(self, name: str) -> Call | None:
        """Returns what an implementation's first call has shown, if it has made one."""

    def reject(self, name: str, dataset: int, fault: object) -> None:
        """Takes note that an implementation failed while it was timed. `fault` comes from its `RunnerFailed`."""

    def recheck(self) -> None:
        """Checks the implementations once more, after they were timed."""

    def measure(self, metric: Metric) -> Iterator[tuple[str, int, float]]:
        """Yields each implementation and dataset, with what one call costs by this metric."""
