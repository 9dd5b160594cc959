"""The seam between a benchmark and whatever times it, and what one untimed call of it has shown."""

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
    outcome: Outcome
    awaited: bool = False
    lazy: bool = False
    """It returned a generator, whose work is done only when it is drained."""
    lazy_async: bool = False
    endless: bool = False
    returned: Any = None
    """What the test gets."""
    works_in_place: bool = False
    in_place: Any = None
    """The arguments as the call left them, when it returned None."""
    changed_arguments: bool = False
    changed_data: set[int] = field(default_factory=set)
    """The arguments whose data is still changed after `reset`."""
    elapsed_ns: int = 0
    own_ns: int = 0
    computed_ns: int = 0
    helper_ns: int = 0
    """CPU time that other threads and child processes spent on it."""
    ran: set[Ran] = field(default_factory=set)
    outline: Outline = field(default_factory=dict)
    """Of its result. This and `ran` need an observer."""

    @property
    def result(self) -> Any:
        """For a function that works in place, its result is what it made of its arguments."""
        return self.in_place if self.outcome.value is None and self.changed_arguments else self.outcome.value


class Subject(Protocol):
    """What can be timed: a `Study`, or a test that is run again for each sample."""

    datasets: int
    isolates: bool

    @property
    def setup(self) -> Setup | None: ...

    def valid(self, dataset: int) -> list[str]: ...

    def runners(self, dataset: int) -> contextlib.AbstractContextManager[Sequence[Runner]]: ...

    def first_call(self, name: str) -> Call | None: ...

    def reject(self, name: str, dataset: int, fault: object) -> None: ...

    def recheck(self) -> None: ...

    def measure(self, metric: Metric) -> Iterator[tuple[str, int, float]]:
        """Yields each implementation and dataset, with what one call costs."""
