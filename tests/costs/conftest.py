import pytest

AMPLE = 3600
"""Seconds. No test meets this budget, so none depends on the machine's speed."""
METRICS = ("time", "import", "queries", "requests", "processes", "rows", "stall", "memory", "leak", "growth")

# As a conftest.py, this lets time pass only when the code says so, in the forks that hold calls too.
FAKE_CLOCK = """
import builtins
from pytest_maremark.costs.inside.clock import Clock

now = [0]
exec("def spend(microseconds): now[0] += microseconds")  # in a file of the tests, it would count as a fake
builtins.spend = spend
Clock.start = Clock.stop = lambda self: now[0]
"""


@pytest.fixture
def weigh(project):
    """A function that commits files, edits them, and runs the gate with just these metrics."""
    project.costs = AMPLE

    def run(metrics, files, edits, *options, **more):
        project.commit({"conftest.py": FAKE_CLOCK, **files})
        for edit in edits:
            project.edit(*edit)
        return project.against(only(*metrics), *options, **more)

    return run


def only(*metrics):
    return "--maremark-cost-limits=" + ",".join(
        f"{name}=off,{name}.listed=off" for name in METRICS if name not in metrics
    )


def costs_in(result):
    """By the name of its cause, each finding's metric, and whether it blocks, is listed or is cheaper."""
    kinds = {("costs_more", True): "blocks", ("costs_more", False): "listed", ("costs_less", False): "cheaper"}
    found = [
        (cost["subject"].rpartition("::")[2], cost["metric"], kinds[cost["reason"], cost["blocks"]])
        for cost in result.decision["costs"]
    ]
    return sorted(found)


def cost_of(result, name):
    return next(cost for cost in result.decision["costs"] if cost["subject"].rpartition("::")[2] == name)
