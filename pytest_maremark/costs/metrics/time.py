"""The metric `time`: how long the project's code takes under a test, with its waiting.

Each call from the test is timed by itself, so that a total cannot hide it. Only such a call can block. A changed
function inside it is listed, since its users feel only the whole call.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample, halfway_to, may_block
from pytest_maremark.costs.inside.first_run import FirstRun
from pytest_maremark.costs.inside.profile import Usage
from pytest_maremark.costs.inside.runs import Pair
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.costs.judging import ratio_of
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, has_moved
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Rise, Weighing

from .time_parts import Part, calls_from_the_test


class Time(SearchedMetric):
    name = "time"
    limits = thresholds.TIME

    def look(self, search: Search, limits: Limits) -> None:
        limits = with_a_gross_limit(limits)
        lines = search.follow_each(self, _leads_in(search, search.compared, limits))
        for function in _far_slower_but_not_blocked(search, lines, limits):
            leads = _leads_in(search, search.compare_the_densest(function), limits)
            search.follow_each(self, [lead for lead in leads if lead.may_block])

    def judge(self, line: Weighing) -> CostFinding | None:
        matters = judging.added_in(line) >= thresholds.SHARE_THAT_MATTERS * (line.within or 0)
        return None if judging.has_only_moved(line) else judging.of_times(line, may_block=matters)


def _leads_in(search: Search, tests: Sequence[Compared], limits: Limits) -> list[Lead]:
    """Returns them with the worst first."""
    leads = []
    for compared in tests:
        if compared.is_profiled:
            leads += _Test(search, compared, limits).leads()
    return sorted(leads, key=_severity, reverse=True)


def _far_slower_but_not_blocked(search: Search, lines: Sequence[Weighing], limits: Limits) -> list[str]:
    """Returns the changed functions that were named for a rise which has the ratio to block."""
    if limits.blocks_from is None:
        return []
    functions: set[str] = set()
    for line in lines:
        if judging.has_risen(line.parent, line.patch, Rise(limits.blocks_from.ratio)):
            functions.update(cause.function for cause in line.causes)
    return sorted((functions & search.changed.functions) - search.blocked_for)


def with_a_gross_limit(limits: Limits) -> Limits:
    if limits.blocks_from is None:
        return limits
    ratio = thresholds.GROSS_TIMES_THE_RATIO * limits.blocks_from.ratio
    amount = thresholds.GROSS_SHARE_OF_THE_AMOUNT * limits.blocks_from.amount
    return limits._replace(also_blocks_from=Rise(ratio, amount))


def _severity(lead: Lead) -> tuple[bool, bool, float]:
    """A call comes before the whole body around it. A ratio of small times is mostly noise, so it is damped."""
    damping = thresholds.TIME_OF_ONE_LOOK.amount
    ratio = ratio_of(lead.line.parent[0] + damping, lead.line.patch[0] + damping)
    return lead.is_a_rise, bool(lead.line.function), max(ratio, 1 / ratio)


class _Test:
    def __init__(self, search: Search, compared: Compared, limits: Limits) -> None:
        self._search, self._compared, self._limits = search, compared, limits
        self._meter = Stopwatch(compared.entry_points, by_statement=True)
        self._called = sorted(compared.patch.functions.keys() & search.changed.targets.keys())
        # The user's run saw these run, and the profiler did not: a compiler or another process runs them.
        self._unseen = sorted(compared.counted.changes.intersection(search.changed.targets).difference(self._called))
        self._pairs: dict[Stopwatch, list[Pair]] = {}

    def leads(self) -> list[Lead]:
        compared, account = self._compared, self._search.account
        out_of_sight = compared.patch.is_cut or compared.counted.starts_a_process
        # No probe fires in a function that a compiler has read. Any other that the profiler missed ran in a fixture.
        compiled = [name for name in self._unseen if name not in compared.counted.hits and compared.patch.entries]
        functions = [*self._called, *(self._unseen if out_of_sight else compiled)]
        if compared.is_a_benchmark:
            account.note_done(functions, Time.name, "a benchmark times it")
            return []
        parts = list(self._parts())
        is_slow = compared.counted.is_slow and not compiled  # or only at first
        if compared.has_effects or is_slow or compared.is_a_long_loop:
            account.note_done(functions, Time.name, "its calls and its time were compared in one run")
            return self._leads_of_one_run(parts, is_warm=not is_slow)
        if not any(self._is_worth_a_look(part) for part, _ in parts):
            account.note_done(functions, Time.name, "its calls were counted, and are too short to block")
            return self._leads_of_functions()
        if self._search.cap.is_reached:
            account.note_gap(functions, self._search.cap.reason, Time.name)
            return []
        looks = compared.sessions.repeat(compared.test, self._meter, 1)
        if not looks:  # it passes only once in a process
            account.note_done(functions, Time.name, "its calls and its time were compared in one run")
            return self._leads_of_one_run(parts, is_warm=False)
        account.note_done(functions, Time.name, "its calls were counted and timed")
        leads = [lead for part, function in parts for lead in self._leads_of(part, function, looks[0])]
        return leads + self._leads_of_functions()

    def _parts(self) -> Iterator[tuple[Part, str]]:
        compared, changed = self._compared, self._search.changed
        yield from calls_from_the_test(compared, self._meter)
        # No span holds C code, a child process or a template, nor what a new method has replaced.
        statements = [{statement for statement, _ in side.entries} for side in (compared.parent, compared.patch)]
        may_lie_outside = changed.others or self._unseen or compared.counted.starts_a_process or compared.patch.is_cut
        # A dependency may be the test's own.
        if statements[0] != statements[1] or (may_lie_outside and not changed.has_a_dependency):
            yield Part(self._meter), ""

    def _usages(self, part: Part) -> tuple[Usage, Usage]:
        return part.usage_in(self._compared.parent), part.usage_in(self._compared.patch)

    def _is_worth_a_look(self, part: Part) -> bool:
        """A first run under the profiler is the slowest there can be, so a short one rules a blocking time out."""
        before, after = self._usages(part)
        limit = self._limits.blocks_from
        is_long = limit is not None and after.microseconds + after.foreign_microseconds >= halfway_to(limit).amount
        has_lost_a_cache = any(self._search.changed.targets[name].lost_its_cache for name in after.changed)
        return is_long or has_lost_a_cache or _has_moved_in_the_profile(before, after)

    def _leads_of(self, part: Part, function: str, look: Pair) -> Iterator[Lead]:
        before, after = self._usages(part)
        if part.is_mostly_our_own_work(look):
            part = Part(self._meter)
        ways = [part, part._replace(only_the_longest_call=True)] if part.calls_in(look.patch) > 1 else [part]
        for way in ways if not part.is_the_body else [part]:
            old, new = way.time_in(look.parent), way.time_in(look.patch)
            limits = _for_so_many_calls(self._limits, way.calls_in(look.patch))
            # One look can be disturbed, so counts that rose make a lead by themselves.
            blocks = may_block(limits, old, new) or self._may_block_by_its_calls(before, after, limits, new)
            has_other_calls = has_moved(thresholds.MORE_CALLS, before.inner_calls, after.inner_calls)
            is_listed = has_moved(limits.listed_from, old, new)
            is_quick = look.patch.microseconds < thresholds.LONGEST_TEST_TO_LIST or has_other_calls
            if blocks or (is_listed and is_quick and not way.only_the_longest_call):
                yield self._lead(way, function, Sample(old, new), limits, blocks=blocks)
                if blocks:
                    return
        is_cached_later = thresholds.SLOWER_FIRST_RUN.ratio * part.time_in(look.patch) < after.microseconds
        if is_cached_later and self._is_slower_at_first(before, after):
            yield self._lead(part, function, _times_of(before, after), self._limits, blocks=True, is_warm=False)

    def _may_block_by_its_calls(self, before: Usage, after: Usage, limits: Limits, microseconds: float) -> bool:
        is_long = limits.blocks_from is not None and microseconds >= limits.blocks_from.amount
        return is_long and thresholds.MANY_MORE_CALLS.lies_between(before.inner_calls, after.inner_calls)

    def _is_slower_at_first(self, before: Usage, after: Usage) -> bool:
        return self._limits.blocks_from is not None and thresholds.SLOWER_FIRST_RUN.lies_between(
            *_times_of(before, after)[:2]
        )

    def _leads_of_one_run(self, parts: Sequence[tuple[Part, str]], *, is_warm: bool) -> list[Lead]:
        """For a test that is repeated only for a good reason: its effects are real, or it takes long."""
        compared, leads = self._compared, []
        added_work = compared.patch.processor_microseconds - compared.parent.processor_microseconds
        for part, function in parts:
            before, after = self._usages(part)
            old, new, _ = _times_of(before, after)
            is_work = added_work > (new - old) / 2 or not compared.has_effects
            is_slower = (thresholds.SLOWER_FIRST_RUN if is_work else thresholds.LONGER_WAIT).lies_between(old, new)
            has_many_more_calls = thresholds.MANY_MORE_CALLS.lies_between(before.inner_calls, after.inner_calls)
            # Past the end of a profile, times are true ones.
            is_plainly_slower = compared.patch.is_cut and not compared.has_effects
            limits = _for_so_many_calls(self._limits, max(1, _calls_of(part, compared)))
            if may_block(limits, old, new) and (is_slower or has_many_more_calls or is_plainly_slower):
                leads.append(self._lead(part, function, Sample(old, new), limits, blocks=True, is_warm=is_warm))
                if is_warm and is_slower:  # a cache may hide it from later runs, or the test may pass only once
                    leads.append(self._lead(part, function, Sample(old, new), limits, blocks=True, is_warm=False))
        return leads

    def _leads_of_functions(self) -> list[Lead]:
        compared, leads = self._compared, []
        if compared.patch.body.microseconds > thresholds.LONGEST_PROFILE_TO_LIST:
            return []
        for name in self._search.changed.on_both_trees.intersection(self._called) - compared.entry_points:
            before, after = compared.parent.of(name), compared.patch.of(name)
            if self._limits.listed_from and before.calls and _has_moved_in_the_profile(before, after):
                part, limits = Part(Stopwatch(frozenset([name])), None, name), Limits(self._limits.listed_from, None)
                leads.append(self._lead(part, name, _times_of(before, after), limits, blocks=False))
        return sorted(leads, key=lambda lead: lead.line.function)

    def _lead(
        self, part: Part, function: str, look: Sample, limits: Limits, *, blocks: bool, is_warm: bool = True
    ) -> Lead:
        compared, (before, after) = self._compared, self._usages(part)
        suspects = self._suspects_in(part, after)
        lead = Lead(
            line=first_line(Time.name, compared.test, look.parent, look.patch, limits, unit="µs", function=function),
            take=self._taker(part, limits, is_warm=is_warm),
            is_timed=True,
            may_block=blocks,
            suspects=suspects,
            cost_under=self._timed_alone if blocks and is_warm and not compared.has_effects else self._as_profiled,
            complete=lambda line: self._completed(line, part),
        )
        if is_warm and not thresholds.MANY_MORE_CALLS.lies_between(before.inner_calls, after.inner_calls):
            lead.take_in_new_processes = lambda count: [
                part.sample_of(pair)
                for pair in compared.sessions.in_new_processes(compared.test, part.meter, count, is_warm=True)
            ]
        return lead

    def _suspects_in(self, part: Part, usage: Usage) -> list[str]:
        if part.is_the_body:
            names = self._called or self._unseen
        else:
            names = sorted(usage.changed) if part.meter.by_statement else [part.function or ""]

        def added(name: str) -> float:
            before, after, _ = self._as_profiled(name)
            return abs(after - before)

        return sorted(names or self._unseen, key=added, reverse=True)

    def _taker(self, part: Part, limits: Limits, *, is_warm: bool) -> Callable[[int], list[Sample]]:
        """The parts of one test share their pairs, since one run times them all."""
        sessions, test, taken = self._compared.sessions, self._compared.test, 0
        pairs = self._pairs.setdefault(part.meter, []) if is_warm else []
        shares: list[float] | None = None

        def take(count: int) -> list[Sample]:
            nonlocal taken, shares
            shares = shares or self._shares_of_the_project(part, limits, is_warm=is_warm)
            if not shares:
                return []
            if (missing := taken + count - len(pairs)) > 0:
                pairs.extend(
                    sessions.repeat(test, part.meter, missing)
                    if is_warm
                    else sessions.in_new_processes(test, part.meter, missing, is_warm=False)
                )
            samples = [part.sample_of(pair) for pair in pairs[taken : taken + count]]
            taken += count
            return [one._replace(parent=one.parent * shares[0], patch=one.patch * shares[1]) for one in samples]

        return take

    def _shares_of_the_project(self, part: Part, limits: Limits, *, is_warm: bool) -> list[float] | None:
        """Returns for each tree what is left of a time without mocks, fakes and log handlers.

        Only the profiler can tell those apart. Returns None if it shows that the project's own time has not moved.
        """
        usages = list(self._usages(part))
        if max(usage.foreign_microseconds for usage in usages) < thresholds.FOREIGN_TIME_THAT_MATTERS:
            return [1, 1]
        compared, meter = self._compared, FirstRun(self._compared.test, thresholds.MOST_PROFILED_CALLS, 0)
        pairs = compared.sessions.repeat(compared.test, meter, thresholds.PAIRS_FOR_A_SUSPECT) if is_warm else []
        for side, results in enumerate(zip(*pairs, strict=True)):
            usages[side] = min((part.usage_in(one.reading) for one in results), key=lambda usage: usage.microseconds)
        before, after = usages
        if not any(has_moved(halfway_to(limit), before.microseconds, after.microseconds) for limit in limits if limit):
            return None
        return [one.microseconds / (one.microseconds + one.foreign_microseconds or 1) or 1 for one in usages]

    def _as_profiled(self, function: str) -> Sample:
        return _times_of(self._compared.parent.of(function), self._compared.patch.of(function))

    def _timed_alone(self, function: str) -> Sample | None:
        compared, meter = self._compared, Stopwatch(frozenset([function]))
        is_long = compared.counted.seconds * 1e6 > thresholds.LONG_SAMPLE
        pairs = compared.sessions.repeat(compared.test, meter, 1 if is_long else thresholds.PAIRS_FOR_A_SUSPECT)
        if not pairs:
            return None
        return Sample(min(pair.parent.reading.total for pair in pairs), min(pair.patch.reading.total for pair in pairs))

    def _completed(self, line: Weighing, part: Part) -> Weighing:
        if judging.added_in(line) <= 0:
            return line
        benchmark = self._search.benchmark_for(line.check, part.statement or "", line.function)
        return structs.replace(line, evidence=list(self._evidence_for(line)), benchmark=benchmark)

    def _evidence_for(self, line: Weighing) -> Iterator[str]:
        parent, patch, targets = self._compared.parent, self._compared.patch, self._search.changed.targets
        for name in self._called:
            if targets[name].lost_its_cache:
                yield f"the cache of {name.partition('::')[2]} was removed"
        # The patch may have left this function alone, and only call it more often.
        counts = {name: (parent.of(name).calls, usage.calls) for name, usage in sorted(patch.functions.items())}
        risen = [
            name for name, pair in counts.items() if pair[0] and thresholds.CALLS_WORTH_TELLING.lies_between(*pair)
        ]
        if risen and not patch.is_cut:
            name = max(risen, key=lambda name: patch.of(name).inner_calls - parent.of(name).inner_calls)
            yield f"{name.partition('::')[2]} runs {counts[name][1]:,} times, and ran {counts[name][0]:,} on the parent"


def _times_of(before: Usage, after: Usage) -> Sample:
    return Sample(before.microseconds, after.microseconds)


def _has_moved_in_the_profile(before: Usage, after: Usage) -> bool:
    has_other_calls = has_moved(thresholds.MORE_CALLS, before.inner_calls, after.inner_calls)
    return has_other_calls or has_moved(thresholds.TIME_OF_ONE_LOOK, before.microseconds, after.microseconds)


def _calls_of(part: Part, compared: Compared) -> int:
    return max((usage.calls for key, usage in compared.patch.entries.items() if part.has(key)), default=0)


def _for_so_many_calls(limits: Limits, calls: int) -> Limits:
    """The limit is for one call, so a test's loop cannot add a small overhead up to it."""
    scaled = [Rise(limit.ratio, limit.amount * calls) for limit in limits.blocking]
    return Limits(limits.listed_from, *scaled) if scaled else limits
