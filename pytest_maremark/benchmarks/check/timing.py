"""The stage that times benchmarks. This file decides which version of each one runs in which trees.

- Normally each tree runs its own version.
- If the benchmark is new or rewritten, or the parent's version does not pass, both sides run the patch's version.
  The parent's side is then an overlay: the parent's code under the patch's spec.
- The exception is a rewritten benchmark whose timed code is itself part of the spec, and has changed. Each tree runs
  its own version of that.
- Where the patch's plan asks for it, the old version of a rewritten benchmark is timed on both sides as well. The
  patch's side is then the overlay.

The *spec* is the project's tests, with their helpers, fixtures and data. A benchmark is *rewritten* if the part of
the spec that it uses differs between the trees.

The *tracing pass* has already run each benchmark once on the patch, to see which changes it reaches. A *placement* says
how a benchmark's processes may run (see `pairs/placement.py`), and an *allowance* how this run departs from the usual
time for measuring (see `measuring/statistics/stopping.py`).
"""

from typing import NamedTuple

from pytest_maremark.benchmarks.pairs.placement import PATCH, Placement, TimedBenchmark
from pytest_maremark.measuring.statistics.comparisons import rules_between_trees
from pytest_maremark.measuring.statistics.stopping import Allowance
from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import TIMED_STATUSES, PlannedBenchmark
from pytest_maremark.record.protocol import protocol_for
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.messages import RunItem

from .timer import TimedInTrees, Timer

_MOST_STRETCH = 3
"""Where only some benchmarks are timed, the search for rare costs takes up to this many times its usual length."""
_STRETCH_OF_A_GLANCE = 0.25
"""A glance is a run of a few pairs, which only steers a search of history. Rare costs get this share of their time."""
_MOST_INCONCLUSIVE_SHARE = 0.15
"""This share of the benchmarks, and at least one, may stop without a verdict once a large slowdown is ruled out.

A few noisy ones would keep the run going for twice as long, and seldom change the decision.
"""


class _Versions(NamedTuple):
    """How the patch's benchmarks relate to the parent's versions of them."""

    rewritten: list[str]
    """The spec of these differs between the trees."""
    validated_on_parent: dict[str, CaseRecord]
    """These are the lines of an untimed run of the parent's own version. Every rewritten benchmark has them."""
    each_tree_its_own: set[str]
    """These are rewritten, and the timed code is itself spec and has changed. An overlay would hide that change."""
    needing_an_overlay: set[str]
    """The patch's version of these is timed on both sides."""


def time_benchmarks(comparison: Comparison) -> dict[str, TimedInTrees]:
    """Times every benchmark that the patch can affect, and writes the lines to both records.

    Returns each benchmark with its two trees, by the id under which its lines are recorded.
    """
    trees = comparison.trees
    parent = comparison.parent
    patch = comparison.patch
    on_parent = _affected_benchmarks(parent, comparison)
    on_patch = _affected_benchmarks(patch, comparison)
    for name in on_parent.keys() - on_patch.keys():
        parent.emit(events.Benchmark(case=name, status="absent"))
    if not on_patch:
        return {}

    trees.request.progress.stage("timing benchmarks")
    versions = _compare_versions(comparison, on_parent, on_patch)
    maker = _BenchmarkMaker(comparison, on_parent, on_patch)
    in_own_trees = [maker.make(name) for name in on_patch if name not in versions.needing_an_overlay]
    new_versions = [maker.make(name) for name in on_patch if name in versions.needing_an_overlay]
    old_versions = [maker.make(name, is_old_version=True) for name in on_patch if on_patch[name].old_version]
    for benchmark in in_own_trees + new_versions:
        _keep_failure_of_tracing_pass(benchmark, comparison)

    timer = Timer(trees, parent, patch, maker.made)
    if in_own_trees:
        timer.time(parent.checkout, patch.checkout, in_own_trees)
    if new_versions:
        overlay_of_parent = trees.overlay(parent, patch, [benchmark.item for benchmark in new_versions])
        timer.time(overlay_of_parent, patch.checkout, new_versions)
    if old_versions:
        overlay_of_patch = trees.overlay(patch, parent, [benchmark.item for benchmark in old_versions])
        timer.time(parent.checkout, overlay_of_patch, old_versions)

    closings_on_patch = {benchmark.item: benchmark.closing[PATCH] for benchmark in old_versions}
    for name in versions.rewritten:
        validated = versions.validated_on_parent[name]
        own_versions = name in versions.each_tree_its_own
        parent.emit(_declared_line(validated, closings_on_patch.get(name), own_versions=own_versions))
    return timer.timed


def _affected_benchmarks(side: Side, comparison: Comparison) -> dict[str, PlannedBenchmark]:
    unaffected = comparison.tracing_pass.unaffected
    return {planned.id: planned for planned in side.plan.benchmarks if planned.id not in unaffected}


def _compare_versions(
    comparison: Comparison, on_parent: dict[str, PlannedBenchmark], on_patch: dict[str, PlannedBenchmark]
) -> _Versions:
    """Sorts the benchmarks by which version is to be timed. Those that are in doubt run once, untimed, to show it."""
    on_both = [name for name in on_patch if name in on_parent]
    rewritten = [name for name in on_both if on_parent[name].hashes != on_patch[name].hashes]
    # If the patch adds data files, the parent may lack one that its own version of any benchmark needs to run.
    doubtful = on_both if comparison.patch.data_files_missing_from(comparison.parent) else rewritten
    before = _validate(comparison.trees, comparison.parent, doubtful)
    after = _validate(comparison.trees, comparison.patch, rewritten)

    each_tree_its_own = {name for name in rewritten if _timed_spec_differs(before[name], after[name])}
    unrunnable_on_parent = {name for name, case in before.items() if case.status != "pass"}
    added = on_patch.keys() - on_parent.keys()
    return _Versions(
        rewritten=rewritten,
        validated_on_parent=before,
        each_tree_its_own=each_tree_its_own,
        needing_an_overlay={*rewritten, *unrunnable_on_parent, *added} - each_tree_its_own,
    )


