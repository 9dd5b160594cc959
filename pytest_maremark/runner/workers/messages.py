"""What the controller and a worker say to each other, over a socket of their own, and the job that starts a worker.

A worker begins with `Collected`. Then the controller asks, and the worker answers:

    RunItem  -> Finished; or, for a benchmark that is to be timed, Ready, and then
        Open -> Opened, Probe -> Probed, RunBatch -> Timed, Scatter -> Scatter, Profile -> Profiled,
        RunAlone -> RanAlone, in any order after an Open
        Release -> Finished
    TearDown -> TearDown
    Fork     -> Fork; a fork of the worker then answers in its place, until Join -> Join
    Finish   -> Bye

`Failed` may answer any request between `Ready` and `Release`, and `Crashed` any request at all. A new request joins
`WhileTiming` and is answered in `benchmarks/pairs/batches.py`, or joins `ToWorker` and is answered in
`plugin/worker/conversation.py`.

A benchmark has *implementations*, the functions that it times, and *datasets*, their inputs. A *runner* calls one
implementation on one dataset, in timed *batches*. An *audit* says where a process imported the project from.
"""

import msgspec
from msgspec import Struct

from pytest_maremark.effects.permits import Clearance, Permit
from pytest_maremark.measuring.timing.loop import Checkpoint
from pytest_maremark.measuring.timing.probing import CallTraits
from pytest_maremark.record.environment import Environment
from pytest_maremark.record.events import AnyEvent, Audit, Calls, Case, CheckKind, CollectionError, Plan
from pytest_maremark.record.protocol import SUITE_ERROR_RATE
from pytest_maremark.runner.items.replay import ExampleRequest
from pytest_maremark.session.job import Changes
from pytest_maremark.settings import Settings
from pytest_maremark.source.reach.tracing import Trace
from pytest_maremark.source.spec.closures import SpecSource
from pytest_maremark.source.spec.layout import SpecRules
from pytest_maremark.source.trees.imports import ImportPins

JOB_FILE = "job.json"
"""The file in an interpreter's folder that holds its `Job`."""


class Assignment(Struct, kw_only=True):
    """How pytest is to be run in one tree."""

    folder: str
    """The current folder of the run."""
    arguments: list[str]
    pins: ImportPins
    """The import pins, which make the process import the project from this tree."""
    settings: Settings
    clearance: Clearance
    """What effects the run may have."""
    environment: dict[str, str] = {}
    """The variables that lead into the user's checkout, with values that lead into this tree instead."""
    only: list[str] | None = None
    """The items that the worker will be asked to run. None has it collect and describe the user's whole selection."""
    collects_all: bool = False
    """The worker collects the whole selection, and not just the files of the items in `only`."""
    wanted: list[str] = []
    """These tests count as selected, even if a plugin would leave them to another job."""
    index_and_count: tuple[int, int] = (0, 1)
    """The worker's index among those that run at once, and their number.

    It is for fixtures that name their databases after pytest-xdist's workers.
    """
    outputs_since: float = 0
    """When the user's run began. A file that it wrote must not be written again."""
    tolerant: bool = False
    """The selection may name files and tests that this tree lacks."""
    folder_on_path: bool = False
    """The current folder goes on `sys.path`, as under `python -m pytest`."""
    changes: Changes | None = None
    """Unless this is None, the worker traces its collection and its items, even if no change is listed here."""
    heap_seed: int = 0
    """The seed by which the worker varies the layout of its heap."""
    pool_file: str = ""
    """The file of Hypothesis's literals, which is read when the first property runs."""

    # The launcher fills in the rest.
    bytecode: str = ""
    """The folder for bytecode, if the user's own Python writes none."""
    workspace: str = ""
    """The folder for the worker's log, exit status and temporary files."""
    permit: Permit | None = None
    """The permit that the run has been given for its clearance."""


class Job(Struct, kw_only=True):
    """The work of one interpreter, which starts a worker for each assignment."""

    port: int
    """The loopback port on which the controller listens."""
    token: str
    """The secret with which each worker greets the controller."""
    assignments: list[Assignment]


class Message(Struct, tag=True, kw_only=True):
    """The base of all messages. Each is sent with the name of its class."""


# The controller's requests.


class RunItem(Message, kw_only=True):
    """Run one item: a benchmark, one seed of a property, or an ordinary test."""

    id: str
    kind: CheckKind = "benchmark"
    property_id: str = ""
    seed: int = 0
    state: str = ""
    """Items with different states never share a process, so that none finds what another has left."""
    after: list[str] = []
    """The ordinary tests to run first, for the state that they leave."""
    notes_calls: bool = False
    """A worker that traces notes all calls of this item, and not only those of changed functions."""
    callers: list[str] = []
    """For a benchmark in a worker that traces, the names through which a later call may reach a change."""
    next_id: str | None = None
    """The item that is expected next in this process. pytest keeps the fixtures that it shares with this one."""
    timed: bool = False
    """The worker stops inside the benchmark and answers `Ready`."""
    first: bool = True
    """This is the first of the processes that time the benchmark, so it also measures the other costs."""
    checks_limits: bool = False
    """The worker first compares the implementations by itself, if the benchmark has a `max_ratio`."""
    error_rate: float = SUITE_ERROR_RATE
    """The allowed chance of a false verdict about the benchmark."""
    outlines_work: bool = False
    """The worker outlines the benchmark's work, so that it can be compared between the trees."""
    traces_spec: bool = False
    """With `outlines_work`, it also notes which parts of the spec run inside the timed call."""
    known: Case | None = None
    """What the first process found out about the benchmark."""
    inquiry: ExampleRequest | None = None
    """Asks for a property's failing example, in place of a verdict."""

    @property
    def check(self) -> str:
        """The id of the check that this item is one run of."""
        return self.property_id or self.id


