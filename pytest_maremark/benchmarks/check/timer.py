"""Timing benchmarks on one pair of trees, with the clearance, the cores and the time that they may have.

The *spec* is the project's tests, with their helpers, fixtures and data. A benchmark is *in step* with a tree if
the spec that it uses there belongs to that tree's code, which may not be so in an *overlay*: one side's code under the
other's spec. Out of step, its mocks may miss their targets, so it runs *confined*: it can write to, connect to and
signal only what is its own. A `Clearance` says in which of the two ways a run goes.
"""

import contextlib
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.benchmarks.pairs.placement import TimedBenchmark
from pytest_maremark.benchmarks.pairs.replication import Replication
from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.effects.permits import CONFINED, Clearance
from pytest_maremark.errors import CannotRun
from pytest_maremark.measuring.statistics.forecasts import share_done
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.runner.workers.messages import RunItem
from pytest_maremark.source.trees import native
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.system import cores

_MOST_PAIRS_AT_ONCE = 4
"""At most this many idle cores each take pairs."""
_BYTES_FOR_MORE_PAIRS = 2**30
"""All pairs beyond the first may take this much memory together, judged by the largest worker so far."""
_SHARE_KEPT_FOR_COSTS = 0.2
"""This share of the time before a deadline is kept back for the search of costs."""
_MOST_SECONDS_KEPT_FOR_COSTS = 20
"""No more than this is kept back, however distant the deadline."""


class TimedInTrees(NamedTuple):
    """A benchmark, and the trees that stood for the parent and for the patch when it was timed."""

    old: Checkout
    new: Checkout
    benchmark: TimedBenchmark


class Timer:
    """Times the benchmarks of one comparison, one pair of trees after another."""

    def __init__(self, trees: Trees, parent: Side, patch: Side, all_benchmarks: list[TimedBenchmark]) -> None:
        self.trees = trees
        self.parent = parent
        self.patch = patch
        self.all_benchmarks = all_benchmarks
        self.timed: dict[str, TimedInTrees] = {}
        """This holds, by id, each benchmark whose timing has begun or been given up."""

    def time(self, old: Checkout, new: Checkout, benchmarks: list[TimedBenchmark]) -> None:
        """Times these benchmarks. One that is not in step with both trees is confined in both, so both pay for that."""
        in_step = []
        out_of_step = []
        for benchmark in benchmarks:
            if old.is_in_step([benchmark.item]) and new.is_in_step([benchmark.item]):
                in_step.append(benchmark)
            else:
                out_of_step.append(benchmark)
        confinable = self._drop_unconfinable(old, new, out_of_step)
        if in_step:
            clearance = self.trees.clearance([old, new], [benchmark.item for benchmark in in_step])
            self._time_with_clearance(old, new, in_step, clearance)
        if confinable:
            self._time_with_clearance(old, new, confinable, CONFINED._replace(was_tried=True))

    def _drop_unconfinable(
        self, old: Checkout, new: Checkout, benchmarks: list[TimedBenchmark]
    ) -> list[TimedBenchmark]:
        """Gives up the benchmarks that need something which confinement refuses, and returns the others."""
        for tree in (old, new):
            refusals = self._refusals_in(tree, benchmarks)
            self._give_up(old, new, refusals)
            benchmarks = [benchmark for benchmark in benchmarks if benchmark not in refusals]
        return benchmarks

    def _refusals_in(self, tree: Checkout, benchmarks: list[TimedBenchmark]) -> dict[TimedBenchmark, str]:
        """Runs each benchmark once, confined and untimed. Returns those that were refused something they need.

        Each comes with the reason from its closing line, which says what that was.
        """
        items = [RunItem(id=benchmark.item) for benchmark in benchmarks]
        cases = {}
        with contextlib.suppress(StartFailed):  # That shows again when they are timed.
            cases = self.trees.run(tree, items, confined=True).cases
        refusals = {}
        for benchmark in benchmarks:
            case = cases.get(benchmark.item)
            closing = case.one(events.Benchmark) if case else None
            if closing and DID_NOT_COUNT in closing.reason:
                refusals[benchmark] = closing.reason
        return refusals

    def _time_with_clearance(
        self, old: Checkout, new: Checkout, benchmarks: list[TimedBenchmark], clearance: Clearance
    ) -> None:
        trees = self.trees
        clearance = clearance._replace(is_timed=True)
        # These benchmarks share the time that is left with those that other calls will bring.
        waiting_count = len(self.all_benchmarks) - len(self.timed)
        for benchmark in benchmarks:
            self.timed[benchmark.id] = TimedInTrees(old, new, benchmark)
        could_use_more_cores = any(benchmark.placement.self_contained for benchmark in benchmarks)
        try:
            replication = Replication(
                launcher=trees.launcher,
                assignments=[trees.assignment(old, clearance), trees.assignment(new, clearance)],
                sinks=[self.parent.emit, self.patch.emit],
                measure=trees.request.measure,
                show_progress=lambda: trees.request.progress.advance(*share_done(self.all_benchmarks)),
                libraries=native.libraries_in(old.folder, new.folder),
                idle_cores=_cores_for_pairs(trees) if could_use_more_cores else (),
                deadline=system.seconds() + _seconds_for_timing(trees) * len(benchmarks) / waiting_count,
            )
            replication.run(benchmarks)
        except StartFailed as failure:
            has_no_overlay = (old, new) == (trees.parent, trees.patch)
            started_before = any(benchmark.repetitions for benchmark in benchmarks)
            if has_no_overlay or started_before:
                raise CannotRun(f"while benchmarks were timed, {failure}") from None
            # Both trees started when they were collected, so it is the overlay that cannot. That is for a reviewer.
            reason = f"one tree's spec does not start on the other's code: {failure.cause}"
            self._give_up(old, new, dict.fromkeys(benchmarks, reason))

    def _give_up(self, old: Checkout, new: Checkout, reasons: dict[TimedBenchmark, str]) -> None:
        """Closes these benchmarks as failed, without a time. The patch's own version is still run, to validate it."""
        is_patchs_own_version = new is self.trees.patch
        for benchmark, reason in reasons.items():
            self.timed[benchmark.id] = TimedInTrees(old, new, benchmark)
            closing = events.Benchmark(case=benchmark.id, status="fail", reason=reason)
            benchmark.closing = [closing, closing]
            self.parent.emit(closing)
            if not is_patchs_own_version:
                self.patch.emit(closing)
        if is_patchs_own_version:
            items = [RunItem(id=benchmark.item) for benchmark in reasons]
            self.trees.run(new, items, finished=lambda item, answer: self.patch.emit_all(answer.events))


def _cores_for_pairs(trees: Trees) -> list[int]:
    """Returns the idle cores on which pairs may run at once. There are none if no worker's memory is known yet."""
    worker_bytes = max((ending.peak_bytes for ending in trees.launcher.endings), default=0)
    if not worker_bytes:
        return []
    further_pairs = _BYTES_FOR_MORE_PAIRS // (2 * worker_bytes)
    pairs = min(_MOST_PAIRS_AT_ONCE, 1 + further_pairs)
    return cores.idle()[:pairs]


def _seconds_for_timing(trees: Trees) -> float:
    """Returns how long timing may still take. Noisy benchmarks must leave time for the later search of costs."""
    seconds_left = trees.request.seconds_left()
    if trees.settings.costs == 0:
        return seconds_left
    return seconds_left - min(_SHARE_KEPT_FOR_COSTS * seconds_left, _MOST_SECONDS_KEPT_FOR_COSTS)
