"""pytest-benchmark's and CodSpeed's `benchmark` fixture, on our loop and our record.

Where nothing is recorded, the fixture just calls its target once. Otherwise, a call that may be repeated freely is
measured like one of `bench`, and any other by running the whole test again, in `reruns.py`.

An `Attempt` is one run of one test. It collects the lines that go into the record once the test has ended.
"""

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import msgspec
import pytest

from pytest_maremark.benchmarks.fixture.describing import name_of
from pytest_maremark.benchmarks.fixture.running import lone_call, run_benchmark
from pytest_maremark.benchmarks.study.awaiting import as_the_caller_expects
from pytest_maremark.record.events import Observation
from pytest_maremark.record.text import clip, show
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.attempts import attempt_of
from pytest_maremark.runner.items.hookspecs import REPLACED
from pytest_maremark.runner.items.kinds import COMPAT_NAMES, is_compat, takes, timer_of

from .reruns import sample_once
from .rounds import Rounds
from .stats import Metadata

_MODULES_OF_THEIR_CLASS = ("pytest_benchmark.fixture", "pytest_codspeed.plugin")

_LEAST_CALLS_FOR_STATS = 5
"""A test that reads `stats` although we timed nothing gets the times of at least this many calls."""
_TIME_FOR_STATS_US = 50_000
"""Further calls are made for it until all of them have taken this long."""
_MOST_CALLS_FOR_STATS = 1000
"""No more calls than this are made for it, however quick they are."""

_LONGEST_GROUP = 200
"""The record keeps this many characters of a benchmark's group."""
_LONGEST_LABEL = 500
"""The record keeps this many characters of a benchmark's name."""
_MOST_EXTRA_INFO_KEYS = 200
"""The record keeps this many entries of `extra_info`."""
_MOST_JSON_BYTES = 10_000
"""A value of `extra_info` that takes more as JSON is kept as a short text."""
_JSON_CONTAINER_LIMIT = 50
"""So is a value with this many arrays and objects, which limits how deeply a line of the record can nest."""


class BenchmarkFixture:
    """The fixture. Apart from `measure`, its public names are those of pytest-benchmark."""

    has_error = False
    cprofile_stats = None

    def __init__(self, item: pytest.Item) -> None:
        self._attempt = attempt_of(item)
        if item.config.getoption("benchmark_skip", False) and not self._attempt.context.recording:
            pytest.skip("--benchmark-skip")
        marker = _marker_of(item)
        callspec = getattr(item, "callspec", None)
        self.name = item.name
        self.fullname = item.nodeid
        self.param = callspec.id if callspec else None
        self.params = callspec.params if callspec else None
        self.group = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[Any, Any] = {}
        self.enabled = self._attempt.task.timing is not None or _replaced_plugin_would_time(item.config)
        self.disabled = not self.enabled
        self.options = {"timer": timer_of(item) or time.perf_counter, "disable_gc": False, "warmup": True}
        self._untimed_call: Rounds | None = None
        """This call was made without a recording. It is repeated and timed if the test reads `stats`."""
        self._unrecorded_times_us: list[float] = []
        self._used = False
        item.addfinalizer(self._label_the_case)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override, unused-ignore]
        """The class of the plugin that we stand in for, if it is loaded, since some suites check with `isinstance`."""
        for name in _MODULES_OF_THEIR_CLASS:
            if name in sys.modules:
                their_class: type = sys.modules[name].BenchmarkFixture
                return their_class
        return type(self)

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        self._claim()
        plan = Rounds(function, args, kwargs)
        if not self._attempt.context.recording:
            self._untimed_call = plan
            return function(*args, **kwargs)
        return self.measure(sys._getframe(1), plan, repeatable=not plan.iterators)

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
        """Benchmarks `target` as pytest-benchmark's `pedantic` does, and returns its result."""
        __tracebackhide__ = True
        self._claim()
        _check_count("rounds", rounds, least=1)
        _check_count("iterations", iterations, least=1)
        _check_count("warmup_rounds", warmup_rounds, least=0)
        if setup and iterations > 1:
            raise ValueError("Can't use more than 1 `iterations` with a `setup` function.")
        plan = Rounds(target, args, kwargs or {}, setup, teardown, rounds, warmup_rounds, iterations)
        if not self._attempt.context.recording:
            with plan.one_round() as (args, kwargs):
                began = time.perf_counter()
                result = target(*args, **kwargs)
                self._unrecorded_times_us = [(time.perf_counter() - began) * 1e6]
                return result
        # Several rounds with nothing between them show that the target can be called any number of times.
        repeatable = rounds > 1 and not plan.has_setup_or_teardown and not plan.iterators
        return self.measure(sys._getframe(1), plan, repeatable=repeatable)

    def measure(self, caller: FrameType, plan: Rounds, *, repeatable: bool) -> Any:
        """Runs and records the benchmark. `caller` is the frame that called the fixture, which may await the result.

        `repeatable` says that the target may be called any number of times in one run of the test.
        """
        __tracebackhide__ = True
        if repeatable:
            job = functools.partial(run_benchmark, self._attempt, lone_call(plan.target, plan.args, plan.kwargs))
        else:
            job = functools.partial(sample_once, self._attempt, name_of(plan.target), plan)
        return as_the_caller_expects(caller, job)

    @property
    def stats(self) -> Metadata | None:
        """The benchmark's statistics, or None when nothing was timed, as with `--benchmark-disable`."""
        if not self.enabled:
            return None
        observations = [line for line in self._attempt.lines if isinstance(line, Observation)]
        confirmatory = [line for line in observations if line.phase == "confirmatory"]
        times_us = self._recorded_times_us(confirmatory) or self._time_on_demand()
        if not times_us:
            return None
        iterations = confirmatory[0].iterations if confirmatory else 1
        return Metadata(self, [time_us / 1e6 for time_us in times_us], iterations)

    def _recorded_times_us(self, observations: list[Observation]) -> list[float]:
        """Returns the times that were taken for the record: for the controller, in this process, or by a rerun."""
        if self._attempt.served_us:
            return self._attempt.served_us
        if observations:
            return [line.own_us for line in observations]
        return self._attempt.rerun.times_us if self._attempt.rerun else []

    def _time_on_demand(self) -> list[float]:
        """Times a few calls when `stats` is first read. Few tests read it, and the others are spared these calls."""
        plan = self._untimed_call
        self._untimed_call = None
        times_us = self._unrecorded_times_us
        while plan and not _are_enough_for_stats(times_us):
            began = time.perf_counter()
            plan.target(*plan.args, **plan.kwargs)
            times_us.append((time.perf_counter() - began) * 1e6)
        return times_us

    def _claim(self) -> None:
        """Refuses a second use in the same test."""
        if self._used:
            raise RuntimeError("the benchmark fixture can only be used once in a test")
        self._used = True

    def _label_the_case(self) -> None:
        """Hands the group, the name and `extra_info` over for the `case` line, which describes the benchmark.

        This runs at the test's teardown, since a test may set them before or after it calls the fixture.
        """
        group = None if self.group is None else clip(str(self.group), _LONGEST_GROUP)
        self._attempt.labels |= {
            "group": group,
            "extra_info": _storable_extra_info(self.extra_info),
            "label": clip(str(self.name), _LONGEST_LABEL),
        }