class Open(Message):
    """Make the runners for one dataset of the benchmark, and pin the process to `core` if one is given."""

    dataset: int
    core: int | None
    leaves_setup_out: bool = False


class Probe(Message):
    """Find out how the implementation of this name may be timed."""

    name: str


class RunBatch(Message):
    """Time so many calls of the implementation of this name."""

    name: str
    iterations: int
    shares_a_core: bool = False
    """The other side makes its slow call at the same time."""


class RunAlone(Message):
    """Run the implementation of this name without taking turns, to find out whether it has rare costs."""

    name: str
    iterations: int
    checkpoint: Checkpoint


class Scatter(Message):
    """Move the heap. The answer is the same message."""


class Profile(Message):
    """Run the implementation of this name under a profiler."""

    name: str
    seconds: float


class Release(Message):
    """Let the test go on, since timing is over."""


class TearDown(Message):
    """End all fixtures, those of the session too. The answer is the same message."""


class Fork(Message):
    """Let a fork answer the next requests. The fork answers with the same message."""


class Join(Message):
    """End the fork, with all its fixtures. The answer is the same message, with the audit of the fork's imports."""

    audit: Audit | None = None


class Finish(Message):
    """End the pytest run."""


# The worker's answers.


class Collected(Message, kw_only=True):
    """What pytest collected in a tree. The gate also makes one of these from a session's journal."""

    errors: list[CollectionError]
    audit: Audit
    can_fork: bool = False

    # The rest comes only from a worker that collects the whole selection.
    plan: Plan = msgspec.field(default_factory=Plan)
    environment: Environment = msgspec.field(default_factory=Environment)
    settings: dict[str, str] = {}
    """Our settings in the tree's configuration."""
    pytest_settings: dict[str, str] | None = None
    """The settings of pytest and its plugins there that could turn a failure into a pass."""
    spec_rules: SpecRules = SpecRules()
    spec_sources: dict[str, SpecSource] = {}
    """For each property, the source of its spec."""
    modules: list[str] = []
    """The files that hold tests."""
    preload: list[str] = []
    """The libraries that later interpreters may import before they fork."""
    order: list[RunItem] = []
    """Every benchmark and property once, as pytest would run them."""
    whole_configuration: str = ""
    """pytest's section of the configuration as text, to tell whether it differs between the trees."""
    hook_files: list[str] = []
    """The project's files that implement one of our hooks."""
    notes: list[str] = []
    """Sentences for the verdict, such as why nothing is timed."""
    imported: dict[str, str] = {}
    """The modules that have been imported, each with its file."""
    trace: Trace = msgspec.field(default_factory=Trace)
    """What the collection ran and read."""


class Ready(Message, kw_only=True):
    """A benchmark is validated, and waits to be timed."""

    valid: list[list[str]]
    """For each dataset, the implementations that are valid on it."""
    implementations: list[str]


class Opened(Message):
    """The runners for a dataset are made."""

    once: list[str]
    """The names of the runners that have a single batch to give."""


class Probed(Message):
    """How an implementation may be timed."""

    call_traits: CallTraits


class Timed(Message):
    """The times of one batch, as `Batch` has them."""

    elapsed_ns: int
    preempted_ns: int
    with_setup_ns: int


class RanAlone(Message):
    """By what share of its usual time an implementation took longer when it ran alone."""

    share_in_spikes: float


class Profiled(Message):
    """What the profiler saw."""

    calls: list[Calls]


class Failed(Message):
    """The implementation failed. The item's events will say how."""


class Finished(Message):
    """The item has ended."""

    events: list[AnyEvent]
    trace: Trace | None = None
    """What the item ran and read, if the worker traces."""
    earlier: Trace = msgspec.field(default_factory=Trace)
    """What its process had run and read before it."""


class Bye(Message):
    """The pytest run has ended. This is a worker's last message."""

    audit: Audit
    exit_code: int
    peak_bytes: int = 0


class Crashed(Message):
    """pytest or this plugin failed, which says nothing about the item that was running."""

    error: str


WhileTiming = Open | Probe | RunBatch | RunAlone | Scatter | Profile
ToWorker = RunItem | WhileTiming | Release | TearDown | Fork | Join | Finish
_Echoes = Scatter | TearDown | Fork | Join
"""The requests that are answered with a message of their own type."""
ToController = (
    _Echoes | Collected | Ready | Opened | Probed | Profiled | Timed | RanAlone | Failed | Finished | Bye | Crashed
)
