"""One comparison of two trees, once both have been collected."""

from dataclasses import dataclass

from .patch_tests import PatchTests
from .tracing_pass import TracingPass
from .trees import Side, Trees


@dataclass
class Comparison:
    trees: Trees
    parent: Side
    patch: Side
    tests: PatchTests
    first: TracingPass
