"""Weighing a test's entry points by a `Metric`, which measures one call: memory, or one of the project's own."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from ..record.decision import CostFinding
from ..record.events import Weighing
from ..weighing.runs import Instruments, Pair, Run
from . import judging
from .causes import MOST_FUNCTIONS, causes_among, suspected
from .judging import CONSTRUCTORS
from .metric import Metric, cost_of
from .screening import SLOW_MICROSECONDS, best_for_each_change
from .search import Asking, Limits, SearchedMetric, Survey, ask_in_groups, has_moved

_MOST_CALLS = 100
"""For each statement of the test."""
_MOST_SUSPECTS = 4
_PAIRS = 3


@dataclass
class Costs:
    unit: str
    limits: Limits
    highest: dict[str, tuple[float, str]] = field(default_factory=dict)
    """By the test's statement, the cost of its dearest call, and the function called."""
    of_fixtures: float = 0

    def apart_from(self, statement: str, function: str) -> float:
        """Returns the cost of all from which work may have moved to that call. For a method, that is any other call."""
        is_a_method = "." in function.partition("::")[2]
        others = (own for at, own in self.highest.items() if at != statement)
        return self.of_fixtures + sum(cost for cost, name in others if is_a_method or name.endswith(CONSTRUCTORS))


class Measuring(NamedTuple):
    metric: Metric | str | None
    """Or the name of one of the project's own. None asks for their names."""
    functions: Collection[str] | None = None
    with_fixtures: bool = False
    counts_lines: bool = False

    def _metric_in(self, instruments: Instruments) -> Metric | None:
        if not isinstance(self.metric, str):
            return self.metric
        return next((metric for metric in instruments.own_metrics() if metric.name == self.metric), None)

    @contextlib.contextmanager
    def setting_up(self, instruments: Instruments) -> Iterator[None]:
        end = _begin(metric) if self.with_fixtures and (metric := self._metric_in(instruments)) else float
        yield
        instruments.cost_of_fixtures = end()

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Costs | list[str]]:
        if (metric := self._metric_in(instruments)) is None:
            yield [own.name for own in instruments.own_metrics()]
            return
        costs = Costs(metric.unit, Limits(metric.listed_from, metric.blocks_from), {}, instruments.cost_of_fixtures)
        calls, measuring = Counter[str](), list[Callable[[], float]]()

        def opened(function: str) -> Callable[[], None] | None:
            calls[statement := instruments.places.statement_of_the_test()] += 1
            if measuring or calls[statement] > _MOST_CALLS:
                return None

            def close() -> None:
                costs.highest[statement] = max(costs.highest.get(statement, (0, "")), (measuring.pop()(), function))

            measuring.append(_begin(metric))
            return close

        with instruments.spans.heard_by(opened):
            yield costs


def _begin(metric: Metric) -> Callable[[], float]:
    """A metric wants to make the call, which is already under way. So it waits in a greenlet for the call to end."""
    import greenlet

    def in_place_of_the_call() -> None:
        waiting.parent.switch()

    def end() -> float:
        waiting.parent = greenlet.getcurrent()
        return float(early if waiting.dead else waiting.switch())

    waiting = greenlet.greenlet(lambda: cost_of(in_place_of_the_call, metric))
    waiting.gr_context = greenlet.getcurrent().gr_context
    early = waiting.switch()
    return end


class _Suspect(NamedTuple):
    test: str
    metric: Metric | str
    statement: str
    function: str
    limits: Limits
    unit: str
    before: float
    after: float

    @property
    def may_block(self) -> bool:
        limit = self.limits.blocks_from
        return limit is not None and self.after >= 0.9 * max(limit.ratio * self.before, self.before + limit.amount)

    @property
    def is_large(self) -> bool:
        """Whether it has risen by enough that a changed function inside it may block."""
        limit = self.limits.blocks_from
        return limit is not None and self.after >= 0.9 * (self.before + limit.amount)

    def elsewhere_in(self, pair: Pair) -> float:
        before, after = (side.reading.apart_from(self.statement, self.function) for side in pair)
        return float(after - before)

    def values_in(self, pair: Pair) -> tuple[float, float]:
        before, after = (side.reading.highest.get(self.statement, (0,))[0] for side in pair)
        return before, after


