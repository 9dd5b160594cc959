"""Finding the change that moved a benchmark's time, by undoing one change at a time.

The parent and the patch are first profiled, which ranks the suspects. Then come rounds. A round makes a copy of the
patch without each of a few suspects, and times those copies against the patch in one group of fresh processes.
`Suspects` turns the ratios into each change's share of the difference, and says which changes need another round.

A *suspect* is a change that may have moved the time (see `measuring/statistics/causes.py`). A worker may run
*confined*, with access only to what is its own. A *refusal* is something that it tried and confinement forbade, after
which its times do not count.
"""

import contextlib
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.benchmarks.pairs.placement import PATCH
from pytest_maremark.benchmarks.pairs.several_trees import PROFILE_TURNS, Lineup
from pytest_maremark.measuring.statistics import causes
from pytest_maremark.measuring.values import differences
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.events import Calls, Outline, Work
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.runner.comparison.undoing import tree_without
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.roles import is_native_source
from pytest_maremark.source.trees.scratch import remove

from .timer import TimedInTrees

_MOST_UNDONE_AT_ONCE = 8
"""A round tests at most this many changes. Each takes a worker, and a tree whose folder is named by one digit."""
_CALLS_TO_PROFILE = 2 * PROFILE_TURNS
"""A benchmark is profiled only if there is time for this many calls, which is one for each side in each turn."""
_CALLS_IN_EACH_WORKER = 2
"""A benchmark takes part in a round only if there is time for each worker to validate it and to time one call."""
_HEAP_SEEDS_PER_GROUP = 100
"""Each group has this many seeds to itself, so that no two workers of a search shift their heaps alike."""
_PADDING_BYTES_PER_GROUP = 97
"""Each group's environment is this much longer than the one before, which moves its stack."""


@dataclass
class Question:
    """One finding that is to be explained, with what the search has learnt about it."""

    finding: BenchmarkFinding
    timed: TimedInTrees
    suspects: causes.Suspects
    parent_profile: list[Calls] = field(default_factory=list)
    patch_profile: list[Calls] = field(default_factory=list)

    @property
    def item(self) -> str:
        return self.timed.benchmark.item

    @property
    def implementation(self) -> str:
        """The finding names its implementation only where the benchmark has several."""
        return self.finding.implementation or self.timed.benchmark.lines[PATCH].description.implementations[0]

    def lineup(self, workers: Sequence[WorkerController], next_id: str | None) -> Lineup:
        """Returns an object that times or profiles this question's implementation in these workers."""
        return Lineup(workers, self.timed.benchmark, self.implementation, next_id)


