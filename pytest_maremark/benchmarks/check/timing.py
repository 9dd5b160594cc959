"""The stage that times benchmarks.

Each tree times its own version. One that is new or changed is laid over the parent, and its old version over the patch.
"""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.benchmarks.pairs.placement import Placement, TimedBenchmark
from pytest_maremark.benchmarks.pairs.replication import Replication
from pytest_maremark.effects.notes import DID_NOT_COUNT, Note
from pytest_maremark.effects.permits import CONFINED, Clearance
from pytest_maremark.errors import CannotRun
from pytest_maremark.measuring.statistics.comparisons import rules_between_trees
from pytest_maremark.measuring.statistics.forecasts import share_done
from pytest_maremark.measuring.statistics.stopping import Allowance
from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import TIMED_STATUSES
from pytest_maremark.record.protocol import protocol_for
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.runner.workers.messages import RunItem
from pytest_maremark.source.trees import native
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.system import cores

_MOST_STRETCH = 3
_MOST_INCONCLUSIVE = 0.15
_MOST_PAIRS_AT_ONCE = 4
_BYTES_FOR_MORE_PAIRS = 2**30
_SHARE_KEPT_BACK, _MOST_SECONDS_KEPT_BACK = 0.2, 20


class Timed(NamedTuple):
    old: Checkout
    new: Checkout
    tracker: TimedBenchmark


def time_benchmarks(comparison: Comparison) -> dict[str, Timed]:
    trees, parent, patch, first = comparison.trees, comparison.parent, comparison.patch, comparison.first
    old, new = (
        {one.id: one for one in side.plan.benchmarks if one.id not in first.unaffected} for side in (parent, patch)
    )
    for name in old.keys() - new.keys():
        parent.emit(events.Benchmark(case=name, status="absent"))
    if not new:
        return {}
    trees.request.progress.stage("timing benchmarks")
    twins = {name: twin for name in new if (twin := old.get(patch.old_names.get(name, name)))}
    rewritten = [name for name in new if name in old and old[name].hashes != new[name].hashes]
    # The parent may lack a file that its own version needs to run.
    doubtful = [name for name in new if name in old] if patch.own_data(parent) else rewritten
    before, after = _validate(trees, parent, doubtful), _validate(trees, patch, rewritten)
    own_versions = {name for name in rewritten if _timed_spec_differs(before[name], after[name])}
    unrunnable = {name for name, case in before.items() if case.status != "pass"}
    laid_over = {*rewritten, *unrunnable, *(new.keys() - old.keys())} - own_versions

    def may_settle() -> bool:
        """A few noisy ones would keep the run going for twice as long, and seldom change the decision."""
        settled = sum(one.stopped == "bounded" for one in timer.every)
        return not trees.settings.strict and settled < max(1, int(_MOST_INCONCLUSIVE * len(timer.every)))

    # The time that was saved on the others buys a longer look for rare costs.
    stretch = 0.25 if trees.request.glance_pairs else min(_MOST_STRETCH, len(patch.plan.benchmarks) / len(new))
    if trees.request.deadline:
        stretch = min(1, stretch)
    allowance = Allowance(stretch=stretch, most_repetitions=trees.request.glance_pairs, settles_for_a_bound=may_settle)

    notes = trees.launcher.runs.notes_by_test()

    def trackers(names: Iterable[str], *, is_old_version: bool = False) -> list[TimedBenchmark]:
        headers = parent.recording.record.runs[0], patch.recording.record.runs[0]
        return [
            TimedBenchmark(
                twins[name].id if is_old_version else name,
                2,
                rules_between_trees(*headers, twins.get(name), first.unaffected),
                protocol_for(trees.settings, twins.get(name, new[name]).protocol),
                allowance,
                events.old_version_id(name) if is_old_version else name,
                _placement_of(name, comparison, notes[name]),
            )
            for name in names
        ]

    own = trackers(name for name in new if name not in laid_over)
    news = trackers(name for name in new if name in laid_over)
    olds = trackers((name for name in new if new[name].old_version), is_old_version=True)
    for tracker in own + news:  # a failure in the first pass stands
        for line in first.lines.get(tracker.item, ()):
            if isinstance(line, events.Benchmark) and line.status in ("fail", "timeout", "invalid"):
                tracker.close(1, line)
    timer = _Timer(trees, parent, patch, own + news + olds)
    if own:
        timer.time(parent.checkout, patch.checkout, own)
    if news:
        timer.time(trees.overlay(parent, patch, [one.item for one in news]), patch.checkout, news)
    if olds:
        timer.time(parent.checkout, trees.overlay(patch, parent, [one.item for one in olds]), olds)
    on_patch = {tracker.item: tracker.closing[1] for tracker in olds}
    for name in rewritten:
        parent.emit(_declared(before[name], on_patch.get(name), own_versions=name in own_versions))
    return timer.timed


def _placement_of(name: str, comparison: Comparison, notes: list[Note]) -> Placement:
    effects = {note.effect for note in notes}
    # A server that it did not start has one state for both trees, so they use it one at a time.
    shares_a_server = not effects.isdisjoint({"server", "machine"}) and "process" not in effects
    is_self_contained = comparison.first.is_self_contained(name) and effects <= {"read"}
    return Placement(self_contained=is_self_contained, apart=shares_a_server, tried_apart=shares_a_server)


