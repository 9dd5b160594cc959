"""The metric `growth`: how much faster than the parent's the patch's time rises as a test's input gets larger.

The search tries many recipes at one size on both trees. Where the patch is behind, or its changed lines run most often,
it follows the recipe to larger sizes.
"""

import functools
import itertools

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.enlarging.backtracking import SlowText, slow_texts
from pytest_maremark.costs.enlarging.curves import exponent, exponents, is_rising, rate_of
from pytest_maremark.costs.enlarging.findings import Findings
from pytest_maremark.costs.enlarging.following import Following, is_a_new_failure
from pytest_maremark.costs.enlarging.proposals import Proposer
from pytest_maremark.costs.enlarging.recipes import Recipe
from pytest_maremark.costs.enlarging.subjects import Subject, Tried, first_count
from pytest_maremark.costs.enlarging.trials import FORBIDDEN, Describing, Outcome, Trying
from pytest_maremark.costs.inside.kept_calls import TIMED_OUT
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.leads import Search, SearchedMetric
from pytest_maremark.costs.thresholds import RECIPES_IN_A_BATCH, STEP_SECONDS, TRIAL_SECONDS, Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Weighing

from .time import Time

_CANNOT_BE_REPEATED = "its calls cannot be repeated in the sandbox"


class Growth(SearchedMetric):
    name, needs_kept_calls = "growth", True
    limits = thresholds.GROWTH

    def look(self, search: Search, limits: Limits) -> None:
        _Enlarging(search, Findings(self, Time(), search, limits)).run()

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


class _Enlarging:
    def __init__(self, search: Search, findings: Findings) -> None:
        self._search, self._findings = search, findings
        self._subjects: list[Subject] = []
        self._batches = self._followed = self._followed_leads = 0.0

    def run(self) -> None:
        """Batches of new recipes alternate with following the most promising one so far."""
        search = self._search
        calls = [call for call in search.kept_calls if call.function]
        only_in_whole_tests = {name for call in search.kept_calls for name in call.changed}.difference(
            *(call.changed for call in calls)
        )
        search.account.note_gap(only_in_whole_tests, "no single call of it could be kept", Growth.name)
        for call in calls:
            if search.cap.is_reached:
                search.account.note_gap(call.changed, search.cap.reason, Growth.name)
            elif subject := self._subject_of(call):
                self._subjects.append(subject)
                self._try_a_batch(subject)
            else:
                search.account.note_gap(call.changed, _CANNOT_BE_REPEATED, Growth.name)
        has_more = True
        while has_more and not search.cap.is_reached:
            has_more = self._follow_the_best()
            for _ in range(thresholds.BATCHES_BETWEEN_FOLLOWING):
                has_more |= self._try_more()
        if has_more:
            cut_short = [name for subject in self._open_subjects for name in subject.call.changed]
            search.account.take_back(cut_short, search.cap.reason, Growth.name)
        self._findings.report_constant_factors()

    @property
    def _open_subjects(self) -> list[Subject]:
        return [subject for subject in self._subjects if self._findings.explained.isdisjoint(subject.call.changed)]

    def _follow_the_best(self) -> bool:
        """Returns whether there was one."""
        hopes = [(subject, tried) for subject in self._open_subjects if (tried := subject.next_to_follow)]
        if self._followed >= thresholds.FOLLOWED_RECIPES:
            has_room = self._followed_leads < thresholds.MOST_FOLLOWED_LEADS
            # Every call gets its best recipe followed, however much the others have taken.
            hopes = [(subject, tried) for subject, tried in hopes if (tried.lead and has_room) or not subject.followed]
        if not hopes:
            return False
        subject, tried = max(hopes, key=lambda hope: hope[0].promise_of(hope[1]))
        subject.waiting.remove(tried)
        subject.followed[tried.kind] += 1
        self._followed += subject.weight
        self._followed_leads += subject.weight
        Following(subject, tried, self._findings).run()
        return True

    def _try_more(self) -> bool:
        """Returns whether there was more to try. A call that has shown a lead gets more of the batches."""
        untried = [subject for subject in self._open_subjects if subject.recipes]
        if not untried or self._batches >= thresholds.BATCHES:
            return False
        self._try_a_batch(min(untried, key=lambda subject: subject.effort / (3 if subject.has_a_lead else 1)))
        return True

    def _try_a_batch(self, subject: Subject) -> None:
        self._batches += subject.weight
        subject.effort += subject.weight
        if not self._try_recipes(subject):
            subject.recipes = None

    def _subject_of(self, call: KeptCall) -> Subject | None:
        changed = self._search.changed
        words = frozenset(word.strip("_") for name in call.changed for word in changed.targets[name].words)
        ((patch,),) = call.try_on([1], [Describing(words)], STEP_SECONDS)
        ((parent,),) = (
            call.try_on([0], [Describing(words, patch[0])], STEP_SECONDS) if isinstance(patch, tuple) else ((None,),)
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
        return slow_texts(self._search)

    def _try_recipes(self, subject: Subject) -> bool:
        """Returns whether there is more to try."""
        best = subject.best if len(subject.seen) > thresholds.BATCHES_BEFORE_VARIANTS * RECIPES_IN_A_BATCH else []
        recipes = [recipe for tried in best for _ in range(2) if (recipe := subject.proposer.variant_of(tried.recipe))]
        recipes += (fresh := list(itertools.islice(subject.recipes or (), RECIPES_IN_A_BATCH - len(recipes))))
        recipes = [recipe for recipe in dict.fromkeys(recipes) if subject.is_worth_trying(recipe)]
        recipes.sort(key=lambda recipe: (not recipe.only_replaces_texts, recipe.calls))
        trials = [Trying(subject.names, one, first_count(one), None, not one.only_replaces_texts) for one in recipes]
        # The first call in a fork pays for the pages that it touches.
        (before, *olds), (after, *news) = subject.call.try_on(
            [0, 1], [Trying(subject.names, Recipe(), 0, None, needs_a_fresh_fork=False), *trials], TRIAL_SECONDS
        )
        account, changed = self._search.account, subject.call.changed
        if not (isinstance(before, Outcome) and isinstance(after, Outcome)):
            account.note_gap(changed, "its calls take too long to enlarge their inputs", Growth.name)
            return False
        if after.raised in FORBIDDEN:
            account.note_gap(changed, "its calls need a socket or write a file", Growth.name)
            return False
        account.note_done(changed, Growth.name, "larger inputs were tried" if recipes else "it has no input to enlarge")
        done = min(len(olds), len(news))  # a trial that takes too long ends its batch
        subject.seen.update(recipes[:done])
        subject.recipes = itertools.chain(recipes[done:], subject.recipes or ())
        if olds and olds[-1] == TIMED_OUT:
            subject.give_up_on(recipes[len(olds) - 1])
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
        has_had_its_chance = len(subject.seen) > thresholds.BATCHES_BEFORE_GIVING_UP * RECIPES_IN_A_BATCH
        is_idle = has_had_its_chance and all(tried.promise < thresholds.LEAST_PROMISE for tried in subject.best)
        has_more = (fresh and (recipes or subject.too_slow)) or recipes[done:]
        return bool(has_more) and not is_idle
