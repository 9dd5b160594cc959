"""Sharing out the effort of the search of growth among the kept calls.

Each call first gets one batch of recipes. From then on, following the most promising recipe so far alternates with
further batches. A call drops out once one of its targets has a finding.

A *recipe* says how to enlarge a call's arguments, and its *count* says how far.

A *kept call* is a test's call that a sandboxed fork can make again, and its *targets* are the changed or affected
functions that it runs. A *subject* is such a call with all that was tried on it (see `subjects.py`). To *follow* a
recipe is to try it at ever larger counts. A *slot* is a place in the arguments that can be made larger.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.kept import CANNOT_BE_REPEATED, KeptCall
from pytest_maremark.costs.leads import Search
from pytest_maremark.costs.sides import PARENT, PATCH

from .backtracking import SlowText, slow_texts
from .batches import try_a_batch
from .findings import Findings
from .following import Following
from .proposals import Proposer, recipes_of_statements
from .recipes import Recipe
from .slots import Path, Slot, parameter_of
from .subjects import Subject, Tried
from .trials import Describing, Description


class _Candidate(NamedTuple):
    """The recipe that a subject would have followed next."""

    subject: Subject
    tried: Tried


class Schedule:
    """Decides which call gets the next batch, and which recipe is followed next."""

    def __init__(
        self, search: Search, calls: Sequence[KeptCall], findings: Findings, metric: str, share: float = 1
    ) -> None:
        """`metric` is the name under which the account is kept. These calls get this `share` of the usual effort."""
        self._search = search
        self._calls = calls
        self._share = share
        self._findings = findings
        self._metric = metric
        self._subjects: list[Subject] = []
        self._followed_collections: dict[str, Counter[frozenset[Path]]] = defaultdict(Counter)
        """Each function has its own count."""
        # Both of these count each step by the weight of its subject.
        self._batches_tried = 0.0
        self._recipes_followed = 0.0

    def run(self) -> None:
        """Searches until nothing is left to try, the effort is spent, or the time that the user allows is over."""
        search = self._search
        self._begin_with_each_call()
        has_more = True
        while has_more and not search.cap.is_reached:
            has_more = self._follow_the_best()
            for _ in range(thresholds.BATCHES_BETWEEN_FOLLOWING):
                if self._try_another_batch():
                    has_more = True
        if has_more:  # The cap has cut the search short.
            for subject in self._open_subjects():
                search.account.take_back(subject.call.changed, search.cap.reason, self._metric)
        self._take_back_what_was_lost()

    def _begin_with_each_call(self) -> None:
        """Makes a subject of each kept call, and gives it its first batch."""
        search = self._search
        for call in self._calls:
            if not self._findings.explained_targets.isdisjoint(call.changed):
                continue
            if search.cap.is_reached:
                search.account.note_gap(call.changed, search.cap.reason, self._metric)
                continue
            subject = self._subject_of(call)
            if subject is None:
                search.account.note_gap(call.changed, CANNOT_BE_REPEATED, self._metric)
                continue
            if subject.untried is None:
                continue
            self._subjects.append(subject)
            self._try_a_batch_of(subject)

    def _take_back_what_was_lost(self) -> None:
        """A call whose process has died was not searched to the end."""
        searched = set(self._findings.explained_targets)
        for subject in self._subjects:
            if not subject.call.is_lost:
                searched |= subject.call.changed
        for subject in self._subjects:
            self._search.account.take_back(subject.call.changed - searched, "a larger input crashed it", self._metric)

    def _open_subjects(self) -> list[Subject]:
        explained_targets = self._findings.explained_targets
        return [subject for subject in self._subjects if explained_targets.isdisjoint(subject.call.changed)]

    def _follow_the_best(self) -> bool:
        """Follows the most promising recipe of all subjects. Returns whether there was one."""
        candidates = []
        for subject in self._open_subjects():
            tried = subject.next_to_follow
            if tried and self._has_effort_left_for(subject, tried):
                candidates.append(_Candidate(subject, tried))
        if not candidates:
            return False
        best = max(candidates, key=lambda candidate: candidate.subject.rank_of(candidate.tried))
        best.subject.waiting.remove(best.tried)
        best.subject.followed_kinds[best.tried.kind] += 1
        best.subject.followed_collections[frozenset(best.tried.recipe.paths_of_collections)] += 1
        following = Following(best.subject, best.tried, self._findings)
        following.run()
        least_weight = thresholds.WEIGHT_OF_A_LONG_FOLLOWING if following.took_long else 1
        self._recipes_followed += max(best.subject.weight, least_weight)
        return True

    def _has_effort_left_for(self, subject: Subject, tried: Tried) -> bool:
        if self._recipes_followed < self._share * thresholds.FOLLOWED_RECIPES:
            return True
        if tried.lead and self._recipes_followed < self._share * thresholds.MOST_FOLLOWED_LEADS:
            return True
        # Every call gets its best recipe followed, however much the others have taken.
        return not subject.followed_kinds

    def _try_another_batch(self) -> bool:
        """Gives a batch to the subject that has had least effort. Returns whether there was more to try."""
        subjects = [subject for subject in self._open_subjects() if subject.untried is not None]
        if not subjects or self._batches_tried >= self._share * thresholds.BATCHES:
            return False
        self._try_a_batch_of(min(subjects, key=_effort_against_its_share))
        return True

    def _try_a_batch_of(self, subject: Subject) -> None:
        self._batches_tried += subject.weight
        subject.effort += subject.weight
        has_more = try_a_batch(subject, self._findings, self._search.account, self._metric)
        if not has_more:
            subject.untried = None

    def _subject_of(self, call: KeptCall) -> Subject | None:
        """Asks both trees for the slots of a call. Returns None if one of them gives no answer."""
        changed = self._search.changed
        words = {word.strip("_") for word in call.words_of_leads}
        literals = list(changed.literals)
        for name in sorted(call.changed):
            words.update(word.strip("_") for word in changed.targets[name].words)
            literals += changed.targets[name].literals

        patch = call.try_on_one_side(PATCH, Describing(frozenset(words)), thresholds.STEP_SECONDS)
        if not isinstance(patch, Description):
            return None
        parent = call.try_on_one_side(PARENT, Describing(frozenset(words), patch.parameters), thresholds.STEP_SECONDS)
        if not isinstance(parent, Description):
            return None

        slots = _alike_on_both_trees(parent.slots, patch.slots)
        texts_for_patterns = self._slow_texts if any(slot.is_a_text for slot in slots) else []
        proposer = Proposer(
            slots,
            list(dict.fromkeys(literals)),
            texts_for_patterns,
            seed=len(call.test),
            has_an_object=any(parameter_of(slot.path) == "self" for slot in patch.slots),
            lengths=[length for length in patch.lengths if length in parent.lengths],
        )
        recipes: Iterator[Recipe] | None = proposer.recipes()
        if not call.function:
            can_be_repeated = patch.statements and patch.statements == parent.statements
            recipes = recipes_of_statements(patch.statements) if can_be_repeated else None
        followed_collections = self._followed_collections[call.function]
        return Subject(call, patch.parameters, slots, proposer, recipes, texts_for_patterns, followed_collections)

    @functools.cached_property
    def _slow_texts(self) -> list[SlowText]:
        """All calls share these, and they are searched for only if some call has a text."""
        in_forks = [call for call in self._search.kept_calls if not call.hangs_in_a_fork]
        call = (in_forks or self._calls)[-1]  # Whole tests come last, and have seen the most patterns compiled.
        return slow_texts(self._search, call)


def _effort_against_its_share(subject: Subject) -> float:
    """A call that has shown a lead gets more of the batches."""
    share = thresholds.SHARE_OF_BATCHES_WITH_A_LEAD if subject.has_a_lead else 1
    return subject.effort / share


def _alike_on_both_trees(parent_slots: Sequence[Slot], patch_slots: Sequence[Slot]) -> list[Slot]:
    """Returns the slots from which a recipe makes the same input on both trees."""
    on_the_parent = {(slot.path, slot.text, slot.length) for slot in parent_slots}
    return [slot for slot in patch_slots if (slot.path, slot.text, slot.length) in on_the_parent]