@contextlib.contextmanager
def timing_whole_test(item: pytest.Item) -> Iterator[None]:
    """Makes the test itself the benchmark's target, if it has the `benchmark` marker and does not take the fixture."""
    if not is_compat(item) or takes(item, *COMPAT_NAMES) or not attempt_of(item).context.recording:
        yield
        return
    assert isinstance(item, pytest.Function)
    fixture = BenchmarkFixture(item)
    test = item.obj
    runtest = item.runtest
    # A test that could use up a fixture, or its instance, gets new ones for each sample.
    repeatable = not pytest_private.function_fixtures(item) and item.cls is None

    # The profiler recognises a timed region by this name.
    @functools.wraps(test)
    def timed(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return fixture.measure(sys._getframe(), Rounds(test, args, kwargs, is_whole_test=True), repeatable=repeatable)

    def timed_with_its_loop() -> None:
        fixture.measure(sys._getframe(), Rounds(runtest, (), {}, is_whole_test=True), repeatable=False)

    # Another plugin drives an async test or a property, so it is pytest's whole call of such a test that is timed.
    is_driven_by_a_plugin = inspect.iscoroutinefunction(test) or hasattr(test, "hypothesis")
    with pytest.MonkeyPatch.context() as monkeypatch:
        if is_driven_by_a_plugin:
            monkeypatch.setitem(vars(item), "runtest", timed_with_its_loop)
        else:
            monkeypatch.setattr(item, "obj", timed)
        yield


def _marker_of(item: pytest.Item) -> pytest.Mark | None:
    for name in COMPAT_NAMES:
        marker = item.get_closest_marker(name)
        if marker:
            return marker
    return None


def _replaced_plugin_would_time(config: pytest.Config) -> bool:
    """Returns whether this is a session of the gate, where we stand in for a plugin that would time the test."""
    replaces_a_plugin = config.stash.get(REPLACED, False) and config.getoption("maremark_session")
    return bool(replaces_a_plugin) and not config.getoption("benchmark_disable", False)


def _check_count(name: str, value: object, *, least: int) -> None:
    __tracebackhide__ = True
    if not isinstance(value, int) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}; got {value!r}")


def _are_enough_for_stats(times_us: list[float]) -> bool:
    if len(times_us) < _LEAST_CALLS_FOR_STATS:
        return False
    return sum(times_us) >= _TIME_FOR_STATS_US or len(times_us) >= _MOST_CALLS_FOR_STATS


def _storable_extra_info(extra_info: dict[Any, Any]) -> dict[str, Any]:
    """Returns what a test attached to its benchmark, in a form that the record can hold."""
    storable = {}
    for key, value in list(extra_info.items())[:_MOST_EXTRA_INFO_KEYS]:
        name = key if isinstance(key, str) else show(key)
        storable[name] = _as_small_json_or_text(value)
    return storable


def _as_small_json_or_text(value: Any) -> Any:
    try:
        encoded = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    except (TypeError, ValueError, AttributeError, RecursionError, OverflowError):
        pass
    else:
        containers = encoded.count(b"[") + encoded.count(b"{")
        if len(encoded) <= _MOST_JSON_BYTES and containers < _JSON_CONTAINER_LIMIT:
            return msgspec.json.decode(encoded)
    return show(value)
