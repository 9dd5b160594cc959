"""The leaks that only a whole test shows, when it is repeated with its fixtures. They belong to the metric `leak`.

Descriptors and threads are counted around every first run, so only a test that leaves more on the patch runs again.
Memory is traced only for the changes whose single calls could not show a leak, such as one for each event loop.

A *lead* is a suspected leak that has yet to be confirmed (see `../leads.py`), and a *level* is what is left of the
earlier runs when one more begins (see `../inside/leftovers.py`).
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.inside.leak_trials import Place
from pytest_maremark.costs.inside.leftovers import KeptMemory, OpenHandles
from pytest_maremark.costs.inside.runs import Handles, Pair, Run
from pytest_maremark.costs.leads import Lead, Search, first_line
from pytest_maremark.costs.sides import PATCH
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.events import Cause, Rise

from .leak_bounds import MAY_BE_GIVEN_BACK, may_be_given_back


def leads_of_handles(search: Search, metric: str, limits: Limits) -> Iterator[Lead]:
    """Yields a lead for each test that has left more descriptors or threads open on the patch."""
    one_more = Limits(None, limits.blocks_from and Rise(limits.blocks_from.ratio, 1))
    for compared in search.compared:
        for kind, before, after in zip(Handles._fields, *compared.handles_left, strict=True):
            if after > max(before, 0):
                line = first_line(metric, compared.test, max(before, 0), after, one_more, unit=f"{kind} a test")
                yield Lead(line, _HandleCounter(compared, kind).take, False, True, _targets_run_by(search, compared))


class _HandleCounter:
    def __init__(self, compared: Compared, kind: str) -> None:
        self._compared = compared
        self._kind = kind

    def take(self, count: int) -> list[Sample]:
        """Returns the rise for each run in two stretches of runs, if each single run has added to it."""
        compared = self._compared
        runs = count * thresholds.RUNS_IN_A_STRETCH + 1
        pairs = compared.sessions.repeat(compared.test, OpenHandles(), runs, at_once=compared.may_run_at_once)
        parent_levels = [getattr(pair.parent.reading, self._kind) for pair in pairs]
        patch_levels = [getattr(pair.patch.reading, self._kind) for pair in pairs]
        if len(pairs) < runs or not _least_rise(patch_levels):
            return []
        if self._kind == "threads" and self._threads_end(patch_levels[-1]):
            return []
        return _rates(parent_levels, patch_levels)

    def _threads_end(self, last_level: int) -> bool:
        meter = OpenHandles(threads_to_wait_for=last_level - 1)
        result = self._compared.sessions.on_one_tree(PATCH, self._compared.test, meter)
        return result is None or result.reading.threads <= last_level


def _least_rise(levels: Sequence[float]) -> float:
    """A leak adds something in every run, while what only comes and goes does not."""
    return max(0, min(later - earlier for earlier, later in itertools.pairwise(levels)))


def _rates(parent_levels: Sequence[float], patch_levels: Sequence[float]) -> list[Sample]:
    """Returns for each stretch of runs by how much the level of each tree rose in each of them, at the least."""
    step = thresholds.RUNS_IN_A_STRETCH
    samples = []
    for start in range(0, len(patch_levels) - step, step):
        stretch = slice(start, start + step + 1)
        samples.append(Sample(_least_rise(parent_levels[stretch]), _least_rise(patch_levels[stretch])))
    return samples


def _targets_run_by(search: Search, compared: Compared) -> list[str]:
    return sorted(compared.functions_run & search.changed.targets.keys())


def tests_to_repeat(search: Search, targets: set[str]) -> list[Compared]:
    """Returns the few small tests that run most of these targets."""
    quick = [compared for compared in search.compared if compared.is_profiled and not compared.runs_once]
    fit = [compared for compared in quick if compared.patch.profiled_calls <= thresholds.CALLS_OF_A_LARGE_TEST]
    chosen = []
    for _ in range(thresholds.MOST_TESTS_REPEATED_FOR_LEAKS):
        best = max(fit, key=lambda compared: len(compared.functions_run & targets), default=None)
        if best is None or best.functions_run.isdisjoint(targets):
            break
        chosen.append(best)
        targets = targets - best.functions_run
    return chosen


class RepeatedTest:
    """Repeats one test while its memory is traced."""

    def __init__(self, search: Search, compared: Compared, metric: str, limits: Limits) -> None:
        self._search = search
        self._compared = compared
        self._metric = metric
        self._limits = limits
        self._pairs = self._levels(thresholds.FIRST_RUNS_FOR_A_LEAK)
        self.has_passed = bool(self._pairs)

    def lead(self) -> Lead | None:
        place = self._fastest_rising_place(self._pairs)
        if place is None:
            return None
        search = self._search
        path, number = place
        is_bounded = may_be_given_back(search.index, [place])
        limits = self._limits.only_listing(MAY_BE_GIVEN_BACK) if is_bounded else self._limits
        line = structs.replace(
            first_line(self._metric, self._compared.test, 0, 0, limits, unit="B a test"),
            causes=[Cause(function=search.function_at(path, number), line=number)],
            evidence=[f"what outlives the test is allocated at {path}:{number}"],
        )
        return Lead(line, self._take, False, not is_bounded, _targets_run_by(search, self._compared))

    def _levels(self, runs: int) -> list[Pair]:
        """The first run only starts the tracing, and the second has all that is allocated once."""
        compared = self._compared
        meters = [KeptMemory(is_the_last=number == runs + 1) for number in range(runs + 2)]
        each = [Run(compared.test, meter) for meter in meters]
        pairs = compared.sessions.run_each(each, at_once=compared.may_run_at_once, is_warm=True)
        passed = [pair for pair in pairs if pair]
        if len(passed) < len(pairs):
            compared.sessions.end()  # Memory may still be traced there.
            return []
        return passed[1:]

    def _fastest_rising_place(self, pairs: Sequence[Pair]) -> Place | None:
        """Returns the line whose memory has risen most, if it did in each run, and far more than the parent's."""
        if not pairs:
            return None
        levels: list[Counter[Place]] = [pair.patch.reading for pair in pairs]
        rises = {place: _least_rise([level[place] for level in levels]) for place in levels[-1]}
        parent_rise = _least_rise([pair.parent.reading.total() for pair in pairs])
        if not self._limits.lowest.lies_between(parent_rise, sum(rises.values())):
            return None
        return max(rises, key=lambda place: rises[place])

    def _take(self, count: int) -> list[Sample]:
        pairs = self._levels(count * thresholds.RUNS_IN_A_STRETCH)
        place = self._fastest_rising_place(pairs)
        if place is None:
            return []
        return _rates([pair.parent.reading.total() for pair in pairs], [pair.patch.reading[place] for pair in pairs])
