"""The lines about a run as a whole: its header with the plan of what will run, and the lines that close it."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from pytest_maremark.record.environment import Environment
from pytest_maremark.record.protocol import ARTIFACT_VERSION, PROTOCOL_VERSION, Margin, Protocol
from pytest_maremark.record.text import digest
from pytest_maremark.session.job import dealt_to
from pytest_maremark.settings import MARGIN, MARGIN_MEMORY, Outliers, SpecReview

from .base import Count, Event, Positive

T = TypeVar("T")

Side = Literal["parent", "patch"]


class Planned(Struct, kw_only=True, omit_defaults=True):
    """A benchmark or a property in a plan, with the digests that tell whether the patch has edited it."""

    id: str
    spec_hash: str
    """A digest of the test, with the spec's code that it uses."""
    fixture_hash: str
    """A digest of the test's fixtures."""

    @property
    def hashes(self) -> tuple[str, str]:
        return self.spec_hash, self.fixture_hash


class PlannedProperty(Planned, kw_only=True):
    """A property in a plan."""

    seeds: tuple[int, ...] | None = None
    """The seeds that it runs on, or None if those are all of the run's seeds."""
    helpers: dict[str, str] = {}
    """Digests of what it relies on outside the spec: the library's checking helpers, and data files."""


class PlannedBenchmark(Planned, kw_only=True):
    """A benchmark in a plan."""

    margin: Margin | None = None
    """The margin that the test's marker sets, if any."""
    protocol: str | None = None
    """The protocol that the test's marker names, if any."""
    code: str = ""
    """In a plain run, a digest of all the code that it can run. It is empty where that cannot be told."""
    old_version: bool = False
    """The patch changed the benchmark, so the parent's version is timed on both trees too, under `old_version_id`."""
    asv: bool = False
    """The benchmark is written for asv, so plain pytest does not run it."""


def old_version_id(benchmark: str) -> str:
    """Returns the id under which the parent's version of a changed benchmark is recorded."""
    return f"{benchmark} (old version)"


class Plan(Struct, kw_only=True):
    """The checks that a run promises to write a line for."""

    properties: list[PlannedProperty] = []
    benchmarks: list[PlannedBenchmark] = []
    tests: list[str] = []

    @property
    def checks(self) -> list[Planned]:
        """The benchmarks and the properties. Ordinary tests are left out, since they have no spec hash."""
        return [*self.benchmarks, *self.properties]

    def only(self, is_kept: Callable[[str], bool]) -> "Plan":
        """Returns a plan with the benchmarks and properties whose ids pass `is_kept`, and with all ordinary tests."""
        return Plan(
            properties=[check for check in self.properties if is_kept(check.id)],
            benchmarks=[check for check in self.benchmarks if is_kept(check.id)],
            tests=self.tests,
        )

    @property
    def hash(self) -> str:
        """A digest of the plan, which does not depend on the order in which pytest collected its checks."""
        # The properties of a plan are sorted already.
        benchmarks = sorted(self.benchmarks, key=lambda benchmark: benchmark.id)
        return digest([self.properties, benchmarks, *sorted(self.tests)])


class Tree(Struct, kw_only=True):
    """The source that ran. Outside git, every field is empty."""

    revision: str = ""
    """The commit that the files stem from."""
    dirty: bool = False
    """The files differ from those of that commit."""
    ancestors: list[str] = []
    """The revision's latest ancestors, abbreviated."""
    content: str = ""
    """A digest of all files, committed or not, without the tickets."""
    code: str = ""
    """A digest of the same files without the documents."""
    native: str = ""
    """A digest of the sources of compiled code."""


class Shard(Struct, frozen=True):
    """One part of a suite that is split over several runs. The index counts from 1."""

    index: Positive = 1
    count: Annotated[int, Meta(ge=1, le=10_000)] = 1

    def part_of(self, places: Mapping[T, Any]) -> set[T]:
        """Returns the keys of `places` that fall to this shard. Keys with the same place fall to the same shard."""
        return set(dealt_to(self.index, self.count, places))


class Rerun(Struct, frozen=True):
    """What a command that judges one check again must take over from this run."""

    root: str
    """The relative path from the folder in which pytest was started to the folder from which ids start."""
    options: list[str]


class Run(Event, tag="run", kw_only=True, frozen=True):
    """The header of a run: version marks, seeds, settings, environment, source tree, and the plan of what will run."""

    artifact_version: str = ARTIFACT_VERSION
    protocol_version: str = PROTOCOL_VERSION
    run_id: str
    seeds: tuple[int, ...]
    hash_seed: int | None = None
    selection: list[str] = []
    """The paths and filters from the command line."""
    settings: dict[str, str] = {}
    """The gate's settings in this tree's configuration file."""
    pytest_settings: dict[str, str] | None = None
    """pytest's own settings, as far as they may decide what passes."""
    contract_hash: str | None = None
    side: Side | None = None
    pairing: str | None = None
    """An id that two records share if their benchmarks were timed in turns."""
    shard: Shard = Shard()
    suite_hash: str = ""
    """A digest of the plan before it was split into shards."""
    suite_benchmarks: Count = 0
    """The number of benchmarks in all shards, which share one error rate."""
    margin: Margin = MARGIN
    memory_margin: Margin = MARGIN_MEMORY
    strict: bool = False
    refactoring: bool = False
    """The user has declared that the patch is to change no behaviour."""
    spec_review: SpecReview = "always"
    rerun: Rerun | None = None
    outliers: Outliers = "report"
    protocol: Protocol = Protocol()
    environment: Environment = msgspec.field(default_factory=Environment)
    tree: Tree = msgspec.field(default_factory=Tree)
    plan: Plan


class Planning(Event, tag="plan", kw_only=True, frozen=True):
    """The rest of a gate run's header. Its fields replace those of the `run` line that has the same `run_id`.

    The user's tests run first, so these fields are not known when the record begins.
    """

    run_id: str
    selection: list[str] = []
    settings: dict[str, str] = {}
    pytest_settings: dict[str, str] | None = None
    suite_hash: str = ""
    suite_benchmarks: Count = 0
    rerun: Rerun | None = None
    environment: Environment = msgspec.field(default_factory=Environment)
    plan: Plan


class Started(Event, tag="started", kw_only=True, frozen=True):
    """An item is about to run. The line is written first, so that the record of a hung run names the item."""

    item: str


class Audit(Event, tag="audit", kw_only=True, frozen=True):
    """Where the project's modules were loaded from."""

    checked: Count = 0
    """The number of modules that were examined."""
    foreign: list[str] = []
    """The modules that were loaded from outside the tree."""
    borrowed_native: list[str] = []
    """The compiled extensions that the tree lacks, and that were loaded from the installed copy."""


class Note(Event, tag="note", kw_only=True, frozen=True):
    """A remark that is shown with the verdict."""

    text: str


class Summary(Event, tag="summary", kw_only=True, frozen=True):
    """The line that closes a run, with a count of its lines by type."""

    run_id: str = ""
    complete: bool = True
    reason: str = ""
    """Why the run stopped, if it is not complete."""
    counts: dict[str, int] = {}
    """The number of the run's lines of each type, without this line."""
