"""pytest-benchmark's and CodSpeed's `benchmark` fixture, on our loop and our record."""

import contextlib
import functools
import inspect
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import pytest

from ...experiment.calling import is_lazy
from ...record.events import Observation
from ...record.text import clip, show
from .. import pytest_private
from ..attempts import attempt_of
from ..benchmarks import lone_call, name_of, run_benchmark
from ..kinds import COMPAT_NAMES, is_compat, takes
from .reruns import Rounds, sample_once


class Stats(dict[str, Any]):
    """Seconds per call, read as `stats.mean`, `stats["mean"]` or `stats.stats.mean`."""

    def __init__(self, seconds: Sequence[float]) -> None:
        q1, _, q3 = statistics.quantiles(seconds, method="inclusive") if len(seconds) > 1 else [seconds[0]] * 3
        mean, stddev = statistics.fmean(seconds), statistics.stdev(seconds) if len(seconds) > 1 else 0.0
        usual = [time for time in seconds if q1 - 1.5 * (q3 - q1) <= time <= q3 + 1.5 * (q3 - q1)] or seconds
        beyond_stddev = sum(abs(time - mean) > stddev for time in seconds)
        super().__init__(
            min=min(seconds),
            max=max(seconds),
            mean=mean,
            stddev=stddev,
            rounds=len(seconds),
            median=statistics.median(seconds),
            iqr=q3 - q1,
            q1=q1,
            q3=q3,
            iqr_outliers=len(seconds) - len(usual),
            stddev_outliers=beyond_stddev,
            outliers=f"{beyond_stddev};{len(seconds) - len(usual)}",
            ld15iqr=min(usual),
            hd15iqr=max(usual),
            ops=1 / mean if mean else 0.0,
            total=sum(seconds),
            data=list(seconds),
        )

    def __getattr__(self, name: str) -> Any:
        if name != "stats" and name not in self:
            raise AttributeError(name)
        return self.get(name, self)


class BenchmarkFixture:
    def __init__(self, item: pytest.Item) -> None:
        self._attempt = attempt_of(item)
        if item.config.getoption("benchmark_skip", False) and not self._attempt.context.recording:
            pytest.skip("--benchmark-skip")
        marker = next(filter(None, map(item.get_closest_marker, COMPAT_NAMES)), None)
        callspec = getattr(item, "callspec", None)
        self.name, self.fullname = item.name, item.nodeid
        self.param = callspec.id if callspec else None
        self.params = callspec.params if callspec else None
        self.group = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[Any, Any] = {}
        self.enabled = self._attempt.task.timing is not None
        self.disabled = not self.enabled
        self._used = False
        item.addfinalizer(self._label)

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if any(map(is_lazy, (*args, *kwargs.values()))):
            return self.pedantic(function, args, kwargs)
        self._claim()
        if not self._attempt.context.recording:
            return function(*args, **kwargs)
        return run_benchmark(self._attempt, lone_call(function, args, kwargs, drain=False))

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        __tracebackhide__ = True
        self._claim()
        for name, value, least in (
            ("rounds", rounds, 1),
            ("iterations", iterations, 1),
            ("warmup_rounds", warmup_rounds, 0),
        ):
            if not isinstance(value, int) or value < least:
                raise ValueError(f"`{name}` must be a whole number of at least {least}; got {value!r}")
        if setup and iterations > 1:
            raise ValueError("Can't use more than 1 `iterations` with a `setup` function.")
        plan = Rounds(target, args, kwargs or {}, setup, teardown, rounds, warmup_rounds, iterations)
        if not self._attempt.context.recording:
            with plan.arguments() as (args, kwargs):
                return target(*args, **kwargs)
        if rounds > 1 and not setup and not teardown and not plan.iterators:
            return run_benchmark(self._attempt, lone_call(target, args, kwargs or {}, drain=False))
        return sample_once(self._attempt, name_of(target), plan)

    @property
    def stats(self) -> Stats | None:
        """None when nothing was timed, as with `--benchmark-disable`."""
        attempt = self._attempt
        lines = [line for line in attempt.lines if isinstance(line, Observation) and line.phase == "confirmatory"]
        times = (
            attempt.served_us or [line.own_us for line in lines] or (attempt.rerun.times_us if attempt.rerun else [])
        )
        return Stats([time / 1e6 for time in times]) if times and self.enabled else None

    def _claim(self) -> None:
        if self._used:
            raise RuntimeError("the benchmark fixture can only be used once in a test")
        self._used = True

    def _label(self) -> None:
        """Tests set these before or after the call, so they are read at the end."""
        group = None if self.group is None else clip(str(self.group), 200)
        self._attempt.labels |= {
            "group": group,
            "extra_info": _as_json(self.extra_info),
            "label": clip(str(self.name), 500),
        }


@contextlib.contextmanager
def timing_whole_test(item: pytest.Item) -> Iterator[None]:
    """For a `benchmark` marker without the fixture."""
    if not is_compat(item) or takes(item, *COMPAT_NAMES) or not attempt_of(item).context.recording:
        yield
        return
    assert isinstance(item, pytest.Function)
    fixture, test, run = BenchmarkFixture(item), item.obj, item.runtest
    # A test that could use up a fixture, or its instance, gets new ones for each sample.
    repeatable = not pytest_private.function_fixtures(item) and item.cls is None

    @functools.wraps(test)
    def timed(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return fixture(test, *args, **kwargs) if repeatable else fixture.pedantic(test, args, kwargs)

    def timed_with_its_loop() -> None:
        fixture.pedantic(run)

    with pytest.MonkeyPatch.context() as patch:
        if inspect.iscoroutinefunction(test) or hasattr(test, "hypothesis"):
            patch.setitem(vars(item), "runtest", timed_with_its_loop)
        else:
            patch.setattr(item, "obj", timed)
        yield


def _as_json(given: dict[Any, Any]) -> dict[str, Any]:
    """What a test attached to its benchmark: kept where it is small JSON, else as text."""
    kept = {}
    for key, value in list(given.items())[:200]:
        try:
            encoded = msgspec.json.encode(value, enc_hook=lambda one: one.tolist())
            small = len(encoded) <= 10_000 and encoded.count(b"[") + encoded.count(b"{") < 50
        except (TypeError, ValueError, AttributeError, RecursionError, OverflowError):
            small = False
        kept[key if isinstance(key, str) else show(key)] = msgspec.json.decode(encoded) if small else show(value)
    return kept
