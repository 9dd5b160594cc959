"""The lines of a record. Each type of line is a frozen msgspec Struct, whose tag is the line's `type` in the file.

    base.py              the base classes, and the bounded numbers that all lines use
    run.py               the header of a run with its plan, and the lines that close a run
    changes.py           what the patch changes, which checks reach that, and changed dependencies
    failures.py          the account of a failure, and the failures that belong to no one check
    ordinary_tests.py    the outcomes of tests in pytest sessions, and what their repeats showed
    properties.py        the outcomes of each seed, and the review of a changed property
    outlines.py          the summaries of values by which two processes compare inputs and results
    benchmarks.py        what a benchmark declares, whether its results are right, and how it ended
    measurements.py      a benchmark's times, counts and peaks
    causes.py            profiles, and the changes that are blamed for a difference
    costs.py             the costs of benchmarks and tests, with their limits
    behaviour.py         the calls that the two trees answer differently, and the lines that no test runs
    tuning.py            the candidates of a tuning, and its result
    any_event.py         the union of all types of line

The names of fields and the tags are the stored format. A field with a default may be absent from a file, so a new field
needs one. The docstring of each class goes into docs/record.schema.json, which `record/schema.py` writes.

A new type of line must be added to `AnyEvent` and exported here. `record/storing.py` treats a new text field as a
message, and hides the values in it, unless the field's name is listed there.
"""

from .any_event import AnyEvent
from .base import Amount, CaseEvent, CheckKind, Count, Event, Microseconds, Number, Positive, Rate, Ratio
from .behaviour import Behaviour, DifferenceKind, UnrunLines, Varied
from .benchmarks import (
    TIMED_STATUSES,
    Benchmark,
    BenchmarkStatus,
    Case,
    Declared,
    OutcomeKind,
    StopReason,
    Validation,
    ValidationFailure,
    ValidationStatus,
)
from .causes import BENCHMARK_ITSELF, Calls, Cause, Explanation, Profile
from .changes import BreakingBump, Change, ChangeKind, Changes, DroppedImport, Reach, Unaffected, UntestedPins
from .costs import OUT_OF_TIME, ChangedStatement, Cost, Rise, Samples, Weighed, Weighing
from .failures import WHOLE_TREE, CollectionError, Failure, SessionFailure, command_of, ended_its_process
from .measurements import KEPT, Calibration, Counted, FirstCall, Memory, Observation, Yardstick, calls_in
from .ordinary_tests import EarlierTest, FailsOnParent, Leftover, NotReached, OldTestFails, Silenced, Test
from .outlines import AMOUNT_PREFIX, LAZY, Difference, Outline, Part, Work
from .properties import Drawn, Example, LostCoverage, OldSpec, Property, Skip, SpecEdit
from .run import (
    Audit,
    Note,
    Plan,
    Planned,
    PlannedBenchmark,
    PlannedProperty,
    Planning,
    Rerun,
    Run,
    Shard,
    Side,
    Started,
    Summary,
    Tree,
    old_version_id,
)
from .tuning import Candidate, CandidateStatus, Confirmation, Tuning

__all__ = [
    "AMOUNT_PREFIX",
    "BENCHMARK_ITSELF",
    "KEPT",
    "LAZY",
    "OUT_OF_TIME",
    "TIMED_STATUSES",
    "WHOLE_TREE",
    "Amount",
    "AnyEvent",
    "Audit",
    "Behaviour",
    "Benchmark",
    "BenchmarkStatus",
    "BreakingBump",
    "Calibration",
    "Calls",
    "Candidate",
    "CandidateStatus",
    "Case",
    "CaseEvent",
    "Cause",
    "Change",
    "ChangeKind",
    "ChangedStatement",
    "Changes",
    "CheckKind",
    "CollectionError",
    "Confirmation",
    "Cost",
    "Count",
    "Counted",
    "Declared",
    "Difference",
    "DifferenceKind",
    "Drawn",
    "DroppedImport",
    "EarlierTest",
    "Event",
    "Example",
    "Explanation",
    "FailsOnParent",
    "Failure",
    "FirstCall",
    "Leftover",
    "LostCoverage",
    "Memory",
    "Microseconds",
    "NotReached",
    "Note",
    "Number",
    "Observation",
    "OldSpec",
    "OldTestFails",
    "OutcomeKind",
    "Outline",
    "Part",
    "Plan",
    "Planned",
    "PlannedBenchmark",
    "PlannedProperty",
    "Planning",
    "Positive",
    "Profile",
    "Property",
    "Rate",
    "Ratio",
    "Reach",
    "Rerun",
    "Rise",
    "Run",
    "Samples",
    "SessionFailure",
    "Shard",
    "Side",
    "Silenced",
    "Skip",
    "SpecEdit",
    "Started",
    "StopReason",
    "Summary",
    "Test",
    "Tree",
    "Tuning",
    "Unaffected",
    "UnrunLines",
    "UntestedPins",
    "Validation",
    "ValidationFailure",
    "ValidationStatus",
    "Varied",
    "Weighed",
    "Weighing",
    "Work",
    "Yardstick",
    "calls_in",
    "command_of",
    "ended_its_process",
    "old_version_id",
]
