"""The seam between the search of costs and its metrics: what a metric is given, and what it must do."""

import itertools
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from ..record.decision import CostFinding
from ..record.events import Cause, Rise, Weighing
from ..record.public import PublicText
from ..settings import Limit
from ..weighing.runs import Pair, Run

if TYPE_CHECKING:
    from ..weighing.kept_calls import Trial

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)
Asking = Generator[list[Run], list[Pair | None], T]
"""Yields runs, and is sent their results. A run has none if it failed, or if the budget was spent."""


class Limits(NamedTuple):
    listed_from: Rise | None
    blocks_from: Rise | None


class SearchedMetric(Protocol):
    """The methods stand in the order in which they are called. A metric that inherits from this may leave some out."""

    name: str
    limits: Limits
    needs_calls: bool = False
    """Its `follow_up` makes calls again, which takes a sandbox."""

    def search(self, survey: "Survey") -> Asking[None]:
        """Asks for runs of tests, which are made together with those of the other metrics, and reports lines."""
        yield from ()

    def follow_up(self, survey: "Survey") -> None:
        """Tries the calls that were kept, and reports lines."""
        return

    def judge(self, line: Weighing) -> CostFinding | None:
        """Is a pure function of the line."""


@dataclass
class Target:
    """A function that the patch changed, or one that names something which the patch changed."""

    change: Cause
    lines: tuple[frozenset[int] | None, frozenset[int] | None]
    """Its changed lines on the parent and on the patch. None where that tree lacks it."""
    literals: list[str] = field(default_factory=list)
    """The strings in both versions, and in the changed statements that it names."""
    lost_its_cache: bool = False
    words: frozenset[str] = frozenset()
    """The names in the patch's version."""

    @property
    def is_on_both_trees(self) -> bool:
        return None not in self.lines


@dataclass
class ChangedCode:
    targets: dict[str, Target] = field(default_factory=dict)
    """By the function's id."""
    others: list[Cause] = field(default_factory=list)
    """The changes that are no function's: statements, files and dependencies."""
    statements: dict[tuple[str, int], str] = field(default_factory=dict)
    """The id of the change at each path and line of the patch, outside functions."""
    literals: list[str] = field(default_factory=list)
    """The strings that only one tree has."""
    has_a_dependency: bool = False
    bears_on_imports: bool = False
    digest: str = ""

    @property
    def on_both_trees(self) -> frozenset[str]:
        return frozenset(name for name, target in self.targets.items() if target.is_on_both_trees)


def in_turns(lists: Iterable[Iterable[H]]) -> list[H]:
    """Returns the first of each list, then the second of each, and so on, without repeats."""
    rows = itertools.zip_longest(*lists)
    return list(dict.fromkeys(item for row in rows for item in row if item is not None))


class KeptCall(Protocol):
    """One call of a test, which a process on each tree can make again."""

    test: str
    function: str
    """Empty for the test's own body."""
    is_an_entry_point: bool
    changed: frozenset[str]
    """The targets that it ran."""

    def try_on(self, sides: Sequence[int], trials: Sequence["Trial"], seconds: float) -> list[list[Any]]:
        """Returns each side's results, which end early after a trial that takes longer than this."""


class Processes(Protocol):
    def in_fresh_ones(self, runs: list[Run]) -> list[Pair | None]:
        """Makes the runs in a new session of each tree."""

    def import_alone(self, side: int, module: str, purpose: str) -> Any:
        """Returns what `importing_alone.py` wrote, or None if the import failed."""

    def source(self, side: int, path: str) -> list[str]: ...

    def function_at(self, path: str, line: int) -> str:
        """Returns the id of the patch's function there, or else the path."""


@dataclass
class Survey:
    changed: ChangedCode
    processes: Processes
    report: Callable[[Weighing], None]
    benchmark_for: Callable[[str, str, str], str]
    """Given a test, its statement and the function that this calls, returns the source of a benchmark."""
    settings: Sequence[Limit]
    seconds: float
    """The whole budget."""
    seconds_left: Callable[[], float]
    modules: Mapping[str, str]
    """The project's top-level and edited modules that the tests import, each with its file."""
    timed_anyway: set[str]
    """The benchmarks."""
    start_processes: set[str]
    has_own_metrics: bool
    run_only_once: set[str]
    """The tests that have failed on a second run in one process."""
    public: PublicText
    """A line shows only the texts that this holds, so a metric adds those that it makes up."""
    has_found_a_block: bool = False
    screened: dict[str, Pair] = field(default_factory=dict)
    """The first run of each test, with the readings of `screening.py`."""
    chosen: list[str] = field(default_factory=list)
    """The tests that best drive the changes, or that look dearer or cheaper."""
    forbidden: set[str] = field(default_factory=set)
    """The functions whose calls the sandbox has refused."""
    sandbox_has_failed: bool = False
    calls: list[KeptCall] = field(default_factory=list)

    def must_be_tried(self, tests: Sequence[str], microseconds: float) -> set[str]:
        """Returns the first of these for each change, if it is so quick. The budget would leave a metric no run."""
        firsts = enumerate(tests[: len(self.changed.targets)])
        limits = ((test, microseconds / max(1, number - 2)) for number, test in firsts)
        return {test for test, limit in limits if self.screened[test].patch.reading.times.body < limit}

    def limits_of(self, name: str, defaults: Limits) -> Limits:
        given = {key: Rise(ratio, amount) if ratio else None for key, ratio, amount in self.settings}
        return Limits(given.get(f"{name}.listed", defaults.listed_from), given.get(name, defaults.blocks_from))


def has_moved(limits: Limits, before: float, after: float) -> bool:
    """Whether it has risen or fallen by enough for a finding."""
    return any(rise.lies_between(*sorted((before, after))) for rise in limits if rise)


def passed(pairs: Sequence[Pair | None]) -> list[Pair]:
    return [pair for pair in pairs if pair]


def ask_in_groups(groups: Mapping[T, Sequence[Run]]) -> Asking[dict[T, list[Pair]]]:
    """Returns the pairs of each group whose runs were all made."""
    results = iter((yield [run for runs in groups.values() for run in runs]))
    pairs = {key: passed([next(results) for _ in runs]) for key, runs in groups.items()}
    return {key: own for key, own in pairs.items() if own and len(own) == len(groups[key])}
