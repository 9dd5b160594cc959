"""The metrics by which the gate searches the costs of tests."""

from . import processes, queries, requests
from .growth import Growth
from .imports import Imports
from .leak import Leak
from .memory import MEMORY
from .per_call import PerCall
from .search import SearchedMetric
from .sends import Sends
from .time import Time

THE_PROJECTS_OWN = PerCall(None)
"""It stands for all that `pytest_maremark_metrics` returns."""
METRICS: list[SearchedMetric] = [
    Imports(),
    Sends(queries.NAME),
    Sends(requests.NAME),
    Sends(processes.NAME),
    Time(),
    PerCall(MEMORY),
    THE_PROJECTS_OWN,
    Leak(),
    Growth(),
]
"""In the order in which they get what is left of the budget."""


def metric_called(name: str) -> SearchedMetric:
    return next((metric for metric in METRICS if metric.name == name), THE_PROJECTS_OWN)
