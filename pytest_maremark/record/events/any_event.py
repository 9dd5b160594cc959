"""The union of all types of line. Records and messages are decoded with it, and the JSON Schema is made from it."""

from .behaviour import Behaviour, UnrunLines, Varied
from .benchmarks import Benchmark, Case, Declared, Validation, ValidationFailure
from .causes import Explanation, Profile
from .changes import BreakingBump, Changes, DroppedImport, Reach, Unaffected, UntestedPins
from .costs import Cost, Weighed, Weighing
from .failures import CollectionError, SessionFailure
from .measurements import Calibration, Counted, FirstCall, Memory, Observation, Yardstick
from .ordinary_tests import EarlierTest, FailsOnParent, Leftover, NotReached, OldTestFails, Silenced, Test
from .outlines import Difference, Work
from .properties import Drawn, Example, LostCoverage, OldSpec, Property, Skip, SpecEdit
from .run import Audit, Note, Planning, Run, Started, Summary
from .tuning import Candidate, Tuning

AnyEvent = (
    Run
    | Planning
    | Started
    | Property
    | Drawn
    | Skip
    | Test
    | NotReached
    | EarlierTest
    | OldTestFails
    | Silenced
    | Leftover
    | FailsOnParent
    | Changes
    | Reach
    | Unaffected
    | LostCoverage
    | OldSpec
    | SpecEdit
    | Example
    | Profile
    | Explanation
    | CollectionError
    | SessionFailure
    | UntestedPins
    | DroppedImport
    | BreakingBump
    | Difference
    | Case
    | Validation
    | ValidationFailure
    | Work
    | Calibration
    | Observation
    | Yardstick
    | FirstCall
    | Counted
    | Memory
    | Cost
    | Weighing
    | Weighed
    | Behaviour
    | Varied
    | UnrunLines
    | Declared
    | Candidate
    | Tuning
    | Benchmark
    | Audit
    | Note
    | Summary
)
