"""Running one case of an asv benchmark, between its `setup` and its `teardown`."""

import contextlib
import dataclasses
import functools
import gc
import math
import numbers
import pickle
import statistics
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_maremark.benchmarks.fixture.running import describe, lone_call, run_benchmark
from pytest_maremark.benchmarks.implementations import as_implementation
from pytest_maremark.benchmarks.study.study import BenchmarkCall
from pytest_maremark.measuring.timing.metric import PeakMemory, line_for
from pytest_maremark.measuring.timing.setups import Setup
from pytest_maremark.record import events
from pytest_maremark.record.events import Rise
from pytest_maremark.record.text import clip, show
from pytest_maremark.runner.items.attempts import attempt_of

from . import asv_private
from .asv_alone import UNTOUCHED
from .asv_caches import Cache
from .asv_private import Found

_ASVS_FACTOR = Rise(1.1)
"""From which `asv continuous` calls a rise a regression."""


def run(item: pytest.Item, found: Found, values: tuple[Any, ...], cache: Cache) -> None:
    __tracebackhide__ = True
    attempt, name, untouched = attempt_of(item), item.nodeid, item.config.stash.get(UNTOUCHED, None)
    if found.kind in ("time", "timeraw", "peakmem"):
        with _set_up(found, values, cache) as case:
            run_benchmark(attempt, _call_for(found, case))
        if found.kind == "peakmem" and untouched and attempt.task.known is None:
            attempt.lines.append(line_for(_FirstPeak(), name, found.name, 0, untouched.measure(attempt, cache)))
        return
    # A run that is only traced has to take place in this process, and its value is not used.
    value = untouched.measure(attempt, cache) if untouched else value_of(found, values, cache)
    attempt.lines += [
        describe(attempt, implementations=[found.name], timed=False),
        events.Validation(case=name, implementation=found.name, status="valid"),
        line_for(_metric_of(found), name, found.name, 0, value),
    ]


def has_a_value(found: Found) -> bool:
    return found.kind not in ("time", "timeraw")


def value_of(found: Found, values: tuple[Any, ...], cache: Cache) -> float:
    __tracebackhide__ = True

    def call_once() -> None:
        with _set_up(found, values, cache) as case:
            case.func(*asv_private.arguments_of(case))

    if found.kind == "peakmem":
        gc.collect()
        return _FirstPeak().measure(call_once)
    with _set_up(found, values, cache) as case:
        return _metric_of(found).measure(case.do_run)


@contextlib.contextmanager
def _set_up(found: Found, values: tuple[Any, ...], cache: Cache) -> Iterator[Any]:
    __tracebackhide__ = True
    case = found.case(values, pickle.loads(cache.pickled))
    with contextlib.chdir(cache.folder):
        if case.do_setup():
            with contextlib.suppress(Exception):  # it may look for what the setup did not get to make
                case.do_teardown()
            pytest.skip("its setup is not implemented for these parameters, or asv is told to skip them")
        try:
            yield case
        except asv_private.SkipNotImplemented as error:
            pytest.skip(str(error))
        finally:
            case.do_teardown()


def _call_for(found: Found, case: Any) -> BenchmarkCall:
    if found.kind == "timeraw":
        clock = _RawClock(asv_private.raw_timer(case), case.number or 1)
        return BenchmarkCall(implementations={found.name: as_implementation(clock.run)}, lone=True, timer=clock.read)
    arguments, timer = asv_private.arguments_of(case), getattr(case, "timer", timeit.default_timer)
    asked = lone_call(case.func, arguments, {})
    if asv_private.has_a_setup(case):
        # The call must get the very objects that its setup got, so they are not passed as arguments, which we copy.
        call = functools.partial(case.func, *arguments)
        setup = Setup(case.redo_setup, call, is_asked_for=getattr(case, "number", 1) == 1)
        asked = BenchmarkCall(implementations={found.name: as_implementation(call)}, lone=True, setup=setup)
    return dataclasses.replace(asked, timer=None if timer is timeit.default_timer else timer)


class _RawClock:
    """Advances by what a fresh interpreter measures for the code, without its own start."""

    def __init__(self, seconds_for: Callable[[int], float], number: int) -> None:
        self._seconds_for, self._number, self._seconds = seconds_for, number, 0.0

    def read(self) -> float:
        return self._seconds

    def run(self) -> None:
        self._seconds += self._seconds_for(self._number) / self._number


@dataclass
class _Returned:
    """The metric of a `mem_` or `track_` benchmark, which is what asv_runner returns for it."""

    name: str
    unit: str
    listed_from: Rise = _ASVS_FACTOR
    blocks_from: Rise | None = _ASVS_FACTOR

    def measure(self, call: Callable[[], object]) -> float:
        value = call()
        if isinstance(value, dict) and value.get("samples"):
            value = statistics.median(value["samples"])
        if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
            pytest.skip("it has no value")
        if not isinstance(value, numbers.Real) or not abs(float(value)) <= 1e30:
            raise TypeError(f"it must return a finite number; got {show(value)}")
        return float(value)


def _metric_of(found: Found) -> _Returned:
    return _Returned("size", "B") if found.kind == "mem" else _Returned("value", clip(str(found.sample.unit), 40))


class _FirstPeak(PeakMemory):
    """What asv's `peakmem_` counts and a later call does not: the setup, and all that the first call loads."""

    name = "peak with setup"
    listed_from = Rise(_ASVS_FACTOR.ratio, 100_000)
    blocks_from: Rise | None = listed_from