class PerCall(SearchedMetric):
    def __init__(self, metric: Metric | None) -> None:
        """None stands for the project's own metrics."""
        self._metric, self.name = metric, metric.name if metric else ""
        self.limits = Limits(metric.listed_from, metric.blocks_from) if metric else Limits(None, None)

    def search(self, survey: Survey) -> Asking[None]:
        metrics: dict[str, list[Metric | str]] = {}
        if self._metric is None and survey.has_own_metrics:
            names = yield from ask_in_groups({test: [Run(test, Measuring(None, ()))] for test in survey.chosen})
            metrics = {test: pairs[0].parent.reading for test, pairs in names.items()}
        elif self._metric and any(survey.limits_of(self.name, self.limits)):
            metrics = {test: [self._metric] for test in survey.chosen}
        needed = survey.must_be_tried(best_for_each_change(survey), SLOW_MICROSECONDS)
        looks = yield from ask_in_groups(
            {
                (test, one): [Run(test, Measuring(one), is_needed=test in needed)]
                for test in metrics
                for one in metrics[test]
            }
        )
        every = [
            suspect
            for (test, metric), (pair,) in looks.items()
            for suspect in self._suspects(survey, test, metric, pair)
        ]
        every.sort(key=lambda one: (one.may_block, one.after / (one.before or 1)), reverse=True)
        suspects = list({(one.metric, one.function): one for one in reversed(every)}.values())[::-1][:_MOST_SUSPECTS]
        runs: dict[tuple[_Suspect, str], list[Run]] = {}
        for suspect in suspects:
            run = Run(suspect.test, Measuring(suspect.metric, with_fixtures=True), is_needed=suspect.is_large)
            runs[suspect, ""] = [run] * _PAIRS
            names_run = self._functions_run_by(survey, suspect.test)
            may_block_inside = suspect.is_large and not suspect.may_block
            for name in names_run if len(names_run) > 1 or may_block_inside else ():
                runs[suspect, name] = [run._replace(meter=Measuring(suspect.metric, {name}))] * (1 + may_block_inside)
        results = yield from ask_in_groups(runs)
        for suspect in (suspect for suspect in suspects if (suspect, "") in results):
            alone = {name: pairs for (own, name), pairs in results.items() if own is suspect and name}
            others = {one.test for one in every if (one.metric, one.function) == (suspect.metric, suspect.function)}
            line = self._line(survey, suspect, results[suspect, ""], alone)
            survey.report(structs.replace(line, also_in=sorted(others - {suspect.test})))

    def _line(self, survey: Survey, suspect: _Suspect, pairs: list[Pair], alone: dict[str, list[Pair]]) -> Weighing:
        """Where the entry point is only listed, a changed function that has caused its rise may block by itself."""
        costs = {name: suspect.values_in(own[0]) for name, own in alone.items()}
        causes = causes_among(survey.changed, costs, suspect.after - suspect.before) if costs else []

        def line_of(function: str, own: list[Pair]) -> Weighing:
            parent, patch = map(list, zip(*map(suspect.values_in, own), strict=True))
            return Weighing(
                check=suspect.test,
                metric=suspect.metric if isinstance(suspect.metric, str) else self.name,
                unit=suspect.unit,
                function=function,
                parent=parent,
                patch=patch,
                elsewhere=list(map(suspect.elsewhere_in, pairs)),
                causes=causes or suspected(survey.changed, self._functions_run_by(survey, suspect.test)),
                **suspect.limits._asdict(),
            )

        blamed = {cause.function for cause in causes} & survey.changed.on_both_trees
        lines = [
            line_of(suspect.function, pairs),
            *(line_of(name, alone[name]) for name in alone if name in blamed and costs[name][0]),
        ]
        findings = list(map(self.judge, lines))
        blocking = (line for line, finding in zip(lines, findings, strict=True) if finding and finding.blocks)
        return next(blocking, lines[0]) if findings[0] else lines[0]

    def _functions_run_by(self, survey: Survey, test: str) -> list[str]:
        return list(survey.screened[test].patch.reading.calls)[:MOST_FUNCTIONS]

    def _suspects(self, survey: Survey, test: str, metric: Metric | str, pair: Pair) -> Iterator[_Suspect]:
        before, after = (side.reading for side in pair)
        if isinstance(before, Costs) and isinstance(after, Costs):
            limits = survey.limits_of(self.name, before.limits)  # the parent's, so that a patch cannot widen its own
            for statement in before.highest.keys() & after.highest.keys():
                (old, _), (new, function) = before.highest[statement], after.highest[statement]
                if has_moved(limits, old, new):
                    yield _Suspect(test, metric, statement, function, limits, before.unit, old, new)

    def judge(self, line: Weighing) -> CostFinding | None:
        return None if judging.has_only_moved(line) else judging.of_counts(line)
