"""The metrics that measure one call from a test: `memory`, at its peak, and those of the project's own."""

from collections.abc import Iterator

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample, Take, may_block
from pytest_maremark.costs.inside.measuring import Costs, Measuring, NamingMetrics
from pytest_maremark.costs.inside.runs import Pair
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, has_moved
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.measuring.timing.metric import MEMORY, Metric
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Weighing

_PAST_THE_PROFILE = "its tests are too long to profile to their end, and were not run again"


class _PerCall(SearchedMetric):
    def judge(self, line: Weighing) -> CostFinding | None:
        return None if judging.has_only_moved(line) else judging.of_counts(line)


class Memory(_PerCall):
    name = "memory"
    limits = thresholds.MEMORY

    def look(self, search: Search, limits: Limits) -> None:
        leads: list[Lead] = []
        for compared in (compared for compared in search.compared if compared.is_profiled):
            called = compared.patch.functions.keys() & search.changed.targets.keys()
            test = _Test(search, compared, MEMORY)
            if compared.patch.is_cut and not (compared.has_effects or compared.is_a_long_loop or search.cap.is_reached):
                leads += test.leads_of_a_look(limits)
                called |= compared.counted.changes if test.was_measured else set()
            else:
                leads += test.leads_of_the_profile(limits)
            search.account.note_done(called, self.name, "its peak was compared")
            if compared.patch.is_cut:
                search.account.note_gap(compared.counted.changes, _PAST_THE_PROFILE, self.name)
        search.follow_each(self, sorted(leads, key=lambda lead: judging.added_in(lead.line), reverse=True))


class ProjectsOwn(_PerCall):
    name = ""
    limits = Limits(None, None)

    def look(self, search: Search, limits: Limits) -> None:
        """No first run has read them, so each takes a run of its own, which a test with effects is spared."""
        leads: dict[str, list[Lead]] = {}
        for compared in search.compared if search.has_own_metrics else ():
            if compared.has_effects or not compared.is_profiled or search.cap.is_reached:
                continue
            names = compared.sessions.on_one_tree(0, compared.test, NamingMetrics())
            for name in names.reading if names else ():
                test = _Test(search, compared, name)
                leads.setdefault(name, []).extend(test.leads_of_a_look(None))
                if test.was_measured:
                    search.account.note_done(compared.patch.functions, name, "it was measured")
        for own in leads.values():
            search.follow_each(self, own)


