"""The metric `growth`: how much faster than the parent's the patch's time rises as a test's input gets larger.

The search tries many recipes at one size on both trees. Where the patch is behind, or its changed lines run most often,
the size is doubled until the two trees part or are seen to stay together.
"""

import itertools
import math
from typing import Any

from msgspec import structs

from ..record.decision import CostFinding
from ..record.events import Rise, Weighing
from ..weighing.kept_calls import TIMED_OUT
from . import judging
from .causes import MOST_FUNCTIONS, causes_among, suspected
from .enlarging.curves import SUPERLINEAR, Curve, exponent, exponents, is_rising, rate_of
from .enlarging.proposals import Proposer
from .enlarging.recipes import Piece, Recipe, in_words
from .enlarging.subjects import MOST_FOLLOWED, TRIAL_S, Subject, Tried, first_count, size_of
from .enlarging.trials import Describing, Outcome, Trying, Writing
from .judging import ratio_of
from .search import KeptCall, Limits, SearchedMetric, Survey
from .time import Time

_LEAST_SHARE = 0.1
"""Of the budget. It gets this even if the other metrics have spent all."""
_SHARE_OF_THE_BUDGET, _SHARE_LEFT_OVER = 0.5, 0.2
_LARGEST_SIZE = 2**18
"""In characters or items."""
_BATCH, _MOST_RECIPES = 12, 1500
"""For each call."""
_STEP_S = 2.5
_PAIRS = 6

_PROCESS_BIAS = 1.1
"""All trials of one tree are forks of one process, and share the luck of its memory."""
_FORBIDDEN = ("PermissionError", "OSError", "OperationalError")
_NOT_THE_PATCHS = ("", "MemoryError", *_FORBIDDEN)
"""The sandbox may cause these."""
_ORDERS = ("distinct in their first field", "reversed", "shuffled")


class Growth(SearchedMetric):
    name, needs_calls = "growth", True
    limits = Limits(None, Rise(3, 20_000))

    def follow_up(self, survey: Survey) -> None:
        limits = survey.limits_of(self.name, self.limits)
        if least := limits.listed_from or limits.blocks_from:
            _Search(survey, limits, least).run()

    def judge(self, line: Weighing) -> CostFinding | None:
        if not line.curve:
            return judging.finding_of(line, is_dearer=True, blocks=False, detail="the largest input that it handles")
        if not is_rising(line.curve):
            return None
        before, after = exponents(line.curve)
        if line.parent_further:
            (small, earlier, _), (large, later) = line.curve[-1], line.parent_further
            before = exponent(small, earlier, large, later)
        rates = f"{rate_of(before)} -> {rate_of(after)}"
        finding = judging.of_times(line, detail=rates, curve=line.curve)
        return finding if finding and finding.reason == "costs_more" else None


