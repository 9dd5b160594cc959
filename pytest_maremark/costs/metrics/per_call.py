"""The metrics that measure one call from a test: `memory`, at its peak, and those that the project defines.

Each statement of the test is compared by its dearest call. Peaks come with the profile of the first run. The project's
metrics, and the peaks of a test that was too long to profile, take one more run for their first reading.

A *lead* is a cost that a first reading shows to differ between the trees, and that has yet to be confirmed.

A *target* is a function that the patch changed or affects, and an *entry point* is one that the test calls itself. A
profile is *cut* if the profiler stopped before the test ended. The *account* tells the user what was measured.
"""

import functools
from collections import defaultdict
from typing import NamedTuple

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.comparing import Compared, calls_of
from pytest_maremark.costs.confirming import Sample, Take, may_block
from pytest_maremark.costs.ids import is_a_constructor, is_a_method
from pytest_maremark.costs.inside.measuring import Costs, Measuring, NamingMetrics
from pytest_maremark.costs.inside.runs import Pair
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, has_moved
from pytest_maremark.costs.sides import PARENT
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.measuring.timing.metric import MEMORY, Metric
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Weighing

_PAST_THE_PROFILE = "its tests are too long to profile to their end, and were not run again"


class _PerCall(SearchedMetric):
    def judge(self, line: Weighing) -> CostFinding | None:
        if judging.has_only_moved(line):
            return None
        return judging.judge_counts(line)


class Memory(_PerCall):
    """Compares the peak memory of each call that a test makes into the project."""

    name = "memory"
    limits = thresholds.MEMORY

    def search_and_report(self, search: Search, limits: Limits) -> None:
        leads = []
        for compared in search.compared:
            if compared.is_profiled:
                leads += self._leads_in(search, compared, limits)
        search.follow_each(self, sorted(leads, key=lambda lead: judging.added_in(lead.line), reverse=True))

    def _leads_in(self, search: Search, compared: Compared, limits: Limits) -> list[Lead]:
        """Returns the leads of one test, and notes in the account whose peaks were compared."""
        finder = _LeadFinder(search, compared, MEMORY)
        measured_targets = compared.patch.functions.keys() & search.changed.targets.keys()
        may_run_again = not (compared.has_effects or compared.is_a_long_loop or search.cap.is_reached)
        if compared.patch.is_cut and may_run_again:
            reading = finder.take_a_first_reading()
            leads = []
            if reading:
                leads = finder.leads_from_a_reading(reading, limits)
                measured_targets |= compared.counted.changes
        else:
            leads = finder.leads_from_the_profiles(limits)
        search.account.note_done(measured_targets, self.name, "its peak was compared")
        if compared.patch.is_cut:
            search.account.note_gap(compared.counted.changes, _PAST_THE_PROFILE, self.name)
        return leads


class ProjectMetrics(_PerCall):
    """All the metrics that the project defines. Each has its own name and limits, which only a session knows."""

    name = ""
    limits = Limits(None, None)

    def search_and_report(self, search: Search, limits: Limits) -> None:
        """No first run has read these metrics, so each takes another run, which a test with effects is spared."""
        if not search.has_project_metrics:
            return
        leads_by_metric: dict[str, list[Lead]] = defaultdict(list)
        for compared in search.compared:
            if compared.has_effects or not compared.is_profiled or search.cap.is_reached:
                continue
            for name in _names_of_the_metrics_for(compared):
                leads_by_metric[name] += self._leads_in(search, compared, name)
        for leads in leads_by_metric.values():
            search.follow_each(self, leads)

    def _leads_in(self, search: Search, compared: Compared, metric: str) -> list[Lead]:
        finder = _LeadFinder(search, compared, metric)
        reading = finder.take_a_first_reading()
        if not reading:
            return []
        search.account.note_done(compared.patch.functions, metric, "it was measured")
        # The limits are those of the parent's metric, so that a patch cannot widen its own.
        parent_costs: Costs = reading.parent.reading
        return finder.leads_from_a_reading(reading, Limits(parent_costs.listed_from, parent_costs.blocks_from))


