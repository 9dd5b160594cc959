"""Finding the parts of a test whose time may have changed.

The profiles of the test's first run only steer, since the profiler slows every call. If they show a part that is long
or has moved, the test runs once more on each tree under a stopwatch, and that first reading gives the leads. A test
that should not or cannot be repeated gets its leads from the profiles alone, by coarser limits.

A *lead* is a cost that a first reading shows to differ between the trees, and that has yet to be confirmed.
*Foreign* time is spent in mocks, fakes and log handlers that the project calls, and is kept apart from the project's.

A *part* is a call from the test, a changed function or the whole body (see `time_parts.py`). A *target* is a function
that the patch changed or affects. A run is *warm* if its test has run in that process before, and a profile is *cut* if
the profiler stopped before the test ended.
"""

import functools
from collections.abc import Sequence

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.comparing import Compared, statements_in
from pytest_maremark.costs.confirming import Sample, may_block
from pytest_maremark.costs.inside.profile import Usage
from pytest_maremark.costs.inside.runs import Pair
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.costs.judging import halfway_to, ratio_of
from pytest_maremark.costs.leads import Lead, Search, first_line, has_moved
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.events import Rise

from .time_evidence import with_evidence
from .time_parts import NamedPart, Part, Usages, calls_from_the_test
from .time_samples import Timer

METRIC_NAME = "time"
_COMPARED_IN_ONE_RUN = "its calls and its time were compared in one run"


def find_leads(search: Search, tests: Sequence[Compared], limits: Limits) -> list[Lead]:
    """Returns the leads in these tests, the worst first, and notes in the account what was done."""
    leads = []
    for compared in tests:
        if compared.is_profiled:
            leads += _LeadFinder(search, compared, limits).find()
    return sorted(leads, key=_severity, reverse=True)


def _severity(lead: Lead) -> tuple[bool, bool, float]:
    """A rise is worse than a fall, and a call comes before the whole body around it. After that the ratio counts."""
    damping = thresholds.TIME_OF_A_FIRST_READING.amount  # A ratio of small times is mostly noise.
    ratio = ratio_of(lead.line.parent[0] + damping, lead.line.patch[0] + damping)
    is_a_call = bool(lead.line.function)
    return lead.is_a_rise, is_a_call, max(ratio, 1 / ratio)


