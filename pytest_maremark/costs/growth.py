"""The metric `growth`: how much faster than the parent's the patch's time rises as a test's input gets larger.

The search tries many recipes at one size on both trees. Where the patch is behind, or its changed lines run most often,
it follows the recipe to larger sizes.
"""

import functools
import itertools

from ..record.decision import CostFinding
from ..record.events import Rise, Weighing
from ..weighing.kept_calls import TIMED_OUT
from . import judging
from .enlarging.backtracking import SlowText, slow_texts
from .enlarging.curves import exponent, exponents, is_rising, rate_of
from .enlarging.findings import Findings
from .enlarging.following import Following, is_a_new_failure
from .enlarging.proposals import Proposer
from .enlarging.recipes import Recipe
from .enlarging.subjects import STEP_S, TRIAL_S, Subject, Tried, first_count
from .enlarging.trials import FORBIDDEN, Describing, Outcome, Trying
from .search import KeptCall, Limits, SearchedMetric, Survey

_LEAST_SHARE, _MOST_SHARE = 0.25, 0.6
"""Of the budget. The search gets the least share even if the other metrics have spent all."""
_AFTER_A_BLOCK = 0.25
"""Of its time. Once the patch is rejected anyway, more findings only add to the report."""
_BATCH, _MOST_RECIPES = 12, 1500
"""For each call."""


class Growth(SearchedMetric):
    name, needs_calls = "growth", True
    limits = Limits(None, Rise(3, 20_000))

    def follow_up(self, survey: Survey) -> None:
        limits = survey.limits_of(self.name, self.limits)
        if least := limits.listed_from or limits.blocks_from:
            _Search(survey, Findings(self, survey, limits, least)).run()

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
    def __init__(self, survey: Survey, findings: Findings) -> None:
        self._survey, self._findings, left = survey, findings, survey.seconds_left()
        seconds = min(max(left, _LEAST_SHARE * survey.seconds), _MOST_SHARE * survey.seconds)
        self._stop_at = left - seconds * (_AFTER_A_BLOCK if survey.has_found_a_block else 1)

    def _has_time(self) -> bool:
        return self._survey.seconds_left() > self._stop_at

    def run(self) -> None:
        """Half of the time goes to new recipes, and half to following the most promising ones."""
        survey, trying, following = self._survey, 0.0, 0.0
        subjects = [subject for call in survey.calls if call.function and (subject := self._subject_of(call))]
        while self._has_time():
            subjects = [subject for subject in subjects if self._findings.explained.isdisjoint(subject.call.changed)]
            hopes = [(subject, tried) for subject in subjects if (tried := subject.next_to_follow)]
            best = max(hopes, key=lambda hope: hope[0].promise_of(hope[1]), default=None)
            untried, began = [subject for subject in subjects if subject.recipes], survey.seconds_left()
            if best and (not untried or following < trying * (1 if best[1].lead else 0.3)):
                subject, tried = best
                subject.waiting.remove(tried)
                subject.followed[tried.kind] += 1
                Following(subject, tried, self._findings).run(self._has_time)
                following += began - survey.seconds_left()
            elif untried:
                # A call that has shown a lead gets more of the time.
                subject = min(untried, key=lambda one: one.seconds / (3 if one.best and one.best[-1].lead else 1))
                if not self._try_a_batch(subject):
                    subject.recipes = None
                subject.seconds += (spent := began - survey.seconds_left())
                trying += spent
            else:
                break
        self._findings.report_constant_factors()

    def _subject_of(self, call: KeptCall) -> Subject | None:
        changed = self._survey.changed
        words = frozenset(word.strip("_") for name in call.changed for word in changed.targets[name].words)
        ((patch,),) = call.try_on([1], [Describing(words)], STEP_S)
        ((parent,),) = (
            call.try_on([0], [Describing(words, patch[0])], STEP_S) if isinstance(patch, tuple) else ((None,),)
        )
        if not isinstance(parent, tuple):
            return None
        (_, before), (names, after) = parent, patch
        alike = {(slot.path, slot.text, slot.length) for slot in before}
        slots = [slot for slot in after if (slot.path, slot.text, slot.length) in alike]
        own = (text for name in sorted(call.changed) for text in changed.targets[name].literals)
        slow = self._slow_texts if any(slot.text is not None for slot in slots) else []
        proposer = Proposer(
            slots,
            list(dict.fromkeys([*changed.literals, *own])),
            slow,
            len(call.test),
            has_an_object=any(slot.path[0][1] == "self" for slot in after),
        )
        return Subject(call, names, slots, proposer, proposer.recipes(), slow)

    @functools.cached_property
    def _slow_texts(self) -> list[SlowText]:
        return slow_texts(self._survey, (self._survey.seconds_left() - self._stop_at) / 4)

    def _try_a_batch(self, subject: Subject) -> bool:
        """Returns whether there is more to try."""
        best = subject.best if len(subject.seen) > 3 * _BATCH else []
        recipes = [recipe for tried in best for _ in range(2) if (recipe := subject.proposer.variant_of(tried.recipe))]
        recipes += (fresh := list(itertools.islice(subject.recipes or (), _BATCH - len(recipes))))
        recipes = [recipe for recipe in dict.fromkeys(recipes) if recipe not in subject.seen]
        recipes.sort(key=lambda recipe: (not recipe.only_replaces_texts, recipe.calls))
        trials = [Trying(subject.names, one, first_count(one), None, not one.only_replaces_texts) for one in recipes]
        # The first call in a fork pays for the pages that it touches.
        (before, *olds), (after, *news) = subject.call.try_on(
            [0, 1], [Trying(subject.names, Recipe(), 0, None, needs_a_fresh_fork=False), *trials], TRIAL_S
        )
        if not (isinstance(before, Outcome) and isinstance(after, Outcome)):
            return False
        if after.raised in FORBIDDEN:
            self._survey.forbidden.add(subject.call.function)
            return False
        done = min(len(olds), len(news))  # a trial that takes too long ends its batch
        subject.seen.update(recipes[:done])
        subject.recipes = itertools.chain(recipes[done:], subject.recipes or ())
        batch = [
            Tried(recipe, old, None if new == TIMED_OUT else new, after.lines)
            for recipe, old, new in zip(recipes, olds, news, strict=False)
            if isinstance(old, Outcome) and (new == TIMED_OUT or isinstance(new, Outcome))
        ]
        for recipe, old, new, _ in batch if not after.raised else ():
            if new and is_a_new_failure(recipe, old, new):
                self._findings.note_failure(subject, recipe, first_count(recipe), new.raised)
        subject.add(batch)
        # A change that no larger input makes busier is given up early.
        is_idle = len(subject.seen) > 10 * _BATCH and all(tried.promise < 100 for tried in subject.best)
        return bool((fresh and recipes) or recipes[done:]) and len(subject.seen) < _MOST_RECIPES and not is_idle
