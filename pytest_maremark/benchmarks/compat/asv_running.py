"""Running one case of an asv benchmark, between its `setup` and its `teardown`.

A `time_` or `timeraw_` benchmark is timed like any of ours. A `mem_` or `track_` benchmark is not timed, and gives a
value. A `peakmem_` benchmark is timed and gives a value too, which is the peak of its setup with its first call.

A *case* is the benchmark with one combination of its parameters. An `Attempt` is one run of its test, and collects the
lines for the record. The *fork* measures each value in a process where no other benchmark has run (see `asv_alone.py`).
"""

import contextlib
import dataclasses
import functools
import gc
import math
import numbers
import os
import pickle
import statistics
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark.benchmarks.fixture.describing import LARGEST_NUMBER, describe
from pytest_maremark.benchmarks.fixture.running import lone_call, run_benchmark
from pytest_maremark.benchmarks.implementations import as_implementation
from pytest_maremark.benchmarks.study.study import BenchmarkCall
from pytest_maremark.measuring.timing.metric import PeakMemory, line_for
from pytest_maremark.measuring.timing.setups import Setup
from pytest_maremark.record import events
from pytest_maremark.record.events import Rise
from pytest_maremark.record.text import clip, show
from pytest_maremark.runner.items.attempts import attempt_of

from . import asv_private
from .asv_alone import PRISTINE_FORK
from .asv_caches import Cache
from .asv_private import AsvBenchmark

_ASV_REGRESSION = Rise(1.1)
"""From this factor on, `asv continuous` calls a rise a regression."""
_LEAST_RISE_OF_A_PEAK_BYTES = 100_000
"""A first peak must also rise by this much, so that a tenth of a small peak does not block."""
_KINDS_OF_TIME = ("time", "timeraw")
_LONGEST_UNIT = 40
"""The record keeps this many characters of a tracked value's unit."""


def run_case(item: pytest.Item, benchmark: AsvBenchmark, parameters: tuple[Any, ...], cache: Cache) -> None:
    """Runs the benchmark with these parameters, as the body of the item's test."""
    __tracebackhide__ = True
    attempt = attempt_of(item)
    fork = item.config.stash.get(PRISTINE_FORK, None)
    if benchmark.kind in (*_KINDS_OF_TIME, "peakmem"):
        with _set_up(benchmark, parameters, cache) as case:
            run_benchmark(attempt, _call_for(benchmark, case, attempt.context.root))
        is_first_process = attempt.task.known is None
        if benchmark.kind == "peakmem" and fork and is_first_process:
            peak = fork.measure(attempt, cache)
            attempt.lines.append(line_for(_FirstPeak(), item.nodeid, benchmark.name, 0, peak))
        return

    # A run that is only traced has no fork. It has to take place in this process, and its value is not used.
    value = fork.measure(attempt, cache) if fork else value_of(benchmark, parameters, cache)
    attempt.lines += [
        describe(attempt, implementations=[benchmark.name], timed=False),
        events.Validation(case=item.nodeid, implementation=benchmark.name, status="valid"),
        line_for(_metric_of(benchmark), item.nodeid, benchmark.name, 0, value),
    ]


def has_a_value(benchmark: AsvBenchmark) -> bool:
    """Returns whether the benchmark measures anything besides time."""
    return benchmark.kind not in _KINDS_OF_TIME


def value_of(benchmark: AsvBenchmark, parameters: tuple[Any, ...], cache: Cache) -> float:
    """Measures the benchmark's value in this process."""
    __tracebackhide__ = True

    def set_up_and_call() -> None:
        with _set_up(benchmark, parameters, cache) as case:
            case.func(*asv_private.arguments_of(case))

    if benchmark.kind == "peakmem":
        gc.collect()
        return _FirstPeak().measure(set_up_and_call)
    with _set_up(benchmark, parameters, cache) as case:
        return _metric_of(benchmark).measure(case.do_run)


@contextlib.contextmanager
def _set_up(benchmark: AsvBenchmark, parameters: tuple[Any, ...], cache: Cache) -> Iterator[Any]:
    """Yields asv_runner's object for one case, set up in the cache's folder. It skips the test where asv would."""
    __tracebackhide__ = True
    case = benchmark.case(parameters, pickle.loads(cache.pickled))
    with contextlib.chdir(cache.folder):
        is_to_be_skipped = case.do_setup()
        if is_to_be_skipped:
            with contextlib.suppress(Exception):  # The teardown may look for what the setup did not get to make.
                case.do_teardown()
            pytest.skip("its setup is not implemented for these parameters, or asv is told to skip them")
        try:
            yield case
        except asv_private.SkipNotImplemented as error:
            pytest.skip(str(error))
        finally:
            case.do_teardown()


