"""The kinds of check that the gate knows."""

from pytest_maremark.benchmarks.check.kind import Benchmarks
from pytest_maremark.costs.kind import Costs
from pytest_maremark.ordinary_tests.kind import OrdinaryTests
from pytest_maremark.properties.check.kind import Properties
from pytest_maremark.runner.comparison.kind import Kind


def every_kind() -> list[Kind]:
    """Returns them in the order in which they are judged. Each may keep what it learns in one run."""
    return [Benchmarks(), Properties(), Costs(), OrdinaryTests()]
