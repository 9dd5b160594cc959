"""The kinds of check that the gate knows. No other file of the gate names one."""

from pytest_maremark.benchmarks.check.kind import Benchmarks
from pytest_maremark.costs.kind import Costs
from pytest_maremark.costs.sharing import SharedTests
from pytest_maremark.differences.kind import Differences
from pytest_maremark.ordinary_tests.kind import OrdinaryTests
from pytest_maremark.properties.check.kind import Properties
from pytest_maremark.runner.comparison.kind import Kind


def every_kind() -> list[Kind]:
    """Returns the kinds in the order in which they are judged.

    The objects are new on every call, since a kind may keep what it learns during one run.
    """
    shared = SharedTests()
    return [Benchmarks(), Properties(), Costs(shared), Differences(shared), OrdinaryTests()]
