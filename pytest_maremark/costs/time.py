"""The metric `time`: how long the project's code takes under a test, with its waiting.

Each entry point is weighed for each statement of the test that calls it, and so is each changed function. A quick look
finds suspects. Fresh samples then judge them, and one that would block is weighed in fresh processes too.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..record.decision import CostFinding
from ..record.events import Cause, Rise, Weighing
from ..weighing.runs import Pair, Run
from ..weighing.stopwatch import Stopwatch
from . import judging
from .causes import MOST_FUNCTIONS, causes_among, suspected
from .judging import ratio_of
from .screening import best_for_each_change, is_slow
from .search import Asking, Limits, SearchedMetric, Survey, ask_in_groups, has_moved, passed
from .time_parts import ENTRY_POINTS, WHOLE_BODY, Part, Sample, parts_of, sample_of

_QUICK_PAIRS, _PAIRS = 2, 9
_LEAST_PROCESSES, _MOST_PROCESSES = 3, 9
_MOST_CAUSES = 10
_LONG_MICROSECONDS = 2e5
_SHARE_THAT_MATTERS = 0.05
"""A function that the test does not call itself blocks only if it adds this much to the entry points around it."""


class Time(SearchedMetric):
    name = "time"
    limits = Limits(Rise(1.2, 10), Rise(2, 50))

    def search(self, survey: Survey) -> Asking[None]:
        if any(limits := survey.limits_of(self.name, self.limits)):
            yield from _Search(survey, limits).run()

    def judge(self, line: Weighing) -> CostFinding | None:
        matters = judging.added_in(line) >= _SHARE_THAT_MATTERS * (line.within or 0)
        return None if judging.has_only_moved(line) else judging.of_times(line, may_block=matters)


@dataclass(eq=False)
class _Suspect:
    part: Part
    before: float
    after: float
    shown_as: str
    within: float | None = None
    is_cold: bool = False
    """Only the first run in a process shows it."""
    samples: list[Sample] = field(default_factory=list)
    also_in: list[str] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return ratio_of(self.before, self.after)

    @property
    def added(self) -> float:
        return self.after - self.before


class _Search:
    def __init__(self, survey: Survey, limits: Limits) -> None:
        self._survey, self._limits = survey, limits
        self._changed = Stopwatch(survey.changed.on_both_trees)
        self._must_be_tried = survey.must_be_tried(best_for_each_change(survey), _LONG_MICROSECONDS / 2)
        self._looks: dict[tuple[str, Stopwatch], list[Pair]] = {}

    def run(self) -> Asking[None]:
        tests = [test for test in self._survey.chosen if test not in self._survey.timed_anyway]
        quick = {(test, meter): self._quick_runs(test, meter) for test in tests for meter in self._meters_for(test)}
        self._looks = yield from ask_in_groups(quick)
        warm = self._best_of_each_cause([suspect for test in tests for suspect in self._suspects_in(test)])
        pairs = yield from ask_in_groups({number: self._runs_for(suspect) for number, suspect in enumerate(warm)})
        for number, own in pairs.items():
            warm[number].samples = [sample_of(warm[number].part, [pair]) for pair in own]
        found = [suspect for suspect in warm if suspect.samples and Time().judge(self._line(suspect))]
        yield from self._find_causes(found)
        blocking = [suspect for suspect in found if self._blocks(suspect)]
        cold = [] if blocking else self._cold_suspects()
        for suspect in blocking:
            suspect.samples = [Sample(*map(statistics.median, zip(*suspect.samples, strict=True)))]
        self._weigh_in_fresh_processes([*cold, *self._one_for_each_cause(blocking)])
        listed = [suspect for suspect in found if suspect not in blocking]
        for suspect in (*blocking, *cold, *self._seen_again(listed)):
            if len(suspect.samples) > 1:
                self._survey.report(self._line(suspect))

    def _meters_for(self, test: str) -> Iterator[Stopwatch]:
        changed = self._survey.changed
        yield ENTRY_POINTS
        if not changed.on_both_trees.isdisjoint(self._survey.screened[test].patch.reading.calls):
            yield self._changed
        # No span holds C code, a child process or a template, nor what a new method has replaced.
        # A dependency may be the test's own.
        is_new = not changed.on_both_trees.issuperset(self._survey.screened[test].patch.reading.times.entry_points)
        if is_new or ((changed.others or test in self._survey.start_processes) and not changed.has_a_dependency):
            yield WHOLE_BODY

    def _quick_runs(self, test: str, meter: Stopwatch) -> list[Run]:
        before, after = (side.reading.times for side in self._survey.screened[test])
        parts = [(before.body, after.body), *((before.of(name), after.of(name)) for _, name in after.spans)]
        is_needed = any(self._is_gross(old + 50, new) for old, new in parts) and test in self._survey.chosen[:3]
        is_needed |= test in self._must_be_tried  # a first run does not show a lost cache
        return [Run(test, meter, is_needed=is_needed)] * _QUICK_PAIRS

    def _is_gross(self, before: float, after: float) -> bool:
        """Whether it may well be past the limit that blocks."""
        limit = self._limits.blocks_from
        return limit is not None and Rise((1 + limit.ratio) / 2, limit.amount / 2).lies_between(before, after)

    def _suspects_in(self, test: str) -> Iterator[_Suspect]:
        entered = self._looks.get((test, ENTRY_POINTS), [])
        for (_, meter), pairs in (look for look in self._looks.items() if look[0][0] == test):
            for part, shown_as in parts_of(test, meter, pairs):
                before, after = (min(map(part.time_in, side)) for side in zip(*pairs, strict=True))
                if has_moved(self._limits, before, after) and part.is_mostly_our_own_work(pairs[0]):
                    yield from self._as_a_whole(test, before, after, shown_as)
                elif has_moved(self._limits, before, after):
                    is_inner = meter == self._changed and not any(pair.patch.reading.of(shown_as) for pair in entered)
                    within = self._time_around(test, before) if is_inner else None
                    yield _Suspect(part, before, after, shown_as, within)

    def _as_a_whole(self, test: str, before: float, after: float, shown_as: str) -> Iterator[_Suspect]:
        if after > before:
            yield _Suspect(Part(test, WHOLE_BODY), before, after, shown_as)

    def _time_around(self, test: str, inner: float) -> float:
        if entered := self._looks.get((test, ENTRY_POINTS)):
            return min(float(pair.parent.reading.total) for pair in entered) or inner
        return float(self._survey.screened[test].parent.reading.times.body)

    def _best_of_each_cause(self, suspects: list[_Suspect]) -> list[_Suspect]:
        """The cause is guessed: it is the changed function that rose by as much under the same test."""
        groups: dict[tuple[str, bool], list[_Suspect]] = defaultdict(list)
        for suspect in sorted(suspects, key=self._weight, reverse=True):
            inner = [one for one in suspects if one.part[:2] == (suspect.part.test, self._changed)]
            alike = (one for one in inner if one.added * suspect.added > 0)
            nearest = min(alike, key=lambda one: abs(one.added - suspect.added), default=None)
            cause = nearest.shown_as if nearest else " ".join(sorted(self._functions_run_by(suspect.part.test)))
            groups[cause, suspect.added > 0].append(suspect)
        best = []
        for group in list(groups.values())[:_MOST_CAUSES]:
            by_meter = {suspect.part.meter: suspect for suspect in reversed(group)}
            for suspect in sorted(by_meter.values(), key=self._weight, reverse=True)[:2]:
                suspect.also_in = sorted({other.part.test for other in group} - {suspect.part.test})
                best.append(suspect)
        return best

    def _weight(self, suspect: _Suspect) -> tuple[bool, bool, float]:
        """A ratio of small times is mostly noise."""
        matters = suspect.added >= _SHARE_THAT_MATTERS * (suspect.within or 0)
        limit, ratio = self._limits.blocks_from, ratio_of(suspect.before + 30, suspect.after + 30)
        may_block = matters and limit is not None and limit.lies_between(suspect.before, suspect.after)
        return may_block, suspect.added > 0, max(ratio, 1 / ratio)

    def _runs_for(self, suspect: _Suspect) -> list[Run]:
        is_gross = self._is_gross(suspect.before, suspect.after)
        count = _LEAST_PROCESSES if is_gross and self._is_long(suspect) else _PAIRS
        return [Run(*suspect.part[:2], is_needed=is_gross)] * count

    def _is_long(self, suspect: _Suspect) -> bool:
        """Whether its test is, with its fixtures."""
        pairs = self._looks.get(suspect.part[:2]) or [self._survey.screened[suspect.part.test]]
        return min(pair.patch.microseconds for pair in pairs) > _LONG_MICROSECONDS

    def _blocks(self, suspect: _Suspect) -> bool:
        finding = Time().judge(self._line(suspect))
        return finding is not None and finding.blocks

    def _functions_run_by(self, test: str) -> list[str]:
        """Those that do the most work come first."""
        before, after = (side.reading for side in self._survey.screened[test])
        names = sorted(
            after.calls, key=lambda name: (before.times.of(name) - after.times.of(name), name not in after.lines)
        )
        return names[:MOST_FUNCTIONS] or sorted(after.in_fixtures)

    def _find_causes(self, found: list[_Suspect]) -> Asking[None]:
        changed, runs = self._survey.changed, {}
        for suspect in found:
            test, is_needed = suspect.part.test, self._blocks(suspect)
            for name in names if len(names := self._functions_run_by(test)) > 1 else ():
                count = 1 if self._is_long(suspect) else 3
                if is_needed or (test, name) not in runs:
                    runs[test, name] = [Run(test, Stopwatch({name}), is_needed=is_needed)] * count
        alone = yield from ask_in_groups(runs)
        for suspect in found:
            test = suspect.part.test
            costs = {
                name: (
                    min(pair.parent.reading.total for pair in pairs),
                    min(pair.patch.reading.total for pair in pairs),
                )
                for (own, name), pairs in alone.items()
                if own == test
            }
            # The function that was weighed may be one of several under this test that have moved.
            is_changed = suspect.shown_as in costs
            most = 1.5 * max(costs[suspect.shown_as]) if is_changed else float("inf")
            inside = {name: cost for name, cost in costs.items() if max(cost) <= most}
            alike = {name: cost for name, cost in inside.items() if abs(cost[1] - cost[0]) < 3 * abs(suspect.added)}
            suspect.causes = causes_among(changed, alike or inside, suspect.added) if costs else []
            suspect.causes = suspect.causes or suspected(changed, self._functions_run_by(test))
            suspect.evidence = list(self._evidence(suspect))

    def _evidence(self, suspect: _Suspect) -> Iterator[str]:
        before, after = (side.reading.calls for side in self._survey.screened[suspect.part.test])
        for name, target in self._survey.changed.targets.items() if suspect.added > 0 else ():
            short = name.partition("::")[2]
            if name in after and target.lost_its_cache:
                yield f"the cache of {short} was removed"
            is_a_cause = any(cause.function == target.change.function for cause in suspect.causes)
            if is_a_cause and after.get(name, 0) >= 2 * before.get(name, 0) > 0:
                yield f"{short} runs {after[name]:,} times, and ran {before[name]:,} on the parent"

    def _one_for_each_cause(self, suspects: list[_Suspect]) -> list[_Suspect]:
        return list(
            {tuple(cause.function for cause in one.causes) or one.shown_as: one for one in reversed(suspects)}.values()
        )

    def _cold_suspects(self) -> list[_Suspect]:
        """A test may be too slow to repeat, or pass only once in a process, or fill a cache on its first run."""
        changed, found = self._survey.changed, []
        for test, pair in self._survey.screened.items():
            before, after = (side.reading.times for side in pair)
            parts = [
                (Part(test, self._changed, None, name), before.of(name), after.of(name))
                for name in changed.on_both_trees
            ]
            if is_slow(pair) and not changed.has_a_dependency:
                parts.append((Part(test, WHOLE_BODY), before.body, after.body))
            for part, old, new in parts if test not in self._survey.timed_anyway else ():
                if self._is_gross(old + 50, new) and (is_slow(pair) or self._shows_only_at_first(part, old)):
                    suspect = _Suspect(
                        part,
                        old,
                        new,
                        part.function or "",
                        None if part.function in (None, *after.entry_points) else before.body,
                        True,
                    )
                    suspect.causes = suspected(
                        changed, [part.function] if part.function else self._functions_run_by(test)
                    )
                    suspect.evidence = list(self._evidence(suspect))
                    found += [suspect] * (suspect.added >= _SHARE_THAT_MATTERS * (suspect.within or 0))
        return self._one_for_each_cause(sorted(found, key=lambda one: (-one.ratio, one.after)))[-2:]

    def _shows_only_at_first(self, part: Part, at_first: float) -> bool:
        if part.test not in self._survey.chosen:
            return False
        if part.test in self._survey.run_only_once:
            return True
        later = [part.time_in(pair.parent) for pair in self._looks.get((part.test, self._changed), ())]
        return bool(later) and at_first > 5 * min(later) + 200

    def _weigh_in_fresh_processes(self, suspects: list[_Suspect]) -> None:
        """What a test chooses once for its process, as at import, is the same in all the repeats in that process."""
        for process in range(1, _MOST_PROCESSES + 1):
            if not (suspects := [suspect for suspect in suspects if self._is_open(suspect, process - 1)]):
                return
            runs = list(map(self._runs_in_a_fresh_process, suspects))
            results = iter(self._survey.processes.in_fresh_ones([run for own in runs for run in own]))
            for suspect, own in zip(list(suspects), runs, strict=True):
                if pairs := passed([next(results) for _ in own]):
                    suspect.samples.append(sample_of(suspect.part, pairs))
                elif process > len(suspect.samples) + 1:
                    suspects.remove(suspect)

    def _runs_in_a_fresh_process(self, suspect: _Suspect) -> list[Run]:
        count = 1 if suspect.is_cold or self._is_long(suspect) else 7 if suspect.after < 1000 else 3
        return [Run(*suspect.part[:2], is_warm=not suspect.is_cold, is_needed=True)] * count

    def _seen_again(self, suspects: list[_Suspect]) -> list[_Suspect]:
        """Returns those that one more pair of processes agrees with. A clear gain alone is not worth that pair."""
        if all(suspect.ratio < 0.5 for suspect in suspects):
            return suspects
        runs = [Run(*suspect.part[:2], is_needed=True) for suspect in suspects for _ in range(3)]
        results, agreed = self._survey.processes.in_fresh_ones(runs), []
        for number, suspect in enumerate(suspects):
            pairs = passed(results[3 * number : 3 * number + 3])
            if not pairs or math.log(ratio_of(*sample_of(suspect.part, pairs)[:2])) / math.log(suspect.ratio) > 0.4:
                agreed.append(suspect)
        return agreed

    def _is_open(self, suspect: _Suspect, processes: int) -> bool:
        gross = [self._is_gross(sample.parent, sample.patch) for sample in suspect.samples]
        if gross.count(False) > 1 or (suspect.is_cold and gross == [False]):
            return False
        return len(gross) < _MOST_PROCESSES if False in gross else processes < _LEAST_PROCESSES or len(gross) < 3

    def _line(self, suspect: _Suspect) -> Weighing:
        parent, patch, elsewhere = map(list, zip(*suspect.samples, strict=True))
        test = suspect.part.test
        return Weighing(
            check=test,
            metric=Time.name,
            unit="µs",
            function=suspect.shown_as,
            parent=parent,
            patch=patch,
            elsewhere=elsewhere,
            within=suspect.within,
            causes=suspect.causes,
            also_in=suspect.also_in,
            evidence=suspect.evidence,
            benchmark=self._survey.benchmark_for(test, *self._call_in(suspect)) if suspect.added > 0 else "",
            **self._limits._asdict(),
        )

    def _call_in(self, suspect: _Suspect) -> tuple[str, str]:
        """Returns the test's statement that shows it best, and the entry point that this calls."""
        if suspect.part.statement:
            return suspect.part.statement, suspect.shown_as
        for pair in self._looks.get((suspect.part.test, ENTRY_POINTS), ()):
            before, after = (side.reading.spans for side in pair)
            return max(after, key=lambda key: after[key] - before.get(key, 0), default=("", ""))
        return "", suspect.shown_as
