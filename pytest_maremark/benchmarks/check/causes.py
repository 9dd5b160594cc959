"""For each benchmark that became slower or faster: the change that did it, found by undoing one at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.benchmarks.pairs.several_trees import Lineup
from pytest_maremark.measuring.statistics import causes
from pytest_maremark.measuring.values import differences
from pytest_maremark.record import events
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.events import Calls, Work, old_version_id
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.runner.comparison.undoing import tree_without
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.roles import is_native_source
from pytest_maremark.source.trees.scratch import remove

from .table import judge_benchmarks
from .timing import Timed

MOST_UNDONE_AT_ONCE = 8
MOST_BENCHMARKS = 40


@dataclass
class _Question:
    finding: BenchmarkFinding
    timed: Timed
    suspects: causes.Suspects
    profiles: list[list[Calls]] = field(default_factory=lambda: [[], []])
    """The patch's, and the parent's."""

    @property
    def implementation(self) -> str:
        return self.finding.implementation or self.timed.tracker.lines[1].description.implementations[0]


def find_causes(comparison: Comparison, timed: dict[str, Timed], deadline: float) -> None:
    trees, parent, patch, first = comparison.trees, comparison.parent, comparison.patch, comparison.first
    if not any(one.tracker.seems_moved for one in timed.values()):
        return
    findings = judge_benchmarks(parent.so_far(), patch.so_far())
    moved = [
        one
        for one in findings
        if isinstance(one, BenchmarkFinding) and one.reason in ("slower", "faster") and one.ratio
    ]
    edits = {edit.id: edit for edit in first.edits}
    questions = []
    for finding in sorted(moved, key=lambda one: -(one.ratio or 1))[:MOST_BENCHMARKS]:
        pair, reach = (
            timed[old_version_id(finding.id) if finding.old_version else finding.id],
            first.reaches[finding.id],
        )
        names = [name for name in (*reach.ran, *reach.reached) if _is_suspect(edits[name], edits, pair)]
        suspects = causes.Suspects(
            finding.ratio or 1, names, {name for name in names if edits[name].new and not edits[name].old}
        )
        questions.append(_Question(finding, pair, suspects))
    if questions:
        trees.request.progress.stage("looking for the cause")
    trees = trees.until(deadline)
    for folders in dict.fromkeys((one.timed.old.folder, one.timed.new.folder) for one in questions):
        own = [one for one in questions if (one.timed.old.folder, one.timed.new.folder) == folders]
        _Search(trees, own, edits, deadline).run()
    for question in questions:
        patch.emit(_explanation(question, edits))


def _is_suspect(edit: Edit, edits: dict[str, Edit], pair: Timed) -> bool:
    """Not what both sides of this pair share, as they may the spec; nor a module as a whole, beside its edits."""
    if edit.dependency:
        return True
    if edit.is_file and any(one.path == edit.path and not one.is_file for one in edits.values()):
        return False
    old, new = (file.read_bytes() if file.is_file() else None for file in (one.folder / edit.path for one in pair[:2]))
    return old != new or old is None


def _explanation(question: _Question, edits: dict[str, Edit]) -> events.Explanation:
    finding, (after, before) = question.finding, question.profiles
    found = [
        events.Cause(
            function=name,
            share=round(share, 2),
            line=edits[name].new[0].node.lineno if edits[name].new else None,
            detail=causes.what_differs(name, before, after, question.suspects.ratio) if before and after else "",
        )
        for name, share in question.suspects.causes.items()
    ]
    return events.Explanation(
        check=finding.id,
        implementation=finding.implementation,
        first_call=finding.first_call,
        old_version=finding.old_version,
        causes=found,
        parent=before,
        patch=after,
    )


class _Search:
    """For benchmarks that were timed on one pair of trees."""

    def __init__(self, trees: Trees, questions: list[_Question], edits: dict[str, Edit], deadline: float) -> None:
        self.trees, self.questions, self.edits, self.deadline = trees, questions, edits, deadline
        self.old, self.new = questions[0].timed[:2]
        self._undone: dict[str, Checkout] = {}
        self._groups = 0
        self._same_results: set[str] = set()

    def run(self) -> None:
        self._profile()
        while self._has_time() and (waiting := [one for one in self.questions if one.suspects.open]):
            names = list(dict.fromkeys(name for one in waiting for name in one.suspects.open[:MOST_UNDONE_AT_ONCE]))
            self._round(names[:MOST_UNDONE_AT_ONCE], waiting)
        self._keep_only([])

    def _has_time(self, question: _Question | None = None, calls: int = 0) -> bool:
        needed = calls * (question.finding.patch_us or 0) / 1e6 if question else 0
        return system.seconds() + needed < self.deadline

    @contextlib.contextmanager
    def _group(self, checkouts: list[Checkout], questions: list[_Question]) -> Iterator[list[WorkerController]]:
        self._groups += 1
        only = [one.timed.tracker.item for one in questions]
        clearance = self.trees.clearance(checkouts, only)._replace(is_timed=True)
        assignments = [
            structs.replace(self.trees.assignment(one, clearance), only=only, heap_seed=100 * self._groups + index)
            for index, one in enumerate(checkouts)
        ]
        launcher = self.trees.launcher
        with (
            launcher.interpreter(self._groups, 97 * self._groups) as fresh,
            launcher.group(assignments, fresh) as workers,
        ):
            yield workers

    def _lineups(self, questions: list[_Question]) -> Iterator[tuple[_Question, str | None]]:
        following = [*(one.timed.tracker.item for one in questions[1:]), None]
        for question, next_id in zip(questions, following, strict=True):
            yield question, None if next_id == question.timed.tracker.item else next_id

    def _profile(self) -> None:
        questions = [one for one in self.questions if not one.finding.first_call and self._has_time(one, 8)]
        if not questions:
            return
        deadline = (system.seconds() + self.deadline) / 2
        with contextlib.suppress(StartFailed), self._group([self.new, self.old], questions) as workers:
            for question, next_id in self._lineups(questions):
                if system.seconds() < deadline:
                    lineup = Lineup(workers, question.timed.tracker, question.implementation, next_id)
                    profiles = lineup.profiles()
                    if self._was_refused(question, workers):
                        continue
                    question.profiles = profiles
                    self._same_results |= set() if _results_differ(lineup, 1) else {question.finding.name}
                    self._rank(question)

    def _was_refused(self, question: _Question, workers: Sequence[WorkerController]) -> bool:
        refusals = [refusal for worker in workers if (refusal := worker.new_refusal())]
        if refusals:
            self.trees.launcher.runs.refused[question.finding.id] = refusals[0]
        return bool(refusals)

    def _rank(self, question: _Question) -> None:
        """Functions whose time moved; then what has no time of its own; then the other functions."""
        (after, before), sign = question.profiles, 1 if question.suspects.ratio > 1 else -1

        def promise(name: str) -> float:
            moved = sign * (causes.time_in(name, after) - causes.time_in(name, before))
            return moved if moved > 0 or not self.edits[name].is_function else -1

        question.suspects.ranked.sort(key=lambda name: (name in question.suspects.additions, -promise(name)))

    def _round(self, names: list[str], waiting: list[_Question]) -> None:
        self._keep_only(names)
        questions = [one for one in waiting if not set(one.suspects.open).isdisjoint(names)]
        undone = {name: tree for name in names if (tree := self._without(name))}
        broken = [name for name in names if name not in undone]
        try:
            with self._group([self.new, *undone.values()], questions) as workers:
                by_name = dict(zip(undone, workers[1:], strict=True))
                for question, next_id in self._lineups(questions):
                    self._time(question, workers[0], by_name, next_id)
        except StartFailed as failure:
            broken += list(undone)[failure.index - 1 : failure.index] or list(undone)
        for question in questions:
            question.suspects.untestable.update(broken)

    def _time(
        self, question: _Question, patch: WorkerController, undone: dict[str, WorkerController], next_id: str | None
    ) -> None:
        suspects = question.suspects
        names = [name for name in suspects.open if name in undone]
        suspects.rounds += 1
        if not self._has_time(question, 2 * len(names) + 2):
            suspects.rounds = causes.MOST_ROUNDS
            return
        lineup = Lineup(
            [patch, *map(undone.__getitem__, names)], question.timed.tracker, question.implementation, next_id
        )
        ratios = lineup.ratios(suspects.ratio, first_call=question.finding.first_call)
        if self._was_refused(question, lineup.workers):
            suspects.untestable.update(names)
            return
        for index, (name, ratio) in enumerate(zip(names, ratios, strict=True), start=1):
            # Half of a change may give another answer, and sooner.
            is_wrong = question.finding.name in self._same_results and _results_differ(lineup, index)
            suspects.note(name, None if is_wrong else ratio)

    def _keep_only(self, names: list[str]) -> None:
        for name in self._undone.keys() - set(names):
            remove(self._undone.pop(name).folder)

    def _without(self, name: str) -> Checkout | None:
        edit = self.edits[name]
        if is_native_source(edit.path):  # that would take a build
            return None
        if name not in self._undone:
            letter = min(set("0123456789") - {one.folder.name for one in self._undone.values()})
            self._undone[name] = tree_without(edit, list(self.edits.values()), self.old, self.new, letter)
        return self._undone[name]


def _results_differ(lineup: Lineup, index: int) -> bool:
    patch, other = (
        [outline for line in lineup.lines[one].all(Work) for outline in line.results.values()][:1] for one in (0, index)
    )
    return bool(patch and other and differences.first_difference(patch, other))
