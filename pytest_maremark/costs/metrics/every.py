"""The metrics by which the gate searches the costs of tests."""

from pytest_maremark.costs.inside.sends import processes, queries, requests
from pytest_maremark.costs.leads import SearchedMetric

from .growth import Growth
from .imports import Imports
from .leak import Leak
from .per_call import Memory, ProjectMetrics
from .rows import Rows
from .sends import Sends
from .stall import Stall
from .time import Time

METRICS: list[SearchedMetric] = [
    Sends(queries.NAME),
    Sends(requests.NAME),
    Sends(processes.NAME),
    Rows(),
    Stall(),
    Time(),
    Memory(),
    Imports(),
    Growth(),
    Leak(),
]
"""The cheapest come first, in case a cap cuts the search short. `Growth` finds out for `Leak` which forks hang."""
PROJECT_METRICS = ProjectMetrics()
"""It stands for all that the project's `pytest_maremark_metrics` returns."""


def metric_called(name: str) -> SearchedMetric:
    """Returns the metric that judges the lines of this name. Any name but ours is one of the project's."""
    for metric in METRICS:
        if metric.name == name:
            return metric
    return PROJECT_METRICS
