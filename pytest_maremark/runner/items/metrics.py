"""The metrics by which a benchmark is measured: ours, and those that the project's hooks return.

A *metric* is a cost of one call other than its time, such as memory. Its two limits, each a `Rise`, say how much it
must grow to be listed, and to block the patch.
"""

import pytest

from pytest_maremark.measuring.timing.metric import MEMORY, Metric
from pytest_maremark.record.events import Rise
from pytest_maremark.settings import OUR_METRICS, Settings

from .kinds import options_of


def metrics_for(item: pytest.Item, settings: Settings) -> list[Metric]:
    """Returns the metrics to measure beside a benchmark's time."""
    metrics: list[Metric] = []
    if settings.memory or options_of(item).memory:
        metrics.append(MEMORY)
    return metrics + metrics_from_hooks(item)


def metrics_from_hooks(item: pytest.Item) -> list[Metric]:
    """Returns the metrics that the project's hooks give for an item. Raises if one is malformed or reuses a name."""
    metrics: list[Metric] = []
    for metrics_of_one_plugin in item.ihook.pytest_maremark_metrics(config=item.config):
        metrics.extend(metrics_of_one_plugin)
    taken_names = list(OUR_METRICS)
    for metric in metrics:
        if not _is_well_formed(metric):
            raise TypeError(
                f"pytest_maremark_metrics: {type(metric).__name__} needs a name, a unit, a measure method, a Rise as "
                "listed_from, and a Rise or None as blocks_from"
            )
        if metric.name in taken_names:
            raise ValueError(f"pytest_maremark_metrics: there is already a metric called {metric.name!r}")
        taken_names.append(metric.name)
    return metrics


def _is_well_formed(metric: object) -> bool:
    listed_from = getattr(metric, "listed_from", None)
    blocks_from = getattr(metric, "blocks_from", None)
    has_valid_limits = isinstance(listed_from, Rise) and (not blocks_from or isinstance(blocks_from, Rise))
    return isinstance(metric, Metric) and has_valid_limits
