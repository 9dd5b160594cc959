"""What the gate asks of a session that weighs tests, and what it hears back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from pytest_maremark.session.job import Address
from pytest_maremark.session.places import Places

from .clock import Clock
from .spans import Spans
from .tally import Tally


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
    def functions(self) -> Collection[str]:
        """Those whose spans it hears."""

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
    seed: int = 0


class Result(NamedTuple):
    status: str
    reading: Any = None
    microseconds: float = 0
    """With its fixtures."""


class Pair(NamedTuple):
    """Of a run that passed on both trees."""

    parent: Result
    patch: Result
