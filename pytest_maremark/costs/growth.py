"""The metric `growth`: how much faster than the parent's the patch's time rises as a test's input gets larger.

The search tries many recipes at one size on both trees. Where the patch is behind, or its changed lines run most often,
the size is doubled until the two trees part or are seen to stay together.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..record.decision import CostFinding
from ..record.events import Rise, Weighing
from ..weighing.kept_calls import TIMED_OUT
from . import judging
from .causes import MOST_FUNCTIONS, causes_among, suspected
from .enlarging.proposals import Proposer
from .enlarging.recipes import Piece, Recipe, in_words
from .enlarging.slots import Slot
from .enlarging.trials import Describing, Outcome, Trying, Writing
from .judging import ratio_of
from .search import KeptCall, Limits, SearchedMetric, Survey

_SHARE_OF_THE_BUDGET, _SHARE_LEFT_OVER = 0.5, 0.2
_FIRST_SIZE, _LARGEST_SIZE = 600, 2**18
"""In characters or items."""
_BATCH, _MOST_RECIPES = 12, 1500
"""For each call."""
_TRIAL_S, _STEP_S = 0.25, 1.5
_PAIRS = 6
_SUPERLINEAR = 1.5
_NOT_THE_PATCHS = ("", "MemoryError", "PermissionError", "OSError")
"""The sandbox may cause these."""
Curve = list[tuple[int, float, float]]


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
        if not _is_rising(line.curve):
            return None
        before, after = _exponents(line.curve)
        rates = f"{_rate_of(before)} -> {_rate_of(after)}"
        finding = judging.of_times(line, detail=rates, curve=line.curve)
        return finding if finding and finding.reason == "costs_more" else None


def _exponents(curve: Curve) -> tuple[float, float]:
    """Returns each tree's, over the last two steps."""
    (small, *earlier), (large, *later) = curve[max(0, len(curve) - 3)], curve[-1]
    before, after = (
        math.log(ratio_of(*times)) / math.log(max(large / small, 1.01)) for times in zip(earlier, later, strict=True)
    )
    return before, after


def _is_rising(curve: Curve) -> bool:
    """Whether the ratio keeps rising. One that a fixed cost held back levels off, and its time is not superlinear."""
    before, after = _exponents(curve)
    ratios = [ratio_of(old, new) for _, old, new in curve[-3:]]
    keeps_rising = len(ratios) == 3 and all(later > 1.15 * earlier for earlier, later in itertools.pairwise(ratios))
    return keeps_rising and after >= before + 0.5 and (after >= _SUPERLINEAR or (before < 0.25 and after > 0.8))


def _rate_of(exponent: float) -> str:
    rates = ((0.5, "constant"), (_SUPERLINEAR, "linear"), (2.5, "quadratic"), (3.7, "cubic"), (math.inf, "exponential"))
    return next(rate for below, rate in rates if exponent < below)


class _Tried(NamedTuple):
    recipe: Recipe
    parent: Outcome
    patch: Outcome

    @property
    def lead(self) -> float:
        """The microseconds by which the patch is behind, if it is behind by a good share."""
        parts = [(self.parent[part], self.patch[part]) for part in (0, 1)]
        return max((new - old for old, new in parts if new > 1.4 * old + 100), default=0)  # type: ignore[operator]


@dataclass(eq=False)
class _Subject:
    call: KeptCall
    slots: list[Slot]
    proposer: Proposer
    recipes: Iterator[Recipe]
    seen: set[Recipe] = field(default_factory=set)
    waiting: list[_Tried] = field(default_factory=list)
    """Those that have not been followed to larger sizes."""
    best: list[_Tried] = field(default_factory=list)
    seconds: float = 0
    has_raised: bool = False