class CauseSearch:
    """Works on questions whose benchmarks were all timed on the same pair of trees, and leaves the answers in them."""

    def __init__(self, trees: Trees, questions: list[Question], edits: dict[str, Edit], deadline: float) -> None:
        self.trees = trees
        self.questions = questions
        self.edits = edits
        self.deadline = deadline
        self.old = questions[0].timed.old
        self.new = questions[0].timed.new
        self._trees_without: dict[str, Checkout] = {}
        """This holds, by change, a copy of the patch that lacks it."""
        self._groups_started = 0
        self._with_same_result: set[str] = set()
        """The benchmarks of these findings were seen to give the same result on the parent as on the patch."""

    def run(self) -> None:
        """Profiles both sides, and then runs rounds until every question is answered or the deadline comes."""
        self._profile_both_sides()
        while system.seconds() < self.deadline:
            unanswered = [question for question in self.questions if question.suspects.open]
            if not unanswered:
                break
            self._run_round(_changes_to_undo_next(unanswered), unanswered)
        self._remove_trees_except([])

    def _profile_both_sides(self) -> None:
        """Profiles each benchmark and ranks its suspects, in at most half of the time that is left."""
        questions = []
        for question in self.questions:
            if not question.finding.first_call and self._has_time_for(question, _CALLS_TO_PROFILE):
                questions.append(question)
        if not questions:
            return
        halfway = (system.seconds() + self.deadline) / 2
        with contextlib.suppress(StartFailed), self._group([self.new, self.old], questions) as workers:
            for question, next_id in _with_next_ids(questions):
                if system.seconds() < halfway:
                    self._profile(question, question.lineup(workers, next_id))

    def _profile(self, question: Question, lineup: Lineup) -> None:
        profiles = lineup.profiles()
        if self._note_any_refusal(question, lineup.workers):
            return
        question.patch_profile, question.parent_profile = profiles
        patch_lines, parent_lines = lineup.lines
        if not _results_differ(patch_lines, parent_lines):
            self._with_same_result.add(question.finding.name)
        self._rank_suspects(question)

    def _rank_suspects(self, question: Question) -> None:
        """Puts first the functions whose time moved, then what has no time of its own, and then the other functions.

        What the patch added comes after everything else, in the same order.
        """
        suspects = question.suspects
        direction = 1 if suspects.ratio > 1 else -1

        def rank(name: str) -> tuple[bool, float]:
            added_us = causes.time_in(name, question.patch_profile) - causes.time_in(name, question.parent_profile)
            moved_us = direction * added_us
            evidence = moved_us if moved_us > 0 or not self.edits[name].is_function else -1
            return name in suspects.additions, -evidence

        suspects.ranked.sort(key=rank)

    def _run_round(self, changes: list[str], unanswered: list[Question]) -> None:
        """Times the patch against a copy without each of these changes, for each question that suspects any."""
        self._remove_trees_except(changes)
        questions = [question for question in unanswered if not set(question.suspects.open).isdisjoint(changes)]
        trees_without = {}
        untestable = []
        for change in changes:
            tree = self._tree_without(change)
            if tree is None:
                untestable.append(change)
            else:
                trees_without[change] = tree

        try:
            with self._group([self.new, *trees_without.values()], questions) as workers:
                patch_worker, *other_workers = workers
                workers_without = dict(zip(trees_without, other_workers, strict=True))
                for question, next_id in _with_next_ids(questions):
                    self._time_suspects(question, patch_worker, workers_without, next_id)
        except StartFailed as failure:
            undone = list(trees_without)
            if 1 <= failure.index <= len(undone):
                untestable.append(undone[failure.index - 1])
            else:  # The patch's own worker did not start, so nothing can be compared with it.
                untestable += undone
        for question in questions:
            question.suspects.untestable.update(untestable)

    def _time_suspects(
        self,
        question: Question,
        patch_worker: WorkerController,
        workers_without: dict[str, WorkerController],
        next_id: str | None,
    ) -> None:
        """Times one benchmark on the patch, and without each of its open suspects that this round has undone."""
        suspects = question.suspects
        changes = [change for change in suspects.open if change in workers_without]
        workers = [patch_worker, *(workers_without[change] for change in changes)]
        suspects.rounds += 1
        if not self._has_time_for(question, _CALLS_IN_EACH_WORKER * len(workers)):
            suspects.rounds = causes.MOST_ROUNDS  # This closes the question.
            return

        lineup = question.lineup(workers, next_id)
        ratios = lineup.ratios(suspects.ratio, first_call=question.finding.first_call)
        if self._note_any_refusal(question, workers):
            suspects.untestable.update(changes)
            return
        patch_lines, *other_lines = lineup.lines
        must_keep_its_result = question.finding.name in self._with_same_result
        for change, ratio, lines in zip(changes, ratios, other_lines, strict=True):
            # Half of a change may give another answer, and sooner.
            is_wrong = must_keep_its_result and _results_differ(patch_lines, lines)
            suspects.note(change, None if is_wrong else ratio)

    def _has_time_for(self, question: Question, calls: int) -> bool:
        needed_s = calls * (question.finding.patch_us or 0) / 1e6
        return system.seconds() + needed_s < self.deadline

    def _note_any_refusal(self, question: Question, workers: Sequence[WorkerController]) -> bool:
        """Returns whether confinement has refused these workers anything new, and keeps the first such refusal."""
        refusals = []
        for worker in workers:  # Every worker is asked, since that marks its refusals as seen.
            refusal = worker.new_refusal()
            if refusal:
                refusals.append(refusal)
        if refusals:
            self.trees.launcher.runs.refused[question.finding.id] = refusals[0]
        return bool(refusals)

    @contextlib.contextmanager
    def _group(self, checkouts: list[Checkout], questions: list[Question]) -> Iterator[list[WorkerController]]:
        """Yields a worker for each tree. All are forks of one fresh interpreter, and collect these benchmarks."""
        self._groups_started += 1
        group_number = self._groups_started
        items = [question.item for question in questions]
        clearance = self.trees.clearance(checkouts, items)._replace(is_timed=True)
        assignments = []
        for index, checkout in enumerate(checkouts):
            assignment = self.trees.assignment(checkout, clearance)
            heap_seed = _HEAP_SEEDS_PER_GROUP * group_number + index
            assignments.append(structs.replace(assignment, only=items, heap_seed=heap_seed))

        launcher = self.trees.launcher
        hash_seed = group_number
        padding = _PADDING_BYTES_PER_GROUP * group_number
        with (
            launcher.interpreter(hash_seed, padding) as interpreter,
            launcher.group(assignments, interpreter) as workers,
        ):
            yield workers

    def _tree_without(self, change: str) -> Checkout | None:
        """Returns a copy of the patch that lacks this change, or None if making one would take a build."""
        edit = self.edits[change]
        if is_native_source(edit.path):
            return None
        if change not in self._trees_without:
            names_in_use = {tree.folder.name for tree in self._trees_without.values()}
            folder_name = min(set(string.digits) - names_in_use)
            all_edits = list(self.edits.values())
            self._trees_without[change] = tree_without(edit, all_edits, self.old, self.new, folder_name)
        return self._trees_without[change]

    def _remove_trees_except(self, changes: list[str]) -> None:
        for change in self._trees_without.keys() - set(changes):
            tree = self._trees_without.pop(change)
            remove(tree.folder)


def _changes_to_undo_next(questions: list[Question]) -> list[str]:
    """Returns the open suspects that fit into one round, taking those of earlier questions first."""
    changes = []
    for question in questions:
        for change in question.suspects.open[:_MOST_UNDONE_AT_ONCE]:
            if change not in changes:
                changes.append(change)
    return changes[:_MOST_UNDONE_AT_ONCE]


def _with_next_ids(questions: list[Question]) -> Iterator[tuple[Question, str | None]]:
    """Yields each question with the item that the workers run after it, or None if that is no other item."""
    next_items = [*(question.item for question in questions[1:]), None]
    for question, next_item in zip(questions, next_items, strict=True):
        next_id = None if next_item == question.item else next_item
        yield question, next_id


def _results_differ(patch_lines: CaseRecord, other_lines: CaseRecord) -> bool:
    """Returns whether two workers both reported a result, and the results are not the same."""
    patch_result = _first_result(patch_lines)
    other_result = _first_result(other_lines)
    if patch_result is None or other_result is None:
        return False
    return bool(differences.first_difference([patch_result], [other_result]))


def _first_result(lines: CaseRecord) -> Outline | None:
    """Returns the first result's outline, which is a summary that processes can compare, or None if there is none."""
    for work in lines.all(Work):
        for outline in work.results.values():
            return outline
    return None
