"""From a recipe that seems to part the trees to a line of the record: fresh samples, the cause, and a short input."""

import functools
from typing import Any

from msgspec import structs

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.blaming import blame
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, limits_of
from pytest_maremark.costs.thresholds import STEP_SECONDS, Limits
from pytest_maremark.record.events import Rise, Weighing
from pytest_maremark.record.public import PublicText

from .curves import Curve, is_rising
from .proposals import FILLERS
from .recipes import MOST_IN_SOURCE, Piece, Recipe, expression_of, in_words
from .slots import Slot
from .subjects import Subject, size_of
from .trials import Outcome, Trying, Writing

_POINTS_OF_A_CURVE, _PAIRS_OF_A_POINT = 4, 2
_SMALL_COUNT = 8
"""What fails with fewer repeats than this has the wrong shape, as a version of five numbers has."""
_TELLING_SIZE = 2**14
"""At which the parent's own rate shows."""
_ORDERS = ("distinct in their first field", "reversed", "shuffled")


class Findings:
    def __init__(self, metric: SearchedMetric, time: SearchedMetric, search: Search, limits: Limits) -> None:
        """`time` is the metric that gets a slowdown which does not grow."""
        self._metric, self._time, self._search, self._limits = metric, time, search, limits
        self.least = limits.listed_from or limits.blocks_from or Rise()
        self.explained: set[str] = set()
        """The changed functions that have a finding."""
        self._constant_factors: list[tuple[KeptCall, Weighing]] = []

    def report_constant_factors(self) -> None:
        """Those of a change that blocks for another reason would only say the same again."""
        search = self._search
        for call, line in self._constant_factors:
            changes = {search.changed.targets[name].change.function for name in call.changed}
            if self.explained.isdisjoint(call.changed) and search.blocked_for.isdisjoint(changes):
                search.report(self._time, line)

    def note_a_constant_factor(self, subject: Subject, recipe: Recipe, point: tuple[int, float, float]) -> None:
        """A test's own input may be too small to show it. It is only listed, since no test has this input."""
        listed_from = limits_of(self._time.name, self._time.limits, self._search.settings).listed_from
        if not listed_from:
            return
        limit, (count, before, after) = Rise(thresholds.PROCESS_BIAS * listed_from.ratio, listed_from.amount), point
        if not limit.lies_between(before, after):
            return
        lead = self._lead(self._time.name, subject, recipe, point, Limits(limit, None))
        line = self._search.follow(self._time, lead)
        if line and min(line.patch) > min(line.parent):
            subject.is_slower = True
            evidence = self._about(subject, recipe, count)["evidence"]
            self._constant_factors.append((subject.call, structs.replace(line, evidence=evidence)))

    def confirm(self, subject: Subject, recipe: Recipe, found: Curve) -> bool:
        """The curve is taken anew too, since the search chose this recipe for what its own samples said."""
        curve = []
        for count, _, _ in found[-_POINTS_OF_A_CURVE:]:
            if not (samples := self._samples(subject, recipe, count, _PAIRS_OF_A_POINT)):
                return False
            curve.append(
                (size_of(recipe, count), min(one.parent for one in samples), min(one.patch for one in samples))
            )
        lead = self._lead(self._metric.name, subject, recipe, found[-1], self._limits)
        lead.line = structs.replace(lead.line, curve=curve)
        lead.complete = functools.partial(self._completed, subject, recipe, found[-1][0])
        if not (is_rising(curve) and (line := self._search.follow(self._metric, lead))):
            return False
        self._search.report(self._metric, line)
        blamed, targets = {cause.function for cause in line.causes}, self._search.changed.targets
        named = {name for name in subject.call.changed if targets[name].change.function in blamed}
        self.explained |= named or subject.call.changed
        return True

    def _lead(
        self, metric: str, subject: Subject, recipe: Recipe, point: tuple[int, float, float], limits: Limits
    ) -> Lead:
        call, (count, before, after) = subject.call, point

        def cost_under(function: str) -> Sample | None:
            old, new = subject.pair(recipe, count, frozenset([function]))
            is_whole = isinstance(old, Outcome) and isinstance(new, Outcome)
            return Sample(old.in_changed_code, new.in_changed_code) if is_whole else None

        return Lead(
            line=first_line(metric, call.test, before, after, limits, unit="µs", function=call.function),
            take=functools.partial(self._samples, subject, recipe, count),
            is_timed=True,
            may_block=limits.blocks_from is not None,
            suspects=sorted(call.changed),
            cost_under=cost_under,
        )

    def _completed(self, subject: Subject, recipe: Recipe, count: int, line: Weighing) -> Weighing:
        recipe = self._shortest(subject, recipe, count, min(line.patch))
        larger = max(4 * count, _TELLING_SIZE // recipe.width)
        ((far,),) = subject.call.try_on([0], [Trying(subject.names, recipe, larger, frozenset())], STEP_SECONDS / 3)
        further = (size_of(recipe, larger), far.microseconds) if isinstance(far, Outcome) and not far.raised else None
        return structs.replace(line, parent_further=further, **self._about(subject, recipe, count))

    def _samples(self, subject: Subject, recipe: Recipe, count: int, pairs: int) -> list[Sample]:
        results = [subject.pair(recipe, count, frozenset()) for _ in range(pairs)]
        is_whole = all(isinstance(result, Outcome) for pair in results for result in pair)
        return [Sample(old.microseconds, new.microseconds) for old, new in results] if is_whole else []

    def _shortest(self, subject: Subject, recipe: Recipe, count: int, microseconds: float) -> Recipe:
        """Leaves out the pieces of a text, or the order of items, where they make no difference."""
        plain = recipe._replace(
            parts=tuple((path, "distinct" if how in _ORDERS else how) for path, how in recipe.parts)
        )
        if plain != recipe and self._shows_the_same(subject, plain, count, microseconds):
            return plain
        if len(recipe.parts) == 1 and not isinstance(pieces := recipe.parts[0][1], str):
            for place in (place for place, piece in enumerate(pieces) if not piece.repeats and len(piece.text) > 3):
                fewer = (*pieces[:place], Piece(""), *pieces[place + 1 :])
                if self._shows_the_same(
                    subject, shorter := Recipe(((recipe.parts[0][0], fewer),)), count, microseconds
                ):
                    recipe, pieces = shorter, fewer
        return recipe

    def _shows_the_same(self, subject: Subject, recipe: Recipe, count: int, microseconds: float) -> bool:
        pairs = self._samples(subject, recipe, count, 1)
        return any(0.7 < pair[1] / microseconds < 1.5 and self.least.lies_between(*pair[:2]) for pair in pairs)

    def _about(self, subject: Subject, recipe: Recipe, count: int) -> dict[str, Any]:
        call, slots = subject.call, {slot.path: slot for slot in subject.slots}
        self._declare_made_up_texts(subject, recipe, count)
        name, words = call.function.partition("::")[2], "; ".join(in_words(recipe, count, slots))
        ((source,),) = call.try_on([1], [Writing(recipe, count)], STEP_SECONDS)
        if not str(source).startswith("from "):
            lines = [f"def test_{name.rpartition('.')[2].strip('_')}_growth(bench):", f"bench({name}, ...)"]
            lines.insert(1, f"# as {call.test.rstrip(':').rpartition('::')[2]} calls it, but with {words}")
            source = "\n    ".join(lines)
        return {"evidence": [f"input of {name}: {words}"], "benchmark": source}

    def _declare_made_up_texts(self, subject: Subject, recipe: Recipe, count: int) -> None:
        """A recipe's pieces are cut from the test's own text, and from texts for patterns, so they are as public."""
        public, slots = self._search.public, {slot.path: slot for slot in subject.slots}
        public.add(*FILLERS, str(count))
        if not all(slow.is_made_up for slow in subject.slow_texts):
            return
        for path, pieces in recipe.parts:
            slot = slots[path]
            if not isinstance(pieces, str) and _is_public(slot, public):
                public.add(expression_of(pieces, count, is_bytes=slot.is_bytes, most=MOST_IN_SOURCE))

    def note_failure(self, subject: Subject, recipe: Recipe, count: int, error: str) -> None:
        """It is of the input's size only if a small form of the same input passes."""

        def errors_at(size: int) -> list[str]:
            return [getattr(outcome, "raised", "?") for outcome in subject.pair(recipe, size, frozenset())]

        if subject.has_raised or count <= _SMALL_COUNT:
            return
        passes, fails, subject.has_raised = _SMALL_COUNT, count, True
        if (errors_at(passes), errors_at(fails)) != (["", ""], ["", error]):
            return
        while fails > passes * 1.1 + 1:
            middle = (passes + fails) // 2
            passes, fails = (passes, middle) if errors_at(middle)[1] else (middle, fails)
        call, (parent, patch) = subject.call, ([float(size_of(recipe, size))] for size in (count, passes))
        evidence = [
            f"the patch raises {error} on an input that the parent handles",
            *self._about(subject, recipe, count)["evidence"],
        ]
        line = Weighing(check=call.test, metric=self._metric.name, function=call.function, parent=parent, patch=patch)
        causes = blame(self._search.changed, sorted(call.changed), 0, None)
        self._search.report(self._metric, structs.replace(line, causes=causes, evidence=evidence))


def _is_public(slot: Slot, public: PublicText) -> bool:
    """Line by line, since tests often join their texts from lines. The last of a long text may have been cut."""
    text = slot.text or ""
    ending = "..." if len(text) < slot.length else ""
    return all(map(public.holds, (text + ending).splitlines()))
