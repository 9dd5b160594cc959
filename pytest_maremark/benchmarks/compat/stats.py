"""What `benchmark.stats` gives, with pytest-benchmark's names."""

import statistics
from collections.abc import Sequence
from typing import Any

_FENCE_IN_IQRS = 1.5
"""pytest-benchmark calls a time an outlier if it lies more than this many interquartile ranges beyond a quartile."""
_FIELDS_OF_THE_FIXTURE = ("group", "name", "fullname", "params", "param", "extra_info", "options")


def statistics_of(seconds: Sequence[float]) -> dict[str, Any]:
    """Returns pytest-benchmark's statistics of these times, of which there must be at least one."""
    if len(seconds) > 1:
        q1, _, q3 = statistics.quantiles(seconds, method="inclusive")
        stddev = statistics.stdev(seconds)
    else:
        q1 = q3 = seconds[0]
        stddev = 0.0
    mean = statistics.fmean(seconds)
    iqr = q3 - q1
    low_fence = q1 - _FENCE_IN_IQRS * iqr
    high_fence = q3 + _FENCE_IN_IQRS * iqr
    inside_the_fences = [time for time in seconds if low_fence <= time <= high_fence] or seconds
    iqr_outliers = len(seconds) - len(inside_the_fences)
    stddev_outliers = len([time for time in seconds if abs(time - mean) > stddev])
    return {
        "min": min(seconds),
        "max": max(seconds),
        "mean": mean,
        "stddev": stddev,
        "rounds": len(seconds),
        "median": statistics.median(seconds),
        "iqr": iqr,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": iqr_outliers,
        "stddev_outliers": stddev_outliers,
        "outliers": f"{stddev_outliers};{iqr_outliers}",
        "ld15iqr": min(inside_the_fences),
        "hd15iqr": max(inside_the_fences),
        "ops": 1 / mean if mean else 0.0,
        "total": sum(seconds),
    }


class Stats:
    """`benchmark.stats.stats`, which has each of the statistics as an attribute. Its times are seconds per call."""

    def __init__(self, seconds: Sequence[float]) -> None:
        self.data = list(seconds)
        self.sorted_data = sorted(seconds)
        values = statistics_of(seconds)
        self.fields = tuple(values)
        vars(self).update(values)

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fields}


class Metadata:
    """`benchmark.stats`, which tests read as `stats.stats.mean`, `stats["mean"]` or `stats.mean`.

    A name that is none of the statistics is looked up on the fixture.
    """

    def __init__(self, fixture: Any, seconds: Sequence[float], iterations: int) -> None:
        self.fixture = fixture
        self.stats = Stats(seconds)
        self.iterations = iterations

    def __getattr__(self, name: str) -> Any:
        owner = self.stats if hasattr(self.stats, name) else self.fixture
        return getattr(owner, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def as_dict(self, include_data: bool = True, flat: bool = False, stats: bool = True) -> dict[str, Any]:
        """Describes the benchmark. Its statistics come under the key "stats", or with `flat` beside the other keys."""
        description = {name: self[name] for name in _FIELDS_OF_THE_FIXTURE}
        if not stats:
            return description
        numbers = self.stats.as_dict()
        numbers["iterations"] = self.iterations
        if include_data:
            numbers["data"] = self.stats.data
        if flat:
            return description | numbers
        return description | {"stats": numbers}