class _Test:
    def __init__(self, search: Search, compared: Compared, metric: Metric | str) -> None:
        self._search, self._compared, self._metric = search, compared, metric
        self._name = metric if isinstance(metric, str) else metric.name
        self._pairs: dict[Measuring, list[Pair]] = {}
        self.was_measured = False

    def leads_of_the_profile(self, limits: Limits) -> Iterator[Lead]:
        parent, patch = self._compared.parent, self._compared.patch
        for statement in sorted({at for at, _ in parent.entries} & {at for at, _ in patch.entries}):
            old, new = (
                {name: one for (at, name), one in side.entries.items() if at == statement} for side in (parent, patch)
            )
            function = max(sorted(new), key=lambda name: new[name].peak_bytes)
            suspects = sorted({name for usage in new.values() for name in usage.changed})
            peaks = [(max(usage.peak_bytes for usage in old.values()), new[function].peak_bytes)]
            # What only a first run allocates may hide a changed function's rise in the peak of the whole call.
            peaks += [
                (parent.of(name).peak_bytes, patch.of(name).peak_bytes) for name in suspects if name in parent.functions
            ]
            before, after = max(peaks, key=lambda pair: abs(pair[1] - pair[0]))
            is_large = limits.blocks_from is not None and after - before >= limits.blocks_from.amount / 2
            if is_large or (has_moved(thresholds.HIGHER_PEAK, before, after) and not self._compared.has_effects):
                look = Sample(before, after)
                yield from self._leads(statement, function, look, limits, MEMORY.unit, suspects, is_large=is_large)

    def leads_of_a_look(self, limits: Limits | None) -> Iterator[Lead]:
        """Without `limits`, the parent's metric has them, so that a patch cannot widen its own."""
        compared = self._compared
        looks = compared.sessions.repeat(compared.test, Measuring(self._metric, compared.entry_points), 1, at_once=True)
        self.was_measured = bool(looks)
        for look in looks:
            old: Costs = look.parent.reading
            new: Costs = look.patch.reading
            limits = limits or Limits(old.listed_from, old.blocks_from)
            targets = self._search.changed.targets.keys()
            suspects = sorted(targets & {*compared.patch.functions, *compared.counted.changes})
            for statement in sorted(old.highest.keys() & new.highest.keys()):
                before, (after, function) = old.at(statement), new.highest[statement]
                if any(has_moved(limit, before, after) for limit in limits):
                    is_large = limits.blocks_from is not None and after - before >= limits.blocks_from.amount / 2
                    sample = Sample(before, after)
                    yield from self._leads(statement, function, sample, limits, old.unit, suspects, is_large=is_large)

    def _leads(
        self,
        statement: str,
        function: str,
        look: Sample,
        limits: Limits,
        unit: str,
        suspects: list[str],
        is_large: bool,
    ) -> Iterator[Lead]:
        """Yields one for the call from the test. If that is only listed, a changed function in it may still block."""
        compared, meter = self._compared, Measuring(self._metric, self._compared.entry_points, with_fixtures=True)

        def take(count: int) -> list[Sample]:
            return [_sample_of(pair, statement, function) for pair in self._take(meter, count)]

        def lead_for(name: str, own_take: Take) -> Lead:
            line = first_line(self._name, compared.test, look.parent, look.patch, limits, unit=unit, function=name)
            own_suspects = suspects if own_take is take else [name]
            return Lead(line, own_take, False, is_large, own_suspects, lambda name: self._alone(name, statement))

        yield lead_for(function, take)
        for name in suspects if is_large else ():
            before, after = compared.parent.of(name).peak_bytes, compared.patch.of(name).peak_bytes
            is_inner = name != function and name in self._search.changed.on_both_trees
            if is_inner and (may_block(limits, before, after) or compared.patch.is_cut):
                yield lead_for(name, lambda count, name=name: self._inside(name, statement, take(count)))  # type: ignore[misc]

    def _take(self, meter: Measuring, count: int) -> list[Pair]:
        """Counts repeat, so all leads of one test share their pairs."""
        if meter not in self._pairs:
            at_once = not self._compared.counted.starts_a_process
            self._pairs[meter] = self._compared.sessions.repeat(self._compared.test, meter, count, at_once=at_once)
        return self._pairs[meter]

    def _alone(self, function: str, statement: str) -> Sample | None:
        for pair in self._take(Measuring(self._metric, frozenset([function])), thresholds.COUNTED_PAIRS):
            return Sample(pair.parent.reading.at(statement), pair.patch.reading.at(statement))
        return None

    def _inside(self, function: str, statement: str, around: list[Sample]) -> list[Sample]:
        """What the call around it did not gain has only moved into this function."""
        samples = []
        pairs = self._take(Measuring(self._metric, frozenset([function])), len(around)) if around else []
        for pair, outer in zip(pairs, around, strict=False):
            before, after = pair.parent.reading.at(statement), pair.patch.reading.at(statement)
            moved_in = (after - before) - (outer.patch - outer.parent)
            samples += [Sample(before, after, outer.elsewhere - moved_in)] if before else []
        return samples


def _sample_of(pair: Pair, statement: str, function: str) -> Sample:
    old: Costs = pair.parent.reading
    new: Costs = pair.patch.reading
    elsewhere = _apart_from(new, statement, function) - _apart_from(old, statement, function)
    return Sample(old.at(statement), new.at(statement), elsewhere)


def _apart_from(costs: Costs, statement: str, function: str) -> float:
    """Returns the cost of all from which work may have moved to that call. For a method, that is any other call."""
    is_a_method = "." in function.partition("::")[2]
    others = [own for at, own in costs.highest.items() if at != statement]
    return costs.of_fixtures + sum(cost for cost, name in others if is_a_method or name.endswith(judging.CONSTRUCTORS))
