"""What the first run of a test shows: its sends, and the calls under each function, with times and peaks beside them.

Counts repeat from run to run, so they say where to look closer. The times are several times too long, since the
profiler slows every call, and so they only steer the search. `profiler.py` fills these records in.

A *send* is a query, a request or a command. An *entry point* is a function of the project that the test calls itself,
and its `Key` is the test's statement with the function's id.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .sends.records import Counts
from .stopwatch import Key

__builtins__ = REAL_BUILTINS


@dataclass
class Usage:
    """What one function used in a test, or one entry point under one statement of the test.

    The two times and the peak are read only for entry points and changed functions.
    """

    calls: int = 0
    inner_calls: int = 0
    """All calls that the project and its libraries made under it, those into C too."""
    microseconds: float = 0
    """The time under it, without the foreign time."""
    foreign_microseconds: float = 0
    """The time under it that went to mocks, the test's fakes, pytest and other tools."""
    peak_bytes: int = 0
    """The most by which memory rose during any one call."""
    changed: set[str] = field(default_factory=set)
    """The changed functions that ran under an entry point."""

    @property
    def calls_within_one(self) -> float:
        """Returns the mean number of calls under one call of the function."""
        return self.inner_calls / max(self.calls, 1)


@dataclass
class Profile:
    """The reading of one run of one test."""

    counts: Counts
    """The queries, requests and commands that the project sent."""
    entries: dict[Key, Usage] = field(default_factory=lambda: defaultdict(Usage))
    """The entry points, which are those of the project's functions that began while none of its others ran."""
    functions: dict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    """All of the project's functions that ran, by id."""
    body: Usage = field(default_factory=Usage)
    """The whole test, without its fixtures."""
    processor_microseconds: float = 0
    profiled_calls: int = 0
    """All calls that the profiler saw, whoever made them. They tell how much effort the run took."""
    is_cut: bool = False
    """Whether the test made so many calls that the rest of it ran without the profiler."""
    longest_step: float = 0
    """The microseconds of the longest step of an event loop, whoever's work it was."""
    long_steps: float = 0
    """The microseconds of all long steps together."""
    has_an_unseen_loop: bool = False
    kept_calls: dict[Any, bool] = field(default_factory=dict)
    """By the `Spot` of each call that was to be kept, whether a process keeps it."""

    def of(self, function: str) -> Usage:
        """Returns a function's usage, which is empty if it did not run."""
        return self.functions.get(function) or Usage()
