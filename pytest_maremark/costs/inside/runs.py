"""What the gate asks of a session that weighs tests, and what it gets back.

The gate sends a `Run`, which names a test and carries a `Meter`. The session runs the test under that meter, which
works with the session's `Instruments`, and answers with a `Result`.

To *weigh* a test is to measure its costs. Among the instruments, `Spans` tells when chosen functions start and stop,
`Tally` counts queries, requests and commands, `Steps` times those of event loops, and `Places` tells the project's code
from tests and libraries.
"""

import _thread
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from pytest_maremark import system
from pytest_maremark.session.job import Address
from pytest_maremark.session.places import Places

from .clock import Clock
from .sends.tally import Tally
from .spans import Spans
from .steps import Steps

Enlarge = Callable[[Any, int], Any]
"""Given a value and a factor, such a function returns a value so many times as large, or None if it knows no way."""


def enlarges_nothing(value: Any, times: int) -> None:
    return None


class Handles(NamedTuple):
    """How many of two scarce things a process has."""

    descriptors: int
    threads: int

    @staticmethod
    def now() -> "Handles":
        return Handles(system.count_descriptors(), _thread._count())

    def since(self, earlier: "Handles") -> "Handles":
        return Handles(self.descriptors - earlier.descriptors, self.threads - earlier.threads)


@dataclass
class Instruments:
    """What a meter has at hand in the session."""

    places: Places
    spans: Spans
    tally: Tally
    steps: Steps
    clock: Clock
    changed_lines: Mapping[str, frozenset[int]]
    """By the id of each changed function, its changed lines in this tree."""
    gate: Address
    own_metrics: Callable[[], Sequence[Any]] = list
    """Returns the metrics that the project defines for the running test."""
    enlarge: Enlarge = enlarges_nothing
    """Asks the project's `pytest_maremark_enlarge`."""
    test_body: Callable[[], object] | None = None
    """The running test's function, with its fixtures bound to it. It is None if only a plugin can call the test."""
    cost_of_fixtures: float = 0
    """A `FixtureMeter` leaves here what it measured while the test was set up."""


class Meter(Protocol):
    """One way to measure a test. The gate makes it and pickles it, and it does its work in a session."""

    @property
    def functions(self) -> Collection[str]:
        """The ids of the functions that are to have spans while the test runs."""

    @property
    def counts_lines(self) -> bool:
        """Whether the changed functions are to count their calls, and how often they come to a changed line."""

    def reading(self, instruments: Instruments) -> AbstractContextManager[Any]:
        """Returns a context for the test's body, without its fixtures. What that yields goes back to the gate."""


@runtime_checkable
class FixtureMeter(Protocol):
    """A meter that also measures a test's fixtures."""

    def setting_up(self, instruments: Instruments) -> AbstractContextManager[object]:
        """Returns a context that is entered before the test is set up, and left as its body begins."""


class Run(NamedTuple):
    """The gate's request to run one test once."""

    test: str
    meter: Meter
    seed: int = 0
    """The seed of the random generators, which is the same on both trees."""


class Result(NamedTuple):
    """How one run went on one tree."""

    status: str
    """A session answers "pass", "fail", "skip" or "absent". The gate has more for a run without a usable answer."""
    reading: Any = None
    """What the meter yielded, if the test passed."""
    microseconds: float = 0
    """The time of the test, together with the setting up of its fixtures."""
    handles_left: Handles = Handles(0, 0)
    """The process has so many more after the test's teardown than before its setup."""
    has_failed_an_assertion: bool = False
    """Its body ran up to an assertion that failed. It then has a reading of that part."""


class Pair(NamedTuple):
    """The results of a run that passed on both trees."""

    parent: Result
    patch: Result
