"""One comparison of two trees, once both have been collected."""

from dataclasses import dataclass

from .patch_tests import PatchTests
from .side import Side
from .tracing_pass import TracingPass
from .trees import Trees


@dataclass
class Comparison:
    """All that a kind of check is given to work with."""

    trees: Trees
    parent: Side
    patch: Side
    tests: PatchTests
    """What the patch's ordinary tests did."""
    tracing_pass: TracingPass
    """The tracing pass, which knows the changes that each check reaches."""
