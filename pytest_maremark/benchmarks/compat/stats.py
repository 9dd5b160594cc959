"""What `benchmark.stats` gives, with pytest-benchmark's names."""

import statistics
from collections.abc import Sequence
from typing import Any


def statistics_of(seconds: Sequence[float]) -> dict[str, Any]:
    q1, _, q3 = statistics.quantiles(seconds, method="inclusive") if len(seconds) > 1 else [seconds[0]] * 3
    mean, stddev = statistics.fmean(seconds), statistics.stdev(seconds) if len(seconds) > 1 else 0.0
    usual = [time for time in seconds if q1 - 1.5 * (q3 - q1) <= time <= q3 + 1.5 * (q3 - q1)] or seconds
    beyond_stddev = sum(abs(time - mean) > stddev for time in seconds)
    return {
        "min": min(seconds),
        "max": max(seconds),
        "mean": mean,
        "stddev": stddev,
        "rounds": len(seconds),
        "median": statistics.median(seconds),
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": len(seconds) - len(usual),
        "stddev_outliers": beyond_stddev,
        "outliers": f"{beyond_stddev};{len(seconds) - len(usual)}",
        "ld15iqr": min(usual),
        "hd15iqr": max(usual),
        "ops": 1 / mean if mean else 0.0,
        "total": sum(seconds),
    }


class Stats:
    """Seconds per call."""

    def __init__(self, seconds: Sequence[float]) -> None:
        self.data, self.sorted_data = list(seconds), sorted(seconds)
        self.fields = tuple(found := statistics_of(seconds))
        vars(self).update(found)

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fields}


class Metadata:
    """Read as `stats.stats.mean`, `stats["mean"]` or `stats.mean`. Names that it lacks are the fixture's."""

    def __init__(self, fixture: Any, seconds: Sequence[float], iterations: int) -> None:
        self.fixture, self.stats, self.iterations = fixture, Stats(seconds), iterations

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stats if hasattr(self.stats, name) else self.fixture, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def as_dict(self, include_data: bool = True, flat: bool = False, stats: bool = True) -> dict[str, Any]:
        names = ("group", "name", "fullname", "params", "param", "extra_info", "options")
        numbers = self.stats.as_dict() | {"iterations": self.iterations}
        numbers |= {"data": self.stats.data} if include_data else {}
        return {name: self[name] for name in names} | ({} if not stats else numbers if flat else {"stats": numbers})
