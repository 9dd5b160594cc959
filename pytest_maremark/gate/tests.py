"""The stage that asks the parent about each ordinary test that failed, or was skipped, in the first pass."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import structs

from .. import system
from ..analysis.gate.tests import Repeats, wants_more
from ..record import events
from ..record.events import Event, Test
from ..workers.controller import WorkerLost
from ..workers.launcher import StartFailed
from ..workers.messages import Finished, RunItem
from .first_pass import FirstPass
from .trees import Side, Trees

# One interpreter's forks serve this many rounds, since starting it costs more than most tests.
_MOST_ROUNDS_AT_ONCE = 4
_ROUNDS_BEFORE_ASKING_FOR_ORDER = 3
_PATIENCE = 3
"""A test that the parent marks as flaky, or that reaches no change, gets this many budgets."""


def repeat_failures(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    if trees.request.glance_pairs:
        return
    results = {line.id: line for line in patch.recording.record.lines.all(Test)}
    on_both = set(parent.plan.tests).intersection(results)
    if any(ending.failure for ending in trees.launcher.endings):  # so that the parent's session can fail alike
        items = [structs.replace(item, traced=False, probes=None) for ran in first.order.values() for item in ran]
        trees.run(trees.assignment(trees.parent), items, lambda line: None, parallel=True)
    skipped = [name for name, line in results.items() if line.status == "skip" and name in on_both]
    if trees.changes_code:
        _ask_about_skips(trees, parent, patch, first, skipped)
    if failed := [name for name, line in results.items() if line.status == "fail" and name in on_both]:
        trees.request.progress.stage("running the failed tests on both trees")
        _Repeater(trees, parent, patch, first).settle(failed)


def _ask_about_skips(trees: Trees, parent: Side, patch: Side, first: FirstPass, skipped: list[str]) -> None:
    """`pytest.importorskip` turns a module that the patch broke into a skip, at times of a whole file of tests."""
    vanished = _vanished(parent, patch, first)
    edited = {path.removeprefix(f"{trees.patch.project}/") for path in trees.parent.differing(trees.patch)}
    helpers = set(patch.changed_spec) - {*parent.collected.modules, *patch.collected.modules}
    shared_spec = any(path.endswith(".py") for path in helpers)
    shared_spec |= parent.collected.whole_configuration != patch.collected.whole_configuration
    silenced = [name for name in (*skipped, *vanished) if _module(name) not in edited and not shared_spec]
    items = [RunItem(id=name, kind="test") for name in dict.fromkeys((*skipped, *silenced))]
    trees.run(trees.assignment(trees.parent), items, parent.emit)
    passed = {line.id for line in parent.recording.record.lines.all(Test) if line.status == "pass"}
    for name in filter(passed.__contains__, silenced):
        patch.emit(events.Silenced(check=name))


def _vanished(parent: Side, patch: Side, first: FirstPass) -> list[str]:
    """With their whole function, or as its cases, unless as many others came in their place."""
    lines = patch.recording.record.lines.all(Test)
    before, after = (Counter(map(_function, side.plan.tests)) for side in (parent, patch))
    running = {_function(line.id) for line in lines if line.status != "skip"}
    # Cases are often the files of a folder, and a class may inherit its tests from another module.
    has_other_data = any(not path.endswith(".py") for path in patch.changed_spec)
    edited = {unit.binds[0] for edit in first.selection.edits for unit in edit.old if unit.kind == "function"}

    def is_lost(function: str) -> bool:
        if function in running:
            return after[function] < before[function] and not has_other_data
        return function.rpartition("::")[2] not in edited

    gone = sorted(set(parent.plan.tests) - set(patch.plan.tests))
    loaded = (name for name in gone if not any(error.hides(name) for error in patch.collected.errors))
    return [name for name in loaded if is_lost(_function(name))]


def _function(test: str) -> str:
    return test.partition("[")[0]


def _module(test: str) -> str:
    return test.partition("::")[0]


class _Repeater:
    def __init__(self, trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
        self.trees, self.sides, self.first = trees, (parent, patch), first
        self.lines: dict[str, tuple[list[Test], list[Test]]] = defaultdict(lambda: ([], []))
        for line in patch.recording.record.lines.all(Test):
            self.lines[line.id][1].append(line)
        self.round = 0

    def _repeats(self, name: str) -> Repeats:
        reach = self.first.reaches[name]
        return Repeats(*self.lines[name], reaches_a_change=bool(reach.ran or reach.reached))

    def settle(self, failed: list[str]) -> None:
        began, budget = system.seconds(), self.trees.settings.rerun_budget
        self._rounds(failed, _ROUNDS_BEFORE_ASKING_FOR_ORDER)
        # Alone, a test may fail for want of those before it, or pass for want of them.
        doubtful = [name for name in failed if self._repeats(name).says_nothing_alone]
        self._mirror(doubtful, in_order=True)
        self._mirror([name for name in failed if name not in doubtful], in_order=False)
        self._rounds([name for name in doubtful if wants_more(self._repeats(name))], 1, in_order=True)
        began = max(began, system.seconds() - budget / 2)
        marked = set(self.sides[0].collected.marked_flaky)

        def goes_on(name: str) -> bool:
            repeats = self._repeats(name)
            patience = _PATIENCE if name in marked or not repeats.reaches_a_change else 1
            return wants_more(repeats, marked_flaky=name in marked) and system.seconds() - began < patience * budget

        while pending := list(filter(goes_on, failed)):
            ordered = [name for name in pending if self._repeats(name).needs_order]
            self._rounds(ordered, 1, in_order=True)
            self._rounds([name for name in pending if name not in ordered], _MOST_ROUNDS_AT_ONCE)

    def _sequences(self, names: Sequence[str], in_order: bool) -> list[list[RunItem]]:
        """For each process: the tests alone, or all that came before them in the first pass."""
        sequences, processes = [], list(self.first.order.values())
        for ran in processes if in_order else [list(itertools.chain(*processes))]:
            places = [index for index, item in enumerate(ran) if item.id in names]
            chosen = ran[: max(places, default=-1) + 1] if in_order else [ran[index] for index in places]
            sequences += [[structs.replace(item, traced=False, probes=None) for item in chosen]] if chosen else []
        return sequences

    def _mirror(self, names: Sequence[str], *, in_order: bool) -> None:
        """The parent's run that answers the patch's first pass."""
        for items in self._sequences(names, in_order):
            self._run([(0, 0)], items, names, in_order)

    def _rounds(self, names: Sequence[str], count: int, *, in_order: bool = False) -> None:
        runs = [(side, self.round + number) for number in range(1, count + 1) for side in (0, 1)]
        self.round += count if names else 0
        for items in self._sequences(names, in_order):
            self._run(runs, items, names, in_order)

    def _run(self, runs: list[tuple[int, int]], items: list[RunItem], names: Sequence[str], in_order: bool) -> None:
        """A run is a side and a round. They collect together, and run in turn, since a fixture may hold a port."""
        trees = self.trees
        assignments = [
            structs.replace(trees.assignment(self.sides[side].checkout), only=[item.id for item in items])
            for side, _ in runs
        ]
        with trees.launcher.group(assignments) as workers:
            for (side, number), assignment, worker in zip(runs, assignments, workers, strict=True):
                seen: dict[str, Test] = {}

                def keep(item: RunItem, answer: Finished, _: int, seen: dict[str, Test] = seen) -> None:
                    seen.update((line.id, line) for line in answer.events if isinstance(line, Test))

                trees.run_each(assignment, items, keep, collector=worker, workers=1)
                for name in (item.id for item in items if item.id in names):
                    line = seen.get(name) or Test(id=name, status="skip", reason="it was not collected")
                    self.lines[name][side].append(structs.replace(line, round=number, in_order=in_order))
                    self.sides[side].emit(self.lines[name][side][-1])


def credit_fixes(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    """Run what the patch added or changed in the spec on the parent's code, where a test of a fix fails."""
    if not set(trees.parent.differing(trees.patch)) - set(patch.changed_spec):
        return
    old = {one.id: one.hashes for one in parent.plan.properties}
    passed = {line.id for line in patch.recording.record.lines.all(Test) if line.status == "pass" and not line.round}
    failed = {line.property_id for line in patch.recording.record.lines.all(events.Property) if line.status == "fail"}
    spec_edits = {one.id for one in first.selection.changes() if one.in_spec and one.kind == "function"}
    old_tests = set(parent.plan.tests)
    items = [
        RunItem(id=name, kind="test")
        for name in patch.plan.tests
        if name in passed and (name not in old_tests or _is_edited(name, spec_edits))
    ]
    for one in patch.plan.properties:
        if old.get(one.id) != one.hashes and one.id not in failed and one.hashes not in old.values():
            items += trees.seeds_of(one)
    causes: dict[str, str] = {}

    def keep(line: Event) -> None:
        if isinstance(line, Test | events.Property) and line.failure:
            name = line.id if isinstance(line, Test) else line.property_id
            causes.setdefault(name, line.failure.message.partition("\n")[0])

    if items:
        trees.request.progress.stage("running new and changed tests on the parent's code")
        with contextlib.suppress(StartFailed, WorkerLost):
            mixture = trees.mixture(parent, patch, [item.id for item in items])
            trees.run(trees.assignment(mixture), items, keep, parallel=True)
    for name, cause in causes.items():
        parent.emit(events.FailsOnParent(check=name, cause=cause))


def _is_edited(test: str, functions: set[str]) -> bool:
    path, _, name = test.partition("[")[0].partition("::")
    return any(one.endswith(f"{path}::{name.replace('::', '.')}") for one in functions)