class _Search:
    def __init__(self, survey: Survey, limits: Limits, least: Rise) -> None:
        self._survey, self._limits, self._least = survey, limits, least
        self._explained: set[str] = set()
        self._constant_factors: list[tuple[KeptCall, Weighing]] = []
        share, left = _SHARE_OF_THE_BUDGET / (4 if survey.has_found_a_block else 1), survey.seconds_left()
        stop_at = max(left - share * survey.seconds, min(_SHARE_LEFT_OVER * survey.seconds, left / 3), 0)
        self._stop_at = min(stop_at, left - _LEAST_SHARE * survey.seconds)

    @property
    def _has_time(self) -> bool:
        return self._survey.seconds_left() > self._stop_at

    def run(self) -> None:
        """Half of the time goes to new recipes, and half to following the most promising ones."""
        survey, trying, following = self._survey, 0.0, 0.0
        subjects = [subject for call in survey.calls if call.function and (subject := self._subject_of(call))]
        while self._has_time:
            subjects = [subject for subject in subjects if self._explained.isdisjoint(subject.call.changed)]
            best = max((subject for subject in subjects if subject.promise), key=lambda one: one.promise, default=None)
            untried, began = [subject for subject in subjects if subject.recipes], survey.seconds_left()
            if best and (not untried or following < trying * (1 if best.waiting[-1].lead else 0.4)):
                best.followed += 1
                self._follow(best, best.waiting.pop())
                following += began - survey.seconds_left()
            elif untried:
                # A call that has shown a lead gets more of the time.
                subject = min(untried, key=lambda one: one.seconds / (3 if one.best and one.best[-1].lead else 1))
                subject.recipes = subject.recipes if self._try_a_batch(subject) else None
                subject.seconds += (spent := began - survey.seconds_left())
                trying += spent
            else:
                break
        for call, line in self._constant_factors:
            if self._explained.isdisjoint(call.changed) and not survey.has_found_a_block:
                survey.report(line)

    def _subject_of(self, call: KeptCall) -> Subject | None:
        ((patch,),) = call.try_on([1], [Describing()], _STEP_S)
        ((parent,),) = call.try_on([0], [Describing(patch[0])], _STEP_S) if isinstance(patch, tuple) else ((None,),)
        if not isinstance(parent, tuple):
            return None
        (_, before), (names, after) = parent, patch
        alike, changed = {(slot.path, slot.text, slot.length) for slot in before}, self._survey.changed
        slots = [slot for slot in after if (slot.path, slot.text, slot.length) in alike]
        # A recipe cuts a text into pieces, and those of a secret would no longer be masked.
        slots = [
            slot._replace(text="a") if slot.text and self._survey.mask(slot.text) != slot.text else slot
            for slot in slots
        ]
        literals = [
            *changed.literals,
            *(text for name in sorted(call.changed) for text in changed.targets[name].literals),
        ]
        has_an_object = any(slot.path[0][1] == "self" for slot in after)
        proposer = Proposer(slots, list(dict.fromkeys(literals)), len(call.test), has_an_object=has_an_object)
        return Subject(call, names, slots, proposer, proposer.recipes())

    def _try_a_batch(self, subject: Subject) -> bool:
        """Returns whether there is more to try."""
        best = subject.best if len(subject.seen) > 3 * _BATCH else []
        recipes = [recipe for tried in best for _ in range(2) if (recipe := subject.proposer.variant_of(tried.recipe))]
        recipes += (fresh := list(itertools.islice(subject.recipes or (), _BATCH - len(recipes))))
        recipes = [recipe for recipe in dict.fromkeys(recipes) if recipe not in subject.seen]
        subject.seen.update(recipes)
        recipes.sort(key=lambda recipe: (not recipe.only_replaces_texts, recipe.calls))
        trials = [Trying(subject.names, one, first_count(one), None, not one.only_replaces_texts) for one in recipes]
        # The first call in a fork pays for the pages that it touches.
        results = subject.call.try_on(
            [0, 1], [Trying(subject.names, Recipe(), 0, None, needs_a_fresh_fork=False), *trials], TRIAL_S
        )
        if not all(isinstance(own[0], Outcome) for own in results):
            return False
        if results[1][0].raised in _FORBIDDEN:
            self._survey.forbidden.add(subject.call.function)
            return False
        for recipe, old, new in zip(recipes, results[0][1:], results[1][1:], strict=False):
            if isinstance(old, Outcome) and (new == TIMED_OUT or isinstance(new, Outcome)):
                subject.waiting.append(tried := Tried(recipe, old, None if new == TIMED_OUT else new))
                if (
                    tried.patch
                    and tried.patch.raised not in _NOT_THE_PATCHS
                    and not (old.raised or results[1][0].raised)
                ):
                    self._note_failure(subject, recipe, first_count(recipe), tried.patch.raised)
        subject.waiting = sorted(subject.waiting, key=lambda tried: tried.promise)[-MOST_FOLLOWED:]
        subject.best = sorted({*subject.best, *subject.waiting}, key=lambda tried: tried.promise)[-3:]
        # A change that no larger input makes busier is given up early.
        is_idle = len(subject.seen) > 10 * _BATCH and all(tried.promise < 100 for tried in subject.best)
        return bool(fresh and recipes) and len(subject.seen) < _MOST_RECIPES and not is_idle

    def _pair(self, subject: Subject, recipe: Recipe, count: int, functions: frozenset[str] = frozenset()) -> list[Any]:
        return [
            own[0] for own in subject.call.try_on([0, 1], [Trying(subject.names, recipe, count, functions)], _STEP_S)
        ]

    def _follow(self, subject: Subject, tried: Tried) -> None:
        """Doubles the size. Where the time rises so steeply that this would take too long, it takes smaller steps."""
        curve: Curve = []
        recipe, count, factor, attempts = tried.recipe, first_count(tried.recipe) if tried.patch else 2, 2.0, 0
        while count * recipe.width <= _LARGEST_SIZE and len(curve) < 40 and attempts < 2:
            old, new = self._pair(subject, recipe, count)
            if new == TIMED_OUT and curve and factor > 1.1:
                factor **= 0.25
                count = math.ceil(curve[-1][0] * factor)
                continue
            if not (isinstance(old, Outcome) and isinstance(new, Outcome)) or old.raised in _NOT_THE_PATCHS[1:]:
                return
            if new.raised not in _NOT_THE_PATCHS and not old.raised:
                self._note_failure(subject, recipe, count, new.raised)
                return
            curve.append((count, old.microseconds, new.microseconds))
            ratio, (before, after) = ratio_of(*curve[-1][1:]), exponents(curve)
            # One more pass over a text costs what making that text did. One over a collection may replace a lookup.
            is_a_scan = old.raised == new.raised and all(isinstance(how, str) for _, how in recipe.parts)
            is_steeper = is_rising(curve) and (after >= SUPERLINEAR or is_a_scan)
            if is_steeper and self._least.lies_between(1.1 * old.microseconds, 0.9 * new.microseconds):
                attempts += 1
                if self._confirm(subject, recipe, curve):
                    return
            if 2000 < new.microseconds < 40_000 and old.raised == new.raised and not (is_steeper or subject.is_slower):
                self._note_a_constant_factor(subject, recipe, curve)
            is_parting = ratio > 1.3 and (len(curve) < 3 or after > before + 0.2 or after > 1.2)
            patience = 600_000 if is_parting and ratio > 2 else 150_000 if is_parting else 40_000
            if new.microseconds > patience or not (self._has_time or (is_parting and ratio > 2)):
                return
            factor = min(factor, 8 ** (1 / after)) if after > 3 and new.microseconds > 1000 else factor
            count = math.ceil(count * factor)

    def _note_a_constant_factor(self, subject: Subject, recipe: Recipe, curve: Curve) -> None:
        """A test's own input may be too small to show it. It is only listed, since no test has this input."""
        listed_from, ratios = (
            self._survey.limits_of(Time.name, Time.limits).listed_from,
            [ratio_of(*own[1:]) for own in curve[-2:]],
        )
        if not (listed_from and len(ratios) == 2 and min(ratios) > _PROCESS_BIAS * listed_from.ratio):
            return
        call, count, subject.is_slower = subject.call, curve[-1][0], True
        if samples := self._samples(subject, recipe, count, _PAIRS):
            parent, patch = map(list, zip(*samples, strict=True))
            line = Weighing(
                check=call.test, metric=Time.name, unit="µs", function=call.function, parent=parent, patch=patch
            )
            evidence, causes = (
                self._about(subject, recipe, count)["evidence"],
                suspected(self._survey.changed, call.changed),
            )
            limit = Rise(_PROCESS_BIAS * listed_from.ratio, listed_from.amount)
            self._constant_factors.append(
                (call, structs.replace(line, listed_from=limit, causes=causes, evidence=evidence))
            )

    def _confirm(self, subject: Subject, recipe: Recipe, found: Curve) -> bool:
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
            check=call.test, metric=Growth.name, unit="µs", function=call.function, parent=parent, patch=patch
        )
        line = structs.replace(line, curve=curve, **self._limits._asdict())
        if not Growth().judge(line):
            return False
        recipe, names = self._shortest(subject, recipe, count, min(patch)), sorted(call.changed)[:MOST_FUNCTIONS]
        alone = {name: self._pair(subject, recipe, count, frozenset([name])) for name in names if len(names) > 1}
        costs = {
            name: (old.in_changed_code, new.in_changed_code)
            for name, (old, new) in alone.items()
            if isinstance(old, Outcome) and isinstance(new, Outcome)
        }
        causes = causes_among(changed, costs, min(patch) - min(parent)) if costs else suspected(changed, names)
        larger = max(4 * count, _LARGEST_SIZE // 16 // recipe.width)
        ((far,),) = call.try_on([0], [Trying(subject.names, recipe, larger, frozenset())], _STEP_S / 3)
        further = (size_of(recipe, larger), far.microseconds) if isinstance(far, Outcome) and not far.raised else None
        self._survey.report(
            structs.replace(line, causes=causes, parent_further=further, **self._about(subject, recipe, count))
        )
        blamed = {cause.function for cause in causes}
        self._explained |= {name for name in names if changed.targets[name].change.function in blamed} or set(names)
        return True

    def _samples(self, subject: Subject, recipe: Recipe, count: int, pairs: int) -> list[tuple[float, float]]:
        results = [self._pair(subject, recipe, count) for _ in range(pairs)]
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
        return any(0.7 < pair[1] / microseconds < 1.5 and self._least.lies_between(*pair) for pair in pairs)

    def _about(self, subject: Subject, recipe: Recipe, count: int) -> dict[str, Any]:
        call, slots = subject.call, {slot.path: slot for slot in subject.slots}
        name, words = call.function.partition("::")[2], "; ".join(in_words(recipe, count, slots))
        ((source,),) = call.try_on([1], [Writing(recipe, count)], _STEP_S)
        if not str(source).startswith("from "):
            lines = [f"def test_{name.rpartition('.')[2].strip('_')}_growth(bench):", f"bench({name}, ...)"]
            lines.insert(1, f"# as {call.test.rpartition('::')[2]} calls it, but with {words}")
            source = "\n    ".join(lines)
        return {"evidence": [f"input of {name}: {words}"], "benchmark": source}

    def _note_failure(self, subject: Subject, recipe: Recipe, count: int, error: str) -> None:
        """It is of the input's size only if a small form of the same input passes."""

        def errors_at(size: int) -> list[str]:
            return [getattr(outcome, "raised", "?") for outcome in self._pair(subject, recipe, size)]

        if subject.has_raised:
            return
        passes, fails, subject.has_raised = 2, count, True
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
        line = Weighing(check=call.test, metric=Growth.name, function=call.function, parent=parent, patch=patch)
        self._survey.report(
            structs.replace(line, causes=suspected(self._survey.changed, call.changed), evidence=evidence)
        )