def _names_of_the_metrics_for(compared: Compared) -> list[str]:
    result = compared.sessions.on_one_tree(PARENT, compared.test, NamingMetrics())
    return list(result.reading) if result else []


class _Difference(NamedTuple):
    """The first reading of one statement of a test, which differs between the trees."""

    statement: str
    function: str
    """The statement's dearest call on the patch is of this function."""
    costs: Sample
    unit: str
    suspects: list[str]


class _LeadFinder:
    """Finds the leads of one test by one metric, and takes their samples."""

    def __init__(self, search: Search, compared: Compared, metric: Metric | str) -> None:
        """One of the project's metrics is given by its name."""
        self._search = search
        self._compared = compared
        self._metric = metric
        self._metric_name = metric if isinstance(metric, str) else metric.name
        self._pairs_by_meter: dict[Measuring, list[Pair]] = {}

    def leads_from_the_profiles(self, limits: Limits) -> list[Lead]:
        """Returns the leads among the peaks of the first run. A test with effects gets only those that may block."""
        leads = []
        for statement in self._compared.shared_statements:
            difference = self._profiled_peaks_of(statement)
            peaks = difference.costs
            is_listed = has_moved(thresholds.HIGHER_PEAK, peaks.parent, peaks.patch) and not self._compared.has_effects
            if is_listed or _is_large(peaks, limits):
                leads += self._leads_of(difference, limits)
        return leads

    def _profiled_peaks_of(self, statement: str) -> _Difference:
        parent = self._compared.parent
        patch = self._compared.patch
        parent_calls = calls_of(statement, parent)
        patch_calls = calls_of(statement, patch)
        function = max(sorted(patch_calls), key=lambda name: patch_calls[name].peak_bytes)
        targets_run = set()
        for usage in patch_calls.values():
            targets_run |= usage.changed
        suspects = sorted(targets_run)

        parent_peak = max(usage.peak_bytes for usage in parent_calls.values())
        peaks = [Sample(parent_peak, patch_calls[function].peak_bytes)]
        # What only a first run allocates may hide a changed function's rise in the peak of the whole call.
        for name in suspects:
            if name in parent.functions:
                peaks.append(Sample(parent.of(name).peak_bytes, patch.of(name).peak_bytes))
        most_moved = max(peaks, key=lambda sample: abs(sample.patch - sample.parent))
        return _Difference(statement, function, most_moved, MEMORY.unit, suspects)

    def take_a_first_reading(self) -> Pair | None:
        """Runs the test once on each tree under the metric. Returns None unless it passes on both."""
        compared = self._compared
        pairs = compared.sessions.repeat(compared.test, Measuring(self._metric, compared.entry_points), 1, at_once=True)
        return pairs[0] if pairs else None

    def leads_from_a_reading(self, reading: Pair, limits: Limits) -> list[Lead]:
        parent_costs: Costs = reading.parent.reading
        patch_costs: Costs = reading.patch.reading
        functions_run = {*self._compared.patch.functions, *self._compared.counted.changes}
        suspects = sorted(self._search.changed.targets.keys() & functions_run)
        leads = []
        for statement in sorted(parent_costs.highest.keys() & patch_costs.highest.keys()):
            before = parent_costs.at(statement)
            after, function = patch_costs.highest[statement]
            if any(has_moved(limit, before, after) for limit in limits.in_force):
                difference = _Difference(statement, function, Sample(before, after), parent_costs.unit, suspects)
                leads += self._leads_of(difference, limits)
        return leads

    def _leads_of(self, difference: _Difference, limits: Limits) -> list[Lead]:
        """Returns a lead for the call from the test, and further ones for the targets inside it that may block.

        If the whole call rises too little to block, such a target still blocks by its own rise.
        """
        is_large = _is_large(difference.costs, limits)

        def lead_for(function: str, take: Take, suspects: list[str]) -> Lead:
            before, after, _ = difference.costs
            test = self._compared.test
            line = first_line(self._metric_name, test, before, after, limits, unit=difference.unit, function=function)
            cost_under = functools.partial(self._cost_alone, difference.statement)
            return Lead(line, take, is_timed=False, may_block=is_large, suspects=suspects, cost_under=cost_under)

        take_of_the_call = functools.partial(self._samples_of_the_call, difference)
        leads = [lead_for(difference.function, take_of_the_call, difference.suspects)]
        if not is_large:
            return leads
        for name in difference.suspects:
            if name != difference.function and self._may_block_by_itself(name, limits):
                take_of_the_target = functools.partial(self._samples_of_an_inner_function, difference, name)
                leads.append(lead_for(name, take_of_the_target, [name]))
        return leads

    def _may_block_by_itself(self, target: str, limits: Limits) -> bool:
        """Judges by the target's profiled peaks. A profile that was cut rules nothing out."""
        compared = self._compared
        if target not in self._search.changed.on_both_trees:
            return False
        before = compared.parent.of(target).peak_bytes
        after = compared.patch.of(target).peak_bytes
        return may_block(limits, before, after) or compared.patch.is_cut

    def _samples_of_the_call(self, difference: _Difference, count: int) -> list[Sample]:
        meter = Measuring(self._metric, self._compared.entry_points, with_fixtures=True)
        return [_sample_of(pair, difference) for pair in self._pairs_under(meter, count)]

    def _samples_of_an_inner_function(self, difference: _Difference, function: str, count: int) -> list[Sample]:
        """Returns samples of a changed function that runs inside the test's call, measured by itself.

        Whatever the function gained, and the call around it did not, has only moved into the function. That is taken
        off the sample's `elsewhere`, the patch's added cost in the rest of the test, so that it can offset the rise.
        A pair in which the function cost nothing on the parent gives no sample.
        """
        outer_samples = self._samples_of_the_call(difference, count)
        if not outer_samples:
            return []
        pairs = self._pairs_under(Measuring(self._metric, frozenset([function])), len(outer_samples))
        samples = []
        for pair, outer in zip(pairs, outer_samples, strict=False):
            before = pair.parent.reading.at(difference.statement)
            after = pair.patch.reading.at(difference.statement)
            if before:
                moved_in = (after - before) - (outer.patch - outer.parent)
                samples.append(Sample(before, after, outer.elsewhere - moved_in))
        return samples

    def _cost_alone(self, statement: str, function: str) -> Sample | None:
        """Returns the cost of one function under this statement, or None if no pair of runs passes."""
        pairs = self._pairs_under(Measuring(self._metric, frozenset([function])), thresholds.COUNTED_PAIRS)
        if not pairs:
            return None
        pair = pairs[0]
        return Sample(pair.parent.reading.at(statement), pair.patch.reading.at(statement))

    def _pairs_under(self, meter: Measuring, count: int) -> list[Pair]:
        """Counts repeat, so all leads of one test share the pairs that were first made under a meter."""
        compared = self._compared
        if meter not in self._pairs_by_meter:
            pairs = compared.sessions.repeat(compared.test, meter, count, at_once=compared.may_run_at_once)
            self._pairs_by_meter[meter] = pairs
        return self._pairs_by_meter[meter]


def _is_large(costs: Sample, limits: Limits) -> bool:
    """Returns whether a first reading has added at least half of the amount that blocks."""
    if limits.blocks_from is None:
        return False
    return costs.patch - costs.parent >= judging.halfway_to(limits.blocks_from).amount


def _sample_of(pair: Pair, difference: _Difference) -> Sample:
    parent_costs: Costs = pair.parent.reading
    patch_costs: Costs = pair.patch.reading
    added_elsewhere = _cost_elsewhere(patch_costs, difference) - _cost_elsewhere(parent_costs, difference)
    return Sample(parent_costs.at(difference.statement), patch_costs.at(difference.statement), added_elsewhere)


def _cost_elsewhere(costs: Costs, difference: _Difference) -> float:
    """Returns the cost of all from which work may have moved to this call.

    Those are the fixtures and the constructors. For a method, it is any other call too.
    """
    any_call_counts = is_a_method(difference.function)
    other_costs = []
    for statement, (cost, function) in costs.highest.items():
        if statement != difference.statement and (any_call_counts or is_a_constructor(function)):
            other_costs.append(cost)
    return costs.of_fixtures + sum(other_costs)
