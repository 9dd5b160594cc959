"""From a recipe that seems to part the trees to a line of the record: fresh samples, the cause, and a short input."""

from typing import Any

from msgspec import structs

from ...record.events import Rise, Weighing
from ...record.public import PublicText
from ..causes import MOST_FUNCTIONS, causes_among, suspected
from ..search import KeptCall, Limits, SearchedMetric, Survey
from ..time import Time
from .curves import Curve
from .proposals import FILLERS
from .recipes import MOST_IN_SOURCE, Piece, Recipe, expression_of, in_words
from .slots import Slot
from .subjects import STEP_S, Subject, size_of
from .trials import Outcome, Trying, Writing

_PAIRS = 6
_PROCESS_BIAS = 1.1
"""All trials of one tree are forks of one process, and share the luck of its memory."""
_SMALL_COUNT = 8
"""What fails with fewer repeats than this has the wrong shape, as a version of five numbers has."""
_TELLING_SIZE = 2**14
"""At which the parent's own rate shows."""
_ORDERS = ("distinct in their first field", "reversed", "shuffled")


class Findings:
    def __init__(self, metric: SearchedMetric, survey: Survey, limits: Limits, least: Rise) -> None:
        self._metric, self._survey, self._limits, self.least = metric, survey, limits, least
        self.explained: set[str] = set()
        """The changed functions that have a finding."""
        self._constant_factors: list[tuple[KeptCall, Weighing]] = []

    def report_constant_factors(self) -> None:
        for call, line in self._constant_factors:
            if self.explained.isdisjoint(call.changed) and not self._survey.has_found_a_block:
                self._survey.report(line)

    def note_a_constant_factor(self, subject: Subject, recipe: Recipe, count: int) -> None:
        """A test's own input may be too small to show it. It is only listed, since no test has this input."""
        if not (listed_from := self._survey.limits_of(Time.name, Time.limits).listed_from):
            return
        call, limit = subject.call, Rise(_PROCESS_BIAS * listed_from.ratio, listed_from.amount)
        looks = (self._samples(subject, recipe, count, 1) for _ in range(2))
        subject.is_slower = all(look and limit.lies_between(*look[0]) for look in looks)
        if subject.is_slower and (samples := self._samples(subject, recipe, count, _PAIRS)):
            parent, patch = map(list, zip(*samples, strict=True))
            line = Weighing(
                check=call.test, metric=Time.name, unit="µs", function=call.function, parent=parent, patch=patch
            )
            evidence, causes = (
                self._about(subject, recipe, count)["evidence"],
                suspected(self._survey.changed, call.changed),
            )
            self._constant_factors.append(
                (call, structs.replace(line, listed_from=limit, causes=causes, evidence=evidence))
            )

    def confirm(self, subject: Subject, recipe: Recipe, found: Curve) -> bool:
        """With fresh samples, since the search chose this recipe for what its own said."""
        count = found[-1][0]
        samples = {own: self._samples(subject, recipe, own, _PAIRS if own == count else 2) for own, *_ in found[-4:]}
        if not all(samples.values()):
            return False
        call, changed, (parent, patch) = (
            subject.call,
            self._survey.changed,
            map(list, zip(*samples[count], strict=True)),
        )
        curve = [(size_of(recipe, own), *map(min, zip(*pairs, strict=True))) for own, pairs in samples.items()]
        line = Weighing(
            check=call.test, metric=self._metric.name, unit="µs", function=call.function, parent=parent, patch=patch
        )
        line = structs.replace(line, curve=curve, **self._limits._asdict())
        if not self._metric.judge(line):
            return False
        recipe, names = self._shortest(subject, recipe, count, min(patch)), sorted(call.changed)[:MOST_FUNCTIONS]
        alone = {name: subject.pair(recipe, count, frozenset([name])) for name in names if len(names) > 1}
        costs = {
            name: (old.in_changed_code, new.in_changed_code)
            for name, (old, new) in alone.items()
            if isinstance(old, Outcome) and isinstance(new, Outcome)
        }
        causes = causes_among(changed, costs, min(patch) - min(parent)) if costs else suspected(changed, names)
        larger = max(4 * count, _TELLING_SIZE // recipe.width)
        ((far,),) = call.try_on([0], [Trying(subject.names, recipe, larger, frozenset())], STEP_S / 3)
        further = (size_of(recipe, larger), far.microseconds) if isinstance(far, Outcome) and not far.raised else None
        self._survey.report(
            structs.replace(line, causes=causes, parent_further=further, **self._about(subject, recipe, count))
        )
        blamed = {cause.function for cause in causes}
        self.explained |= {name for name in names if changed.targets[name].change.function in blamed} or set(names)
        return True

    def _samples(self, subject: Subject, recipe: Recipe, count: int, pairs: int) -> list[tuple[float, float]]:
        results = [subject.pair(recipe, count, frozenset()) for _ in range(pairs)]
        is_whole = all(isinstance(result, Outcome) for pair in results for result in pair)
        return [(old.microseconds, new.microseconds) for old, new in results] if is_whole else []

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
        return any(0.7 < pair[1] / microseconds < 1.5 and self.least.lies_between(*pair) for pair in pairs)

    def _about(self, subject: Subject, recipe: Recipe, count: int) -> dict[str, Any]:
        call, slots = subject.call, {slot.path: slot for slot in subject.slots}
        self._declare_made_up_texts(subject, recipe, count)
        name, words = call.function.partition("::")[2], "; ".join(in_words(recipe, count, slots))
        ((source,),) = call.try_on([1], [Writing(recipe, count)], STEP_S)
        if not str(source).startswith("from "):
            lines = [f"def test_{name.rpartition('.')[2].strip('_')}_growth(bench):", f"bench({name}, ...)"]
            lines.insert(1, f"# as {call.test.rstrip(':').rpartition('::')[2]} calls it, but with {words}")
            source = "\n    ".join(lines)
        return {"evidence": [f"input of {name}: {words}"], "benchmark": source}

    def _declare_made_up_texts(self, subject: Subject, recipe: Recipe, count: int) -> None:
        """A recipe's pieces are cut from the test's own text, and from texts for patterns, so they are as public."""
        public, slots = self._survey.public, {slot.path: slot for slot in subject.slots}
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
        self._survey.report(
            structs.replace(line, causes=suspected(self._survey.changed, call.changed), evidence=evidence)
        )


def _is_public(slot: Slot, public: PublicText) -> bool:
    """Line by line, since tests often join their texts from lines. The last of a long text may have been cut."""
    text = slot.text or ""
    ending = "..." if len(text) < slot.length else ""
    return all(map(public.holds, (text + ending).splitlines()))
