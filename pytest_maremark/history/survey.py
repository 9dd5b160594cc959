"""One history, from top to bottom: compare the ends, then search wherever something moved or broke.

The *ends* are the oldest commit that runs and the newest. A search yields a `Question` for a run of the gate, and is
sent a `Reading` of it (see `search.py`). A *total* is a benchmark's change between the ends, and a *step* is a commit
at which its time changed. A *ruling* is what one finding decides, such as "reject".
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import structs

from pytest_maremark.errors import CannotRun
from pytest_maremark.record.decision import (
    EXIT_CODES,
    BenchmarkFinding,
    CostFinding,
    Decision,
    DifferenceFinding,
    Finding,
    PropertyFinding,
    Ruling,
    worst_of,
)
from pytest_maremark.record.history import Break, CostStep, History, Skipped, Step, Total
from pytest_maremark.record.recording import make_ignored_folder
from pytest_maremark.record.text import digest
from pytest_maremark.report import costs, differences
from pytest_maremark.report.wording import as_words, join_nonempty
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees import git

from .commits import CommitRange
from .gate_runs import EVERY_CHECK, GateRuns
from .readings import NEWER, OLDER, Question, Reading
from .search import Asking, BreakSearch, FindingSearch, StepSearch, first_that_runs

# A finding between the ends with one of these reasons starts a search for the commit that broke its check.
_REASONS_OF_A_BREAK = ("regression", "witness_mismatch", "invalid", "new_test_failed", "new_property_failed")
# These reasons block in the gate, but not in a history. What fails alike at both ends did not break in between,
# and every commit runs under the newest one's settings and spec.
_IGNORED_REASONS = ("stable_miss", "already_failing", "settings_changed", "parent_collection_failed")


def survey(commit_range: CommitRange, request: Request) -> History:
    """Searches these commits with the user's command, and stores the gate's runs in `request.out`."""
    make_ignored_folder(request.out)
    return _Survey(commit_range, request).run()


class _Task(NamedTuple):
    """A search, with the check that the gate must run to answer it."""

    check: str
    search: Asking[Any]


class _Ends(NamedTuple):
    """The comparison of the oldest commit that runs, at the index `start`, with the newest."""

    start: int
    reading: Reading


def _run_together(tasks: Sequence[_Task], gate_runs: GateRuns) -> list[Any]:
    """Runs all the searches to their end, and returns their results in the order in which they ended.

    Searches that ask the same question get their answer from one run. The oldest commits go first, so that many do.
    """
    waiting: dict[Question, list[_Task]] = defaultdict(list)
    results = []

    def advance(task: _Task, reading: Reading | None) -> None:
        try:
            question = next(task.search) if reading is None else task.search.send(reading)
        except StopIteration as stop:
            results.append(stop.value)
        else:
            waiting[question].append(task)

    for task in tasks:
        advance(task, None)
    while waiting:
        oldest_and_widest = min(waiting, key=lambda question: (question.old, -question.new))
        askers = waiting.pop(oldest_and_widest)
        checks = list(dict.fromkeys(task.check for task in askers))
        readings = gate_runs.answer(oldest_and_widest, checks)
        for task in askers:
            advance(task, readings[task.check])
    return results


class _Survey:
    """Starts the searches of one history, and collects what they find."""

    def __init__(self, commit_range: CommitRange, request: Request) -> None:
        self._range = commit_range
        self._request = request
        self._gate_runs = GateRuns(commit_range, request)
        self._skipped: dict[int, str] = {}
        self._totals: list[Total] = []
        self._steps: list[Step] = []
        self._breaks: list[Break] = []
        self._costs: list[CostStep] = []
        self._notes: list[str] = []
        # The worst of these gives the exit code.
        self._rulings: set[Ruling | None] = set()

    def run(self) -> History:
        ends: _Ends
        (ends,) = _run_together([_Task(EVERY_CHECK, self._compare_ends())], self._gate_runs)
        decision = ends.reading.scored.decision
        self._note_spec_versions(ends.reading)
        self._note_if_incomplete(ends.reading)
        if ends.reading.lacks_a_check:
            self._rulings.add("spec_review")

        benchmarks = _benchmarks_to_follow(decision)
        risen_costs = [cost for cost in decision.costs if cost.subject and cost.reason == "costs_more"]
        broken = {finding.id: finding for finding in decision.findings if finding.reason in _REASONS_OF_A_BREAK}

        tasks = [_Task(benchmark, self._follow_benchmark(benchmark, ends)) for benchmark in benchmarks]
        for cost in risen_costs:
            # The id of an import's cost names a module, and not a test that could be selected.
            check = EVERY_CHECK if cost.metric == "import" else cost.id
            tasks.append(_Task(check, self._follow_cost(cost, ends)))
        for difference in decision.differences:
            tasks.append(_Task(difference.id, self._follow_difference(difference, ends)))
        for finding in broken.values():
            tasks.append(_Task(finding.id, self._follow_break(finding, ends)))
        _run_together(tasks, self._gate_runs)

        for finding in decision.blocking:
            was_followed = (
                finding in (*risen_costs, *decision.differences) or finding.id in benchmarks or finding.id in broken
            )
            if not was_followed and finding.reason not in _IGNORED_REASONS:
                self._rulings.add(finding.decision)
                note = f"{finding.reason} of {finding.id}, between the ends: {finding.detail}"
                self._notes.append(note.removesuffix(": "))
        self._notes += decision.notes
        return self._as_history()

    def _as_history(self) -> History:
        index_of = {commit.commit: index for index, commit in enumerate(self._range.commits)}
        skipped = sorted(self._skipped.items())
        return History(
            totals=sorted(self._totals, key=lambda total: (total.verdict != "slower", -(total.ratio or 1), total.id)),
            steps=sorted(self._steps, key=lambda step: (index_of[step.commit], -step.ratio, step.id)),
            breaks=sorted(self._breaks, key=lambda breakage: (index_of[breakage.commit], breakage.id)),
            costs=sorted(self._costs, key=lambda cost: (index_of[cost.commit], cost.id, cost.metric)),
            skipped=[Skipped(commit=self._range.sha(index), reason=reason) for index, reason in skipped],
            notes=list(dict.fromkeys(self._notes)),
            commits=self._range.commits,
            exit_code=EXIT_CODES[worst_of(self._rulings)],
        )

    def _compare_ends(self) -> Asking[_Ends]:
        last = self._range.last
        start = 0
        reading = yield Question(start, last, "whole")
        oldest_obstacle = reading.obstacle(OLDER)
        if oldest_obstacle and not reading.obstacle(NEWER):
            self._skipped[0] = oldest_obstacle
            start = yield from first_that_runs(self._range, None, self._skipped)
            if start == last:
                raise CannotRun(f"no commit but the newest could be run: {oldest_obstacle}")
            reading = yield Question(start, last, "whole")
        newest_obstacle = reading.obstacle(NEWER)
        if newest_obstacle:
            raise CannotRun(f"the newest commit does not run: {newest_obstacle}")
        return _Ends(start, reading)

    def _note_if_incomplete(self, reading: Reading) -> None:
        problems = reading.scored.decision.incomplete
        if problems:
            self._rulings.add("incomplete")
            self._notes += problems

    def _note_spec_versions(self, reading: Reading) -> None:
        """Gives each check a version, so that its stored runs are reused for as long as its spec is the same."""
        assert self._request.spec_from is not None
        files, rules = self._request.spec_from
        whole_spec = git.digest_of(files, Layout(list(files), rules).is_spec)
        versions = self._gate_runs.spec_versions
        for record in reading.records:
            plan = record.runs[0].plan
            for planned in plan.checks:
                versions[planned.id] = digest(planned.hashes)
            # An ordinary test has no hash of its own.
            for test in plan.tests:
                versions[test] = whole_spec

    def _follow_benchmark(self, benchmark: str, ends: _Ends) -> Asking[None]:
        """Adds a total for each series of the benchmark, and searches for the steps of those that were timed."""
        start, reading = ends
        last = self._range.last
        if reading.obstacle(OLDER, benchmark) and not reading.obstacle(NEWER, benchmark):
            start = yield from first_that_runs(self._range, benchmark, self._skipped)
            if start < last:
                reading = yield Question(start, last, "whole")
                self._note_if_incomplete(reading)

        # Several findings may be about one series of times, which is searched only once.
        findings_by_series = defaultdict(list)
        for finding in reading.findings(benchmark):
            if isinstance(finding, BenchmarkFinding):
                self._rulings.add(finding.decision)
                findings_by_series[finding.implementation, finding.first_call].append(finding)

        for findings in findings_by_series.values():
            main, *others = sorted(findings, key=_time_first)
            total = _total_of(main, others, since=self._range.sha(start) if start else None)
            self._totals.append(total)
            if main.verdict and start < last:
                margin = main.margin or reading.scored.parent.runs[0].margin
                search = StepSearch(self._range, self._skipped, total, start, margin)
                yield from search.run()
                self._steps += search.steps.values()

    def _follow_cost(self, cost: CostFinding, ends: _Ends) -> Asking[None]:
        """Searches for the commit behind a cost that blocks. A smaller rise only gets a note."""
        if cost.blocks:
            self._rulings.add("reject")
            search = FindingSearch(self._range, self._skipped)
            step, cost_there = yield from search.run(ends.start, cost, "costs", Reading.cost_like)
            title, text = _cost_in_words(cost_there)
            step.detail = "; ".join([f"{title}: {text}", *cost_there.evidence])
            self._costs.append(CostStep(**structs.asdict(step), metric=cost.metric))
        else:
            title, text = _cost_in_words(cost)
            self._notes.append(f"{cost.metric} of {title}, between the ends: {text}")

    def _follow_difference(self, difference: DifferenceFinding, ends: _Ends) -> Asking[None]:
        """Searches for the commit behind a difference that blocks. Most are meant, and only get a note."""
        if difference.blocks:
            self._rulings.add("reject")
            search = FindingSearch(self._range, self._skipped)
            step, difference_there = yield from search.run(ends.start, difference, "behaviour", Reading.difference_like)
            step.detail = f"{differences.title_of(difference_there)}: {difference_there.detail}"
            self._breaks.append(step)
        else:
            title = differences.title_of(difference)
            self._notes.append(f"behaviour of {title}, between the ends: {difference.detail}")

    def _follow_break(self, finding: Finding, ends: _Ends) -> Asking[None]:
        check = finding.id
        failing_seeds = finding.patch_only_seeds if isinstance(finding, PropertyFinding) else []
        search = BreakSearch(
            self._range,
            self._skipped,
            check=check,
            error=ends.reading.failure(check) or "",
            seed=min(failing_seeds, default=None),
            detail=finding.detail,
        )
        if finding.reason == "invalid":
            passes_at_start = not ends.reading.obstacle(OLDER, check)
        else:
            passes_at_start = finding.reason == "regression"

        breakage = yield from search.run(ends.start, ends.reading.reached_paths(check), passes_there=passes_at_start)
        if breakage is None:
            self._notes.append(f"{check} fails at the newest commit, and was not seen to pass at any: {finding.detail}")
            self._rulings.add("incomplete")
        else:
            self._breaks.append(breakage)
            self._rulings.add("reject")


def _cost_in_words(cost: CostFinding) -> tuple[str, str]:
    """Returns its title, and how it moved."""
    test_name = cost.id.rpartition("::")[2]
    return costs.title_of(cost, test_name), costs.describe(cost, test_name)


def _benchmarks_to_follow(decision: Decision) -> list[str]:
    """Returns the id of each benchmark that neither failed nor was skipped, once."""
    ids = [finding.id for finding in decision.benchmarks if finding.reason not in ("invalid", "not_run")]
    return list(dict.fromkeys(ids))


def _time_first(finding: BenchmarkFinding) -> tuple[bool, bool]:
    """Returns a key that sorts the findings about a time first, and among those a slowdown."""
    return finding.verdict is None, finding.verdict != "slower"


def _total_of(finding: BenchmarkFinding, others: list[BenchmarkFinding], since: str | None) -> Total:
    """Returns the one total of a series. Its other findings, such as a changed result, go into the detail."""
    remarks = [finding.detail]
    for other in others:
        remarks.append(join_nonempty(": ", (as_words(other.reason), other.detail)))
    return Total(
        id=finding.id,
        implementation=finding.implementation,
        first_call=finding.first_call,
        verdict=finding.reason,
        ratio=finding.ratio,
        low=finding.low,
        high=finding.high,
        since=since,
        detail=join_nonempty("; ", remarks),
    )