def _validate(trees: Trees, side: Side, names: list[str]) -> dict[str, CaseRecord]:
    """Runs a side's own version of these benchmarks once, untimed, and returns their lines."""
    items = [RunItem(id=name, outlines_work=True, traces_spec=True) for name in names]
    return trees.run(side.checkout, items).cases


def _timed_spec_differs(before: CaseRecord, after: CaseRecord) -> bool:
    """Returns whether the code of the spec that the timed call runs differs between the two versions."""
    both_ran = before.status in TIMED_STATUSES and after.status in TIMED_STATUSES
    return both_ran and before.description.timed_spec != after.description.timed_spec


class _BenchmarkMaker:
    """Makes the stopping rule and the first placement of each benchmark. All of them share one allowance."""

    def __init__(
        self, comparison: Comparison, on_parent: dict[str, PlannedBenchmark], on_patch: dict[str, PlannedBenchmark]
    ) -> None:
        self.made: list[TimedBenchmark] = []
        self._comparison = comparison
        self._on_patch = on_patch
        self._parent_versions: dict[str, PlannedBenchmark] = {}
        """This has the parent's version of each benchmark that has one, by the name that it has on the patch."""
        for name in on_patch:
            old_name = comparison.patch.old_names.get(name, name)
            if old_name in on_parent:
                self._parent_versions[name] = on_parent[old_name]
        self._allowance = Allowance(
            stretch=self._stretch_for_rare_costs(),
            most_repetitions=comparison.trees.request.glance_pairs,
            settles_for_a_bound=self._may_another_stay_inconclusive,
        )
        self._notes = comparison.trees.launcher.runs.notes_by_test()
        self._parent_header = comparison.parent.recording.record.runs[0]
        self._patch_header = comparison.patch.recording.record.runs[0]

    def make(self, name: str, *, is_old_version: bool = False) -> TimedBenchmark:
        """Returns a benchmark to be timed. Its margin and protocol are the parent's, so a patch cannot loosen them."""
        comparison = self._comparison
        item = self._parent_versions[name].id if is_old_version else name
        recorded_as = events.old_version_id(name) if is_old_version else name
        sides = 2
        parent_version = self._parent_versions.get(name)
        rules = rules_between_trees(
            self._parent_header, self._patch_header, parent_version, comparison.tracing_pass.unaffected
        )
        planned = parent_version or self._on_patch[name]
        protocol = protocol_for(comparison.trees.settings, planned.protocol)
        benchmark = TimedBenchmark(item, sides, rules, protocol, self._allowance, recorded_as, self._placement_of(name))
        self.made.append(benchmark)
        return benchmark

    def _stretch_for_rare_costs(self) -> float:
        """Returns how many times its usual length the search for rare costs may take.

        A rare cost is one that only a few calls pay, such as one in a thousand, so it takes many calls to see it.
        """
        request = self._comparison.trees.request
        if request.glance_pairs:
            stretch = _STRETCH_OF_A_GLANCE
        else:
            # The time that was saved on the unaffected benchmarks buys a longer search.
            planned_count = len(self._comparison.patch.plan.benchmarks)
            stretch = min(_MOST_STRETCH, planned_count / len(self._on_patch))
        return min(1, stretch) if request.deadline else stretch

    def _may_another_stay_inconclusive(self) -> bool:
        if self._comparison.trees.settings.strict:
            return False
        inconclusive = [benchmark for benchmark in self.made if benchmark.stopped == "bounded"]
        return len(inconclusive) < max(1, int(_MOST_INCONCLUSIVE_SHARE * len(self.made)))

    def _placement_of(self, name: str) -> Placement:
        """Returns the placement that follows from the effects which the benchmark's earlier runs were seen to have."""
        effects = {note.effect for note in self._notes[name]}
        # A server that the benchmark did not start has one state for both trees, so they use it one at a time.
        uses_a_server = "server" in effects or "machine" in effects
        shares_a_server = uses_a_server and "process" not in effects
        is_self_contained = self._comparison.tracing_pass.is_self_contained(name) and effects <= {"read"}
        return Placement(self_contained=is_self_contained, apart=shares_a_server, tried_apart=shares_a_server)


def _keep_failure_of_tracing_pass(benchmark: TimedBenchmark, comparison: Comparison) -> None:
    """Makes a failure in the tracing pass stand, even if the benchmark passes in every process that times it."""
    for line in comparison.tracing_pass.lines.get(benchmark.item, ()):
        if isinstance(line, events.Benchmark) and line.status in ("fail", "timeout", "invalid"):
            benchmark.close(PATCH, line)


def _declared_line(
    on_parent: CaseRecord, closing_on_patch: events.Benchmark | None, *, own_versions: bool
) -> events.Declared:
    """Returns a line about the parent's version of a rewritten benchmark.

    It says what that version validates, and how it fails on the patch's code. From that, the table sees a new skip,
    a dropped implementation or a dropped oracle.
    """
    valid = on_parent.declared("valid") - on_parent.declared("unsupported") - on_parent.declared("expected_difference")
    failure = ""
    if closing_on_patch and on_parent.status == "pass" and closing_on_patch.status != "pass":
        failure = closing_on_patch.reason or closing_on_patch.status
    return events.Declared(
        case=on_parent.id, implementations=sorted(valid), fails_on_patch=failure, own_versions=own_versions
    )