def _call_for(benchmark: AsvBenchmark, case: Any, tree: Path) -> BenchmarkCall:
    """Returns the call that is to be timed for a case which has been set up."""
    if benchmark.kind == "timeraw":
        raw_timer = asv_private.raw_timer(case, {"PYTHONPATH": _python_path_with_folders_of(tree)})
        clock = _RawClock(raw_timer, case.number or 1)
        implementations = {benchmark.name: as_implementation(clock.run)}
        return BenchmarkCall(implementations=implementations, lone=True, timer=clock.read)

    arguments = asv_private.arguments_of(case)
    if asv_private.has_a_setup(case):
        # The call must get the very objects that its setup got, so they are not passed as arguments, which we copy.
        function = functools.partial(case.func, *arguments)
        setup = Setup(case.redo_setup, function, is_asked_for=getattr(case, "number", 1) == 1)
        call = BenchmarkCall(implementations={benchmark.name: as_implementation(function)}, lone=True, setup=setup)
    else:
        call = lone_call(case.func, arguments, {})
    timer = getattr(case, "timer", timeit.default_timer)
    return dataclasses.replace(call, timer=None if timer is timeit.default_timer else timer)


def _python_path_with_folders_of(tree: Path) -> str:
    """Returns a `PYTHONPATH` with which a fresh interpreter finds the project where this process does.

    asv installs the project. Here it may be found only through pytest's `pythonpath`, or from the working folder.
    """
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    in_the_tree = []
    for entry in sys.path:
        folder = Path(entry).resolve()
        is_of_an_environment = folder.is_relative_to(sys.prefix) and not tree.is_relative_to(sys.prefix)
        if folder.is_relative_to(tree) and not is_of_an_environment:
            in_the_tree.append(entry)
    return os.pathsep.join([*inherited, *in_the_tree])


class _RawClock:
    """The clock of a `timeraw_` benchmark. It advances by what a fresh interpreter measures, without its own start."""

    def __init__(self, time_in_fresh_interpreter: Callable[[int], float], runs_per_interpreter: int) -> None:
        self._time_in_fresh_interpreter = time_in_fresh_interpreter
        self._runs_per_interpreter = runs_per_interpreter
        self._seconds = 0.0

    def read(self) -> float:
        """Returns the clock's seconds. The record stores this method's name as that of the timer."""
        return self._seconds

    def run(self) -> None:
        """Runs the benchmark's code in a fresh interpreter, and advances the clock by the time of one run."""
        total_s = self._time_in_fresh_interpreter(self._runs_per_interpreter)
        self._seconds += total_s / self._runs_per_interpreter


@dataclass
class _ReturnedValue:
    """The metric of a `mem_` or `track_` benchmark, which is what asv_runner returns for it."""

    name: str
    unit: str
    listed_from: Rise = _ASV_REGRESSION
    blocks_from: Rise | None = _ASV_REGRESSION

    def measure(self, call: Callable[[], object]) -> float:
        value = call()
        if isinstance(value, dict) and value.get("samples"):
            value = statistics.median(value["samples"])
        is_nan = isinstance(value, numbers.Real) and math.isnan(value)
        if value is None or is_nan:
            pytest.skip("it has no value")
        if not isinstance(value, numbers.Real) or abs(float(value)) > LARGEST_NUMBER:
            raise TypeError(f"it must return a finite number; got {show(value)}")
        return float(value)


def _metric_of(benchmark: AsvBenchmark) -> _ReturnedValue:
    if benchmark.kind == "mem":
        return _ReturnedValue(name="size", unit="B")
    return _ReturnedValue(name="value", unit=clip(str(benchmark.prototype.unit), _LONGEST_UNIT))


class _FirstPeak(PeakMemory):
    """This counts what asv's `peakmem_` does and a later call does not: the setup, and all that a first call loads."""

    name = "peak with setup"
    listed_from = Rise(_ASV_REGRESSION.ratio, _LEAST_RISE_OF_A_PEAK_BYTES)
    blocks_from: Rise | None = listed_from
