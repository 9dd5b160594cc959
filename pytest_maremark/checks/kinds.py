"""The kinds of check that the gate knows."""

from ..comparison.kind import Kind
from ..costs.kind import Costs
from .benchmarks.kind import Benchmarks
from .ordinary.kind import OrdinaryTests
from .properties.kind import Properties


def every_kind() -> list[Kind]:
    """Returns them in the order in which they are judged. Each may keep what it learns in one run."""
    return [Benchmarks(), Properties(), Costs(), OrdinaryTests()]
