"""One comparison of two trees, once both have been collected."""

from dataclasses import dataclass

from .first_pass import FirstPass
from .patch_tests import PatchTests
from .trees import Side, Trees


@dataclass
class Comparison:
    trees: Trees
    parent: Side
    patch: Side
    tests: PatchTests
    first: FirstPass
