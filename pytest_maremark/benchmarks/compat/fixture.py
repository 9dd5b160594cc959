"""pytest-benchmark's and CodSpeed's `benchmark` fixture, on our loop and our record."""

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

from pytest_maremark.benchmarks.fixture.running import lone_call, name_of, run_benchmark
from pytest_maremark.benchmarks.study.awaiting import as_the_caller_expects
from pytest_maremark.record.events import Observation
from pytest_maremark.record.text import clip, show
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.attempts import attempt_of
from pytest_maremark.runner.items.hookspecs import REPLACED
from pytest_maremark.runner.items.kinds import COMPAT_NAMES, is_compat, takes, timer_of

from .reruns import Rounds, sample_once
from .stats import Metadata


class BenchmarkFixture:
    has_error = False
    cprofile_stats = None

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
        # In the user's own run under the gate, we stand in for a plugin that would have timed it.
        replaces_theirs = item.config.stash.get(REPLACED, False) and item.config.getoption("maremark_session")
        would_time = bool(replaces_theirs) and not item.config.getoption("benchmark_disable", False)
        self.enabled = self._attempt.task.timing is not None or would_time
        self._again: Rounds | None = None
        self._times_us: list[float] = []
        self.disabled = not self.enabled
        self.options = {"timer": timer_of(item) or time.perf_counter, "disable_gc": False, "warmup": True}
        self._used = False
        item.addfinalizer(self._label)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override, unused-ignore]
        """For suites that check it against the class of the plugin that we stand in for."""
        modules = ("pytest_benchmark.fixture", "pytest_codspeed.plugin")
        return next((sys.modules[name].BenchmarkFixture for name in modules if name in sys.modules), type(self))

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        self._claim()
        if not self._attempt.context.recording:
            self._again = Rounds(function, args, kwargs)
            return function(*args, **kwargs)
        plan = Rounds(function, args, kwargs)
        return self.measure(sys._getframe(1), plan, repeatable=not plan.iterators)

    def measure(self, caller: FrameType, plan: Rounds, *, repeatable: bool) -> Any:
        __tracebackhide__ = True
        if repeatable:
            job = functools.partial(run_benchmark, self._attempt, lone_call(plan.target, plan.args, plan.kwargs))
        else:
            job = functools.partial(sample_once, self._attempt, name_of(plan.target), plan)
        return as_the_caller_expects(caller, job)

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
                began = time.perf_counter()
                result = target(*args, **kwargs)
                self._times_us = [(time.perf_counter() - began) * 1e6]
                return result
        return self.measure(sys._getframe(1), plan, repeatable=rounds > 1 and not (setup or teardown or plan.iterators))

    @property
    def stats(self) -> Metadata | None:
        """None when nothing was timed, as with `--benchmark-disable`."""
        attempt = self._attempt
        lines = [line for line in attempt.lines if isinstance(line, Observation) and line.phase == "confirmatory"]
        times = (
            attempt.served_us or [line.own_us for line in lines] or (attempt.rerun.times_us if attempt.rerun else [])
        )
        times = times or (self._timed_when_asked() if self.enabled else [])
        iterations = lines[0].iterations if lines else 1
        return Metadata(self, [one / 1e6 for one in times], iterations) if times and self.enabled else None

    def _timed_when_asked(self) -> list[float]:
        """Few tests read their times, so the others are spared these calls."""
        plan, self._again = self._again, None
        while plan and (len(self._times_us) < 5 or (sum(self._times_us) < 50_000 and len(self._times_us) < 1000)):
            began = time.perf_counter()
            plan.target(*plan.args, **plan.kwargs)
            self._times_us.append((time.perf_counter() - began) * 1e6)
        return self._times_us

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
        return fixture.measure(sys._getframe(), Rounds(test, args, kwargs, is_whole_test=True), repeatable=repeatable)

    def timed_with_its_loop() -> None:
        fixture.measure(sys._getframe(), Rounds(run, (), {}, is_whole_test=True), repeatable=False)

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
