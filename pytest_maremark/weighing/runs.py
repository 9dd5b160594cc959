"""What the gate asks of a session that weighs tests, and what it hears back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ..session.job import Address
from ..session.places import Places
from ..session.sends import Tally
from .clock import Clock
from .spans import Spans


@dataclass
class Instruments:
    """What a meter has at hand in the session."""

    places: Places
    spans: Spans
    tally: Tally
    clock: Clock
    changed_lines: Mapping[str, frozenset[int]]
    """By changed function of this tree."""
    gate: Address
    own_metrics: Callable[[], Sequence[Any]] = list
    test_body: Callable[[], object] | None = None
    """The running test's function, with its fixtures."""
    cost_of_fixtures: float = 0


class Meter(Protocol):
    """It is made in the gate, and does its work in a session."""

    @property
    def functions(self) -> Collection[str] | None:
        """Those whose spans it hears. None stands for the test's entry points."""

    @property
    def counts_lines(self) -> bool: ...

    def reading(self, instruments: Instruments) -> AbstractContextManager[Any]:
        """Is entered around the test's body, without its fixtures. What it yields goes back to the gate."""


@runtime_checkable
class FixtureMeter(Protocol):
    """A meter that also measures a test's fixtures."""

    def setting_up(self, instruments: Instruments) -> AbstractContextManager[object]:
        """Is left as the test's body begins."""


class Run(NamedTuple):
    test: str
    meter: Meter
    is_warm: bool = True
    """The test has run in that process before, so its imports are done and its caches are filled."""
    is_needed: bool = False
    """It follows up a suspect, and so is made even when the budget is spent."""
    only_on_the_patch: bool = False
    seed: int = 0
    """The scales give each pair its own, since a test may take a random name to be unique."""


class Result(NamedTuple):
    status: str
    reading: Any = None
    microseconds: float = 0
    """With its fixtures."""
    is_first: bool = True
    """Of this test in its process."""
    may_clash: bool = False
    """The session holds something that the other tree's may want too, such as a port or a database."""


class Pair(NamedTuple):
    """Of a run that passed on both trees."""

    parent: Result
    patch: Result