class _Search:
    def __init__(self, survey: Survey, limits: Limits, least: Rise) -> None:
        self._survey, self._limits, self._least = survey, limits, least
        self._explained: set[str] = set()
        share = _SHARE_OF_THE_BUDGET / (4 if survey.has_found_a_block else 1)
        self._stop_at = max(_SHARE_LEFT_OVER * survey.seconds, survey.seconds_left() - share * survey.seconds)

    def run(self) -> None:
        survey = self._survey
        subjects = [subject for call in survey.calls if call.function and (subject := self._subject_of(call))]
        for turn in itertools.count():
            subjects = [subject for subject in subjects if self._explained.isdisjoint(subject.call.changed)]
            if not subjects or survey.seconds_left() < (self._stop_at if turn >= len(subjects) else 0):
                return
            subject, began = min(subjects, key=lambda subject: subject.seconds), survey.seconds_left()
            goes_on = self._try_a_batch(subject)
            self._follow_the_best(subject, turn)
            subject.seconds += began - survey.seconds_left()
            if not (goes_on or subject.waiting):
                subjects.remove(subject)

    def _subject_of(self, call: KeptCall) -> _Subject | None:
        before, after = (own[0] for own in call.try_on([0, 1], [Describing()], _STEP_S))
        if not (isinstance(before, list) and isinstance(after, list)):
            return None
        alike = {(slot.path, slot.text, slot.length) for slot in before}
        if not (slots := [slot for slot in after if (slot.path, slot.text, slot.length) in alike]) and not any(
            slot.path[0][1] == "self" for slot in after
        ):
            return None
        # A recipe cuts a text into pieces, and those of a secret would no longer be masked.
        slots = [
            slot._replace(text="a") if slot.text and self._survey.mask(slot.text) != slot.text else slot
            for slot in slots
        ]
        literals = [text for name in sorted(call.changed) for text in self._survey.changed.targets[name].literals]
        proposer = Proposer(
            slots, literals, seed=len(call.test), has_an_object=any(slot.path[0][1] == "self" for slot in after)
        )
        return _Subject(call, slots, proposer, proposer.recipes())

    def _try_a_batch(self, subject: _Subject) -> bool:
        """Returns whether there is more to try."""
        variants = (
            [subject.proposer.variant_of(tried.recipe) for tried in subject.best * 2]
            if len(subject.seen) > 5 * _BATCH
            else []
        )
        recipes = [recipe for recipe in variants if recipe][: _BATCH // 2]
        recipes += (fresh := list(itertools.islice(subject.recipes, _BATCH - len(recipes))))
        recipes = [recipe for recipe in dict.fromkeys(recipes) if recipe not in subject.seen]
        is_exhausted = not fresh or not recipes or len(subject.seen) > _MOST_RECIPES
        subject.seen.update(recipes)
        recipes.sort(key=lambda recipe: not recipe.only_replaces_texts)
        trials = [Trying(one, _first_count(one), None, not one.only_replaces_texts) for one in recipes]
        # The first call in a fork pays for the pages that it touches.
        results = subject.call.try_on([0, 1], [Trying(Recipe(), 0, None, needs_a_fresh_fork=False), *trials], _TRIAL_S)
        if not all(isinstance(own[0], Outcome) for own in results):
            return False
        for recipe, old, new in zip(recipes, results[0][1:], results[1][1:], strict=False):
            if isinstance(old, Outcome) and new == TIMED_OUT:
                self._follow(subject, recipe, start=4)
            elif isinstance(old, Outcome) and isinstance(new, Outcome):
                subject.waiting.append(tried := _Tried(recipe, old, new))
                if new.raised not in _NOT_THE_PATCHS and not old.raised and not results[1][0].raised:
                    self._note_failure(subject, tried, _first_count(recipe))
        leaders = sorted((*subject.best, *subject.waiting), key=lambda tried: -tried.lead)[:2]
        busiest = sorted(
            (*subject.best, *subject.waiting), key=lambda tried: -tried.patch.in_changed_code * bool(tried.patch.lines)
        )[:2]
        subject.best = list(dict.fromkeys([*(tried for tried in leaders if tried.lead), *busiest]))
        # A change that no larger input makes busier is given up early.
        is_idle = len(subject.seen) > 10 * _BATCH and all(
            not one.lead and one.patch.in_changed_code < 100 for one in subject.best
        )
        return not (is_exhausted or is_idle)

    def _follow_the_best(self, subject: _Subject, turn: int) -> None:
        """Work inside C counts no line, and may show only at a large size. So the busiest recipe gets its turn too."""
        waiting, subject.waiting = subject.waiting, []
        leader = max(waiting, key=lambda tried: tried.lead, default=None)
        chosen = [leader] if leader and leader.lead and leader in subject.best else []
        chosen += [tried for tried in subject.best[-2:-1] if tried in waiting and tried not in chosen]
        chosen += [
            tried
            for tried in waiting
            if tried.patch.lines and not tried.recipe.only_replaces_texts and tried not in chosen
        ][:3]
        for tried in chosen:
            if self._explained.isdisjoint(subject.call.changed) and self._survey.seconds_left() > self._stop_at:
                self._follow(
                    subject,
                    tried.recipe,
                    _first_count(tried.recipe),
                    is_patient=tried.patch.lines > 50 and tried in subject.best,
                )

    def _pair(
        self, subject: _Subject, recipe: Recipe, count: int, functions: frozenset[str] = frozenset()
    ) -> list[Any]:
        return [own[0] for own in subject.call.try_on([0, 1], [Trying(recipe, count, functions)], _STEP_S)]

    def _follow(self, subject: _Subject, recipe: Recipe, start: int, *, is_patient: bool = True) -> None:
        """Doubles the size. Where the time rises so steeply that this would take too long, it takes smaller steps."""
        curve: Curve = []
        count, factor = start, 2.0
        while count * recipe.width <= _LARGEST_SIZE and len(curve) < 40:
            old, new = self._pair(subject, recipe, count)
            if new == TIMED_OUT and curve and factor > 1.1:
                factor **= 0.25
                count = math.ceil(curve[-1][0] * factor)
                continue
            if not (isinstance(old, Outcome) and isinstance(new, Outcome)) or old.raised in _NOT_THE_PATCHS[1:]:
                return
            if new.raised not in _NOT_THE_PATCHS and not old.raised:
                return self._note_failure(subject, _Tried(recipe, old, new), count)
            curve.append((count, old.microseconds, new.microseconds))
            ratio, (before, after) = ratio_of(*curve[-1][1:]), _exponents(curve)
            if self._least.lies_between(1.15 * old.microseconds, 0.85 * new.microseconds):
                # One more pass over a text costs what making that text did. One over a collection may replace a lookup.
                is_a_scan = old.raised == new.raised and all(isinstance(how, str) for _, how in recipe.parts)
                is_comparable = after >= _SUPERLINEAR or is_a_scan
                if is_comparable and self._confirm(subject, recipe, curve):
                    return
            is_parting = len(curve) < 3 or (ratio > 1.15 and after > before + 0.15)
            patience = 400_000 if is_parting and len(curve) > 2 else 120_000 if is_patient else 15_000
            if new.microseconds > patience or (not is_parting and self._survey.seconds_left() < self._stop_at):
                return
            factor = min(factor, 8 ** (1 / after)) if after > 3 and new.microseconds > 1000 else factor
            count = math.ceil(count * factor)

    def _confirm(self, subject: _Subject, recipe: Recipe, found: Curve) -> bool:
        """With fresh samples, since the search chose this recipe for what its own said."""
        counts = sorted(
            {*(count for count, *_ in found[-4:]), *(max(1, found[0][0] >> step) for step in range(1, 5 - len(found)))}
        )
        samples = {
            count: self._samples(subject, recipe, count, _PAIRS if count == counts[-1] else 2) for count in counts
        }
        if not all(samples.values()):
            return False
        curve = [(count, *map(min, zip(*own, strict=True))) for count, own in samples.items()]
        parent, patch = map(list, zip(*samples[counts[-1]], strict=True))
        call, changed, count = subject.call, self._survey.changed, counts[-1]
        line = {"check": call.test, "metric": Growth.name, "unit": "µs", "function": call.function, "curve": curve}
        line |= {"parent": parent, "patch": patch, **self._limits._asdict()}
        if not Growth().judge(Weighing(**line)):  # type: ignore[arg-type]
            return False
        recipe, names = self._shortest(subject, recipe, count, min(patch)), sorted(call.changed)[:MOST_FUNCTIONS]
        alone = {name: self._pair(subject, recipe, count, frozenset([name])) for name in names if len(names) > 1}
        costs = {
            name: (old.in_changed_code, new.in_changed_code)
            for name, (old, new) in alone.items()
            if isinstance(old, Outcome) and isinstance(new, Outcome)
        }
        causes = causes_among(changed, costs, min(patch) - min(parent)) if costs else suspected(changed, names)
        self._survey.report(Weighing(**line, causes=causes, **self._about(subject, recipe, count)))  # type: ignore[arg-type]
        blamed = {cause.function for cause in causes}
        self._explained |= {name for name in names if changed.targets[name].change.function in blamed} or set(names)
        return True

    def _samples(self, subject: _Subject, recipe: Recipe, count: int, pairs: int) -> list[tuple[float, float]]:
        results = [self._pair(subject, recipe, count) for _ in range(pairs)]
        is_whole = all(isinstance(result, Outcome) for pair in results for result in pair)
        return [(old.microseconds, new.microseconds) for old, new in results] if is_whole else []

    def _shortest(self, subject: _Subject, recipe: Recipe, count: int, microseconds: float) -> Recipe:
        """Leaves out the pieces of the test's text that make no difference."""
        if len(recipe.parts) == 1 and not isinstance(pieces := recipe.parts[0][1], str):
            for place in (place for place, piece in enumerate(pieces) if not piece.repeats and len(piece.text) > 3):
                fewer = (*pieces[:place], Piece(""), *pieces[place + 1 :])
                pairs = self._samples(subject, shorter := Recipe(((recipe.parts[0][0], fewer),)), count, 1)
                if pairs and 0.8 < pairs[0][1] / microseconds < 1.3 and self._least.lies_between(*pairs[0]):
                    recipe, pieces = shorter, fewer
        return recipe

    def _about(self, subject: _Subject, recipe: Recipe, count: int) -> dict[str, Any]:
        call, bytes_at = subject.call, {slot.path for slot in subject.slots if slot.is_bytes}
        name, words = call.function.partition("::")[2], "; ".join(in_words(recipe, count, bytes_at))
        ((source,),) = call.try_on([1], [Writing(recipe, count)], _STEP_S)
        if not str(source).startswith("from "):
            lines = [f"def test_{name.rpartition('.')[2].strip('_')}_growth(bench):", f"bench({name}, ...)"]
            lines.insert(1, f"# as {call.test.rpartition('::')[2]} calls it, but with {words}")
            source = "\n    ".join(lines)
        return {"evidence": [f"input of {name}: {words}"], "benchmark": source}

    def _note_failure(self, subject: _Subject, tried: _Tried, count: int) -> None:
        """It is of the input's size only if a small form of the same input passes."""
        if subject.has_raised:
            return
        outcomes = {size: self._pair(subject, tried.recipe, size) for size in (2, count)}
        if [[getattr(one, "raised", None) for one in pair] for pair in outcomes.values()] != [
            ["", ""],
            ["", tried.patch.raised],
        ]:
            return
        passes, fails, subject.has_raised = 2, count, True
        while fails > passes * 1.1 + 1:
            middle = (passes + fails) // 2
            passes, fails = (
                (passes, middle)
                if getattr(self._pair(subject, tried.recipe, middle)[1], "raised", "?")
                else (middle, fails)
            )
        about, call = self._about(subject, tried.recipe, count), subject.call
        evidence = [f"the patch raises {tried.patch.raised} on an input that the parent handles", *about["evidence"]]
        causes = suspected(self._survey.changed, call.changed)
        line = {
            "check": call.test,
            "metric": Growth.name,
            "function": call.function,
            "parent": [count],
            "patch": [passes],
        }
        self._survey.report(Weighing(**line, causes=causes, evidence=evidence))  # type: ignore[arg-type]


def _first_count(recipe: Recipe) -> int:
    is_nested = any(how == "nested" for _, how in recipe.parts)
    return (
        64
        if is_nested
        else _FIRST_SIZE // 2
        if recipe.width == 1 and not recipe.only_replaces_texts
        else max(60, _FIRST_SIZE // recipe.width)
    )
