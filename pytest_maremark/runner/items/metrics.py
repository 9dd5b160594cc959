"""The metrics by which a benchmark is measured: ours, and those that the project's hooks return."""

import pytest

from pytest_maremark.measuring.timing.metric import MEMORY, Metric
from pytest_maremark.record.events import Rise
from pytest_maremark.settings import OUR_METRICS, Settings

from .kinds import options_of


def metrics_for(item: pytest.Item, settings: Settings) -> list[Metric]:
    wants_memory = settings.memory or options_of(item).memory
    return [*[MEMORY] * wants_memory, *own_metrics(item)]


def own_metrics(item: pytest.Item) -> list[Metric]:
    given = [metric for found in item.ihook.pytest_maremark_metrics(config=item.config) for metric in found]
    names = list(OUR_METRICS)
    for metric in given:
        limits = getattr(metric, "listed_from", None), getattr(metric, "blocks_from", None) or Rise()
        if not (isinstance(metric, Metric) and all(isinstance(limit, Rise) for limit in limits)):
            raise TypeError(
                f"pytest_maremark_metrics: {type(metric).__name__} needs a name, a unit, a measure method, a Rise as "
                "listed_from, and a Rise or None as blocks_from"
            )
        if metric.name in names:
            raise ValueError(f"pytest_maremark_metrics: there is already a metric called {metric.name!r}")
        names.append(metric.name)
    return given
