"""What the controller and a worker process say to each other, over a socket of their own.

A worker begins with `Collected`. Then the controller asks, and it answers:

    RunItem  -> Finished; or, for a benchmark that is to be timed, Ready, and then
        Open -> Opened, Probe -> Probed, RunBatch -> Timed, Scatter -> Scatter, Profile -> Profiled,
        RunAlone -> RanAlone, in any order after an Open
        Release -> Finished
    TearDown -> TearDown
    Fork     -> Fork; a fork of the worker then answers in its place, until Join -> Join
    Finish   -> Bye

`Failed` answers any request between `Ready` and `Release`, and `Crashed` any at all. A new request joins
`WhileTiming` or `ToWorker`, and is answered in `batches.py` or `plugin/worker.py`.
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


class Assignment(Struct, kw_only=True):
    """One worker's pytest run."""

    folder: str
    arguments: list[str]
    pins: ImportPins
    settings: Settings
    clearance: Clearance
    environment: dict[str, str] = {}
    """Variables that lead into the user's checkout, as they lead into this tree."""
    only: list[str] | None = None
    """The items that it will be asked to run. It collects just their files, unless it `collects_all`."""
    collects_all: bool = False
    wanted: list[str] = []
    """These count as selected, even if a plugin would leave them to another job."""
    lane: tuple[int, int] = (0, 1)
    """Which of how many workers this is, for fixtures that name their databases after pytest-xdist's workers."""
    outputs_since: float = 0
    """When the user's run began. A file that it wrote must not be written again."""
    tolerant: bool = False
    """The selection may name files and tests that this tree lacks."""
    folder_on_path: bool = False
    changes: Changes | None = None
    """With these, even if there are none, it traces its collection and its items."""
    heap_seed: int = 0
    pool_file: str = ""
    """Hypothesis's literals, which are read when the first property runs."""
    bytecode: str = ""
    """Where to keep it, if the user's own Python writes none."""
    workspace: str = ""
    """For its log, exit status and temporary files."""
    permit: Permit | None = None
    """The launcher gets it for the clearance."""


class Job(Struct, kw_only=True):
    port: int
    token: str
    assignments: list[Assignment]


class Message(Struct, tag=True, kw_only=True):
    pass


class RunItem(Message, kw_only=True):
    id: str
    kind: CheckKind = "benchmark"
    property_id: str = ""
    seed: int = 0
    state: str = ""
    """Items with different states never share a process, so that none finds what another has left."""
    after: list[str] = []
    """Ordinary tests to run first, for the state that they leave."""
    notes_calls: bool = False
    """In a worker that traces, all its calls are noted, and not only those of changed functions."""
    callers: list[str] = []
    """For a benchmark in such a worker, the names by which a later call may come to a change."""
    next_id: str | None = None
    timed: bool = False
    first: bool = True
    """The first of several processes also measures the other costs."""
    checks_limits: bool = False
    """Compare the implementations in this process first, if the benchmark has a `max_ratio`."""
    error_rate: float = SUITE_ERROR_RATE
    outlines_work: bool = False
    traces_spec: bool = False
    known: Case | None = None
    """What the first process found."""
    inquiry: ExampleRequest | None = None

    @property
    def check(self) -> str:
        return self.property_id or self.id


class Open(Message):
    dataset: int
    core: int | None
    leaves_setup_out: bool = False


class Probe(Message):
    """How may this implementation be timed?"""

    name: str


class RunBatch(Message):
    name: str
    iterations: int
    shares_a_core: bool = False
    """The other side makes its slow call at the same time."""


class RunAlone(Message):
    """Does it have rare costs?"""

    name: str
    iterations: int
    look: Checkpoint


class Scatter(Message):
    """Move the heap. The answer is the same message."""


class Profile(Message):
    name: str
    seconds: float


class Release(Message):
    """Timing is over; let the test go on."""


class TearDown(Message):
    """End all fixtures, those of the session too. The answer is the same message."""


class Fork(Message):
    pass


class Join(Message):
    """End the fork, with all its fixtures."""

    audit: Audit | None = None


class Finish(Message):
    pass


class Collected(Message, kw_only=True):
    errors: list[CollectionError]
    audit: Audit
    can_fork: bool = False
    # The rest comes only from a worker that collects the whole selection.
    plan: Plan = msgspec.field(default_factory=Plan)
    environment: Environment = msgspec.field(default_factory=Environment)
    settings: dict[str, str] = {}
    pytest_settings: dict[str, str] | None = None
    spec_rules: SpecRules = SpecRules()
    spec_sources: dict[str, SpecSource] = {}
    """By property."""
    modules: list[str] = []
    """The files that hold tests."""
    preload: list[str] = []
    order: list[RunItem] = []
    """Every benchmark and property once, as pytest would run them."""
    whole_configuration: str = ""
    hook_files: list[str] = []
    notes: list[str] = []
    imported: dict[str, str] = {}
    """Modules, with their files."""
    trace: Trace = msgspec.field(default_factory=Trace)


class Ready(Message, kw_only=True):
    """A benchmark is validated, and waits to be timed."""

    valid: list[list[str]]
    """For each dataset."""
    implementations: list[str]


class Opened(Message):
    once: list[str]
    """The runners that have a single batch to give."""


class Probed(Message):
    nature: CallTraits


class Timed(Message):
    elapsed_ns: int
    preempted_ns: int


class RanAlone(Message):
    share_in_spikes: float


class Profiled(Message):
    calls: list[Calls]


class Failed(Message):
    """The implementation failed; the item's events will say how."""


class Finished(Message):
    events: list[AnyEvent]
    trace: Trace | None = None
    earlier: Trace = msgspec.field(default_factory=Trace)
    """What its process had met before it."""


class Bye(Message):
    audit: Audit
    exit_code: int
    peak_bytes: int = 0


class Crashed(Message):
    """pytest or this plugin failed, which says nothing about the item that was running."""

    error: str


WhileTiming = Open | Probe | RunBatch | RunAlone | Scatter | Profile
ToWorker = RunItem | WhileTiming | Release | TearDown | Fork | Join | Finish
_Echoes = Scatter | TearDown | Fork | Join
ToController = (
    _Echoes | Collected | Ready | Opened | Probed | Profiled | Timed | RanAlone | Failed | Finished | Bye | Crashed
)