def _validate(trees: Trees, side: Side, names: list[str]) -> dict[str, CaseRecord]:
    return trees.run(side.checkout, [RunItem(id=name, outlines_work=True, traces_spec=True) for name in names]).cases


def _timed_spec_differs(before: CaseRecord, after: CaseRecord) -> bool:
    both_ran = before.status in TIMED_STATUSES and after.status in TIMED_STATUSES
    return both_ran and before.description.timed_spec != after.description.timed_spec


def _declared(own: CaseRecord, on_patch: events.Benchmark | None, *, own_versions: bool) -> events.Declared:
    """So that a new skip, a dropped implementation or a dropped oracle shows."""
    valid = own.declared("valid") - own.declared("unsupported") - own.declared("expected_difference")
    broke = on_patch.reason or on_patch.status if on_patch and own.status == "pass" != on_patch.status else ""
    return events.Declared(case=own.id, implementations=sorted(valid), fails_on_patch=broke, own_versions=own_versions)


def _cores_for_pairs(trees: Trees) -> list[int]:
    peak = max((ending.peak_bytes for ending in trees.launcher.endings), default=0)
    return cores.idle()[: min(_MOST_PAIRS_AT_ONCE, 1 + _BYTES_FOR_MORE_PAIRS // (2 * peak))] if peak else []


def _seconds_for_timing(trees: Trees) -> float:
    """Before a deadline, noisy benchmarks must not take all the time from the search of costs, which follows."""
    left = trees.request.seconds_left()
    return left if trees.settings.costs == 0 else left - min(_SHARE_KEPT_BACK * left, _MOST_SECONDS_KEPT_BACK)


class _Timer:
    def __init__(self, trees: Trees, parent: Side, patch: Side, every: list[TimedBenchmark]) -> None:
        self.trees, self.parent, self.patch, self.every = trees, parent, patch, every
        self.timed: dict[str, Timed] = {}

    def time(self, old: Checkout, new: Checkout, trackers: list[TimedBenchmark]) -> None:
        in_step = [one for one in trackers if old.is_in_step([one.item]) and new.is_in_step([one.item])]
        confined = self._that_can_be_confined(old, new, [one for one in trackers if one not in in_step])
        if in_step:
            self._time(old, new, in_step, self.trees.clearance([old, new], [one.item for one in in_step]))
        if confined:
            self._time(old, new, confined, CONFINED._replace(was_tried=True))

    def _that_can_be_confined(
        self, old: Checkout, new: Checkout, trackers: list[TimedBenchmark]
    ) -> list[TimedBenchmark]:
        """Both sides are confined, so that both pay its small cost. Each runs once, untimed, to show what it needs."""
        for tree in (old, new):
            cases = {}
            with contextlib.suppress(StartFailed):  # that shows again when they are timed
                cases = self.trees.run(tree, [RunItem(id=one.item) for one in trackers], confined=True).cases
            closings = {name: case.one(events.Benchmark) for name, case in cases.items()}
            reasons = {name: line.reason for name, line in closings.items() if line and DID_NOT_COUNT in line.reason}
            self._give_up(old, new, {one: reasons[one.item] for one in trackers if one.item in reasons})
            trackers = [one for one in trackers if one.item not in reasons]
        return trackers

    def _time(self, old: Checkout, new: Checkout, trackers: list[TimedBenchmark], clearance: Clearance) -> None:
        trees, parent, patch = self.trees, self.parent, self.patch
        waiting, clearance = len(self.every) - len(self.timed), clearance._replace(is_timed=True)
        self.timed |= {tracker.id: Timed(old, new, tracker) for tracker in trackers}
        try:
            Replication(
                trees.launcher,
                [trees.assignment(old, clearance), trees.assignment(new, clearance)],
                [parent.emit, patch.emit],
                trees.request.measure,
                lambda: trees.request.progress.advance(*share_done(self.every)),
                native.libraries_in(old.folder, new.folder),
                _cores_for_pairs(trees) if any(one.placement.self_contained for one in trackers) else (),
                system.seconds() + _seconds_for_timing(trees) * len(trackers) / waiting,
            ).run(trackers)
        except StartFailed as failure:
            if (old, new) == (trees.parent, trees.patch) or any(tracker.repetitions for tracker in trackers):
                raise CannotRun(f"while benchmarks were timed, {failure}") from None
            # Both trees started when they were collected, so it is the overlay that cannot. That is for a reviewer.
            reason = f"one tree's spec does not start on the other's code: {failure.cause}"
            self._give_up(old, new, dict.fromkeys(trackers, reason))

    def _give_up(self, old: Checkout, new: Checkout, reasons: dict[TimedBenchmark, str]) -> None:
        """They get no time. The patch's own version is still validated."""
        trees, parent, patch = self.trees, self.parent, self.patch
        for tracker, reason in reasons.items():
            self.timed[tracker.id] = Timed(old, new, tracker)
            tracker.closing = [events.Benchmark(case=tracker.id, status="fail", reason=reason)] * 2
            for side in (parent,) if new is trees.patch else (parent, patch):
                side.emit(tracker.closing[0])
        if new is trees.patch:
            items = [RunItem(id=tracker.item) for tracker in reasons]
            trees.run(new, items, finished=lambda item, answer: patch.emit_all(answer.events))