class _LeadFinder:
    """Finds the leads of one compared test."""

    def __init__(self, search: Search, compared: Compared, limits: Limits) -> None:
        self._search = search
        self._compared = compared
        self._limits = limits
        self._timer = Timer(compared)
        self._meter = Stopwatch(compared.entry_points, by_statement=True)
        targets = search.changed.targets
        self._profiled_targets = sorted(compared.patch.functions.keys() & targets.keys())
        # The user's run saw these run, and the profiler did not: a compiler or another process may run them.
        self._unseen_targets = sorted(compared.counted.changes.intersection(targets).difference(self._profiled_targets))

    def find(self) -> list[Lead]:
        compared = self._compared
        if compared.is_a_benchmark:
            self._note_done("a benchmark times it")
            return []

        parts = self._parts()
        # A test of compiled functions may be slow only at first.
        is_slow = compared.counted.is_slow and not self._compiled_targets()
        if compared.has_effects or is_slow or compared.is_a_long_loop:
            self._note_done(_COMPARED_IN_ONE_RUN)
            return self._leads_from_the_profiles(parts, is_warm=not is_slow)
        if not any(self._is_worth_timing(part) for part, _ in parts):
            self._note_done("its calls were counted, and are too short to block")
            return self._leads_of_inner_functions()
        if self._search.cap.is_reached:
            self._search.account.note_gap(self._covered_targets(), self._search.cap.reason, METRIC_NAME)
            return []

        pairs = compared.sessions.repeat(compared.test, self._meter, 1)
        if not pairs:  # The test passes only once in a process.
            self._note_done(_COMPARED_IN_ONE_RUN)
            return self._leads_from_the_profiles(parts, is_warm=False)
        self._note_done("its calls were counted and timed")
        leads = []
        for part, function in parts:
            leads += self._leads_from_a_reading(part, function, pairs[0])
        leads += self._leads_of_inner_functions()
        if pairs[0].patch.microseconds > thresholds.LONGEST_RUN_TO_LIST:
            return [lead for lead in leads if lead.may_block or self._has_many_more_calls_in(lead)]
        return leads

    def _has_many_more_calls_in(self, lead: Lead) -> bool:
        function = lead.line.function
        return _has_many_more_calls(Usages(self._compared.parent.of(function), self._compared.patch.of(function)))

    def _note_done(self, what: str) -> None:
        self._search.account.note_done(self._covered_targets(), METRIC_NAME, what)

    def _covered_targets(self) -> list[str]:
        """Returns the targets whose time is a part of this test's."""
        may_run_out_of_sight = self._compared.patch.is_cut or self._compared.counted.starts_a_process
        if may_run_out_of_sight:
            return self._profiled_targets + self._unseen_targets
        return self._profiled_targets + self._compiled_targets()

    def _compiled_targets(self) -> list[str]:
        """Returns the unseen targets that a compiler has read, which is why the user's run counted no hit in them.

        Any other target that the profiler missed has run in a fixture.
        """
        if not self._compared.patch.entries:
            return []
        return [name for name in self._unseen_targets if name not in self._compared.counted.hits]

    def _parts(self) -> list[NamedPart]:
        parts = calls_from_the_test(self._compared, self._meter)
        if self._may_change_between_calls():
            parts.append(NamedPart(Part(self._meter), ""))
        return list(dict.fromkeys(parts))

    def _may_change_between_calls(self) -> bool:
        """Returns whether the whole body must be timed too.

        No call's span holds C code, a child process or a template, nor what a new method has replaced.
        """
        compared = self._compared
        changed = self._search.changed
        if statements_in(compared.parent) != statements_in(compared.patch):
            return True
        if changed.has_a_dependency:  # It may be the test that uses the dependency, and not the project.
            return False
        has_unprofiled_changes = bool(changed.others or self._unseen_targets)
        return has_unprofiled_changes or compared.counted.starts_a_process or compared.patch.is_cut

    def _is_worth_timing(self, part: Part) -> bool:
        """Returns whether a part is long enough to block, has lost a cache, or has moved in the profiles.

        A first run under the profiler is the slowest there can be, so a short one rules a blocking time out.
        """
        usages = part.usages_in(self._compared)
        limit = self._limits.blocks_from
        whole_time = usages.patch.microseconds + usages.patch.foreign_microseconds
        is_long = limit is not None and whole_time >= halfway_to(limit).amount
        has_lost_a_cache = any(self._search.changed.targets[name].lost_its_cache for name in usages.patch.changed)
        return is_long or has_lost_a_cache or _has_moved_in_the_profile(usages)

    def _leads_from_a_reading(self, part: Part, function: str, reading: Pair) -> list[Lead]:
        """Returns the leads of one part, given the test's first reading under the stopwatch."""
        usages = part.usages_in(self._compared)
        if part.is_mostly_overhead(reading):
            part = Part(self._meter)
        views = [part]
        if not part.is_the_body and part.calls_in(reading.patch) > 1:
            views.append(part._replace(only_the_longest_call=True))

        leads = []
        for view in views:
            lead = self._lead_if_it_has_moved(view, function, reading, usages)
            if lead:
                leads.append(lead)
                if lead.may_block:
                    return leads
        if self._is_slower_only_at_first(usages, part.time_in(reading.patch)):
            leads.append(self._lead(part, function, usages.times, self._limits, blocks=True, is_warm=False))
        return leads

    def _lead_if_it_has_moved(self, part: Part, function: str, reading: Pair, usages: Usages) -> Lead | None:
        times = Sample(part.time_in(reading.parent), part.time_in(reading.patch))
        limits = _for_so_many_calls(self._limits, part.calls_in(reading.patch))
        # A first reading can be disturbed, so counts that rose make a lead by themselves.
        is_long = limits.blocks_from is not None and times.patch >= limits.blocks_from.amount
        if may_block(limits, times.parent, times.patch) or (is_long and _has_many_more_calls(usages)):
            return self._lead(part, function, times, limits, blocks=True)

        if part.only_the_longest_call or not has_moved(limits.listed_from, times.parent, times.patch):
            return None
        is_quick = reading.patch.microseconds < thresholds.LONGEST_TEST_TO_LIST
        if is_quick or _has_other_calls(usages):
            return self._lead(part, function, times, limits, blocks=False)
        return None

    def _is_slower_only_at_first(self, usages: Usages, warm_microseconds: float) -> bool:
        """Returns whether the patch's first run was far slower than the parent's, and a cache hides that later."""
        is_cached_later = thresholds.SLOWER_FIRST_RUN.ratio * warm_microseconds < usages.patch.microseconds
        is_slower = thresholds.SLOWER_FIRST_RUN.lies_between(usages.parent.microseconds, usages.patch.microseconds)
        return self._limits.blocks_from is not None and is_cached_later and is_slower

    def _leads_from_the_profiles(self, parts: Sequence[NamedPart], *, is_warm: bool) -> list[Lead]:
        """Returns only leads that may block, for a test that is repeated only for a good reason."""
        compared = self._compared
        # Past the end of a profile, times are true ones.
        has_true_times = compared.patch.is_cut and not compared.has_effects
        leads = []
        for part, function in parts:
            usages = part.usages_in(compared)
            times = usages.times
            limits = _for_so_many_calls(self._limits, part.profiled_calls_in(compared.patch))
            if not may_block(limits, times.parent, times.patch):
                continue
            is_far_slower = self._is_far_slower(times)
            if is_far_slower or _has_many_more_calls(usages) or has_true_times:
                leads.append(self._lead(part, function, times, limits, blocks=True, is_warm=is_warm))
            if is_far_slower and is_warm:  # A cache may hide it from later runs, or the test may pass only once.
                leads.append(self._lead(part, function, times, limits, blocks=True, is_warm=False))
        return leads

    def _is_far_slower(self, times: Sample) -> bool:
        """Judges two profiled times. A test with effects may only have waited for a server, which says less."""
        compared = self._compared
        added_work = compared.patch.processor_microseconds - compared.parent.processor_microseconds
        is_work = added_work > (times.patch - times.parent) * thresholds.SHARE_OF_A_RISE_THAT_IS_WORK
        limit = thresholds.LONGER_WAIT if compared.has_effects and not is_work else thresholds.SLOWER_FIRST_RUN
        return limit.lies_between(times.parent, times.patch)

    def _leads_of_inner_functions(self) -> list[Lead]:
        """Returns leads for the targets that the test does not call itself. They can only be listed."""
        compared = self._compared
        is_too_long = compared.patch.body.microseconds > thresholds.LONGEST_PROFILE_TO_LIST
        if is_too_long or not self._limits.listed_from:
            return []
        limits = self._limits.only_listing("only a whole call from a test blocks, and this is a part of one")
        inner_targets = self._search.changed.on_both_trees.intersection(self._profiled_targets) - compared.entry_points
        leads = []
        for name in sorted(inner_targets):
            part = Part(Stopwatch(frozenset([name])), function=name)
            usages = part.usages_in(compared)
            if usages.parent.calls and _has_moved_in_the_profile(usages):
                leads.append(self._lead(part, name, usages.times, limits, blocks=False))
        return leads

    def _lead(
        self, part: Part, function: str, times: Sample, limits: Limits, *, blocks: bool, is_warm: bool = True
    ) -> Lead:
        """Makes a lead of these first times. Unless it is warm, each of its samples takes new processes."""
        compared = self._compared
        usages = part.usages_in(compared)
        may_time_suspects = blocks and is_warm and not compared.has_effects
        lead = Lead(
            line=first_line(
                METRIC_NAME, compared.test, times.parent, times.patch, limits, unit="µs", function=function
            ),
            take=self._timer.take_for(part, limits, is_warm=is_warm),
            is_timed=True,
            may_block=blocks,
            suspects=self._suspects_in(part, usages.patch),
            cost_under=self._timer.time_alone if may_time_suspects else self._timer.profiled_time,
            complete=functools.partial(with_evidence, self._search, compared, part),
        )
        if is_warm and not _has_many_more_calls(usages):  # Otherwise the calls bear it out, or every process is new.
            lead.take_in_new_processes = functools.partial(self._timer.take_in_new_processes, part)
        return lead

    def _suspects_in(self, part: Part, usage: Usage) -> list[str]:
        """Returns the targets that ran in this part. The one whose profiled time has moved most comes first."""
        if part.is_the_body:
            names = self._profiled_targets
        elif part.meter.by_statement:
            names = sorted(usage.changed)
        else:
            names = [part.function or ""]

        def difference(name: str) -> float:
            times = self._timer.profiled_time(name)
            return abs(times.patch - times.parent)

        return sorted(names or self._unseen_targets, key=difference, reverse=True)


def _has_other_calls(usages: Usages) -> bool:
    return has_moved(thresholds.MORE_CALLS, usages.parent.inner_calls, usages.patch.inner_calls)


def _has_many_more_calls(usages: Usages) -> bool:
    return thresholds.MANY_MORE_CALLS.lies_between(usages.parent.inner_calls, usages.patch.inner_calls)


def _has_moved_in_the_profile(usages: Usages) -> bool:
    times = usages.times
    return _has_other_calls(usages) or has_moved(thresholds.TIME_OF_A_FIRST_READING, times.parent, times.patch)


def _for_so_many_calls(limits: Limits, calls: int) -> Limits:
    """Scales the amounts that block. They are for one call, so a test's loop must not add a small overhead up."""

    def scaled(limit: Rise | None) -> Rise | None:
        return limit and Rise(limit.ratio, limit.amount * calls)

    return limits._replace(blocks_from=scaled(limits.blocks_from), also_blocks_from=scaled(limits.also_blocks_from))
