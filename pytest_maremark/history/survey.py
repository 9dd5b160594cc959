"""One history, from top to bottom: compare the ends, then search wherever something moved or broke."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.record.decision import (
    EXIT_CODES,
    BenchmarkFinding,
    CostFinding,
    Finding,
    PropertyFinding,
    Ruling,
    worst_of,
)
from pytest_maremark.record.history import Break, CostStep, History, Skipped, Step, Total
from pytest_maremark.record.recording import make_ignored_folder
from pytest_maremark.record.text import digest
from pytest_maremark.report.costs import describe, title_of
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees import git

from .commits import Line
from .pairs import Pairs
from .readings import Question, Reading
from .search import Asking, BreakSearch, CostSearch, StepSearch, first_that_runs

_BROKEN = ("regression", "witness_mismatch", "invalid", "new_test_failed", "new_property_failed")
_NO_NEWS = ("stable_miss", "already_failing", "settings_changed", "parent_collection_failed")


def survey(line: Line, request: Request) -> History:
    make_ignored_folder(request.out)
    return _Survey(line, Pairs(line, request)).run()


class _Survey:
    def __init__(self, line: Line, pairs: Pairs) -> None:
        self.line, self.pairs, self.last = line, pairs, len(line.commits) - 1
        self.skipped: dict[int, str] = {}
        self.totals: list[Total] = []
        self.steps: list[Step] = []
        self.breaks: list[Break] = []
        self.costs: list[CostStep] = []
        self.notes: list[str] = []
        self.rulings: set[Ruling | None] = set()

    def run(self) -> History:
        ((start, ends),) = self._drive([("", self._ends())])
        decision = ends.scored.decision
        self._note_specs(ends)
        self._note_gaps(ends)
        if ends.lacks_a_check:
            self.rulings.add("spec_review")
        benchmarks = dict.fromkeys(one.id for one in decision.benchmarks if one.reason not in ("invalid", "not_run"))
        searches: list[tuple[str, Asking[None]]] = [
            (name, self._of_benchmark(name, start, ends)) for name in benchmarks
        ]
        risen = [cost for cost in decision.costs if cost.subject and cost.reason == "costs_more"]
        searches += [("" if cost.metric == "import" else cost.id, self._of_cost(cost, start)) for cost in risen]
        broken = {one.id: one for one in decision.findings if one.reason in _BROKEN}
        self._drive([*searches, *((name, self._of_break(one, start, ends)) for name, one in broken.items())])
        for one in decision.blocking:
            # What fails alike at both ends did not break here, and every commit ran under one set of settings.
            is_no_news = one.reason in _NO_NEWS
            if not (is_no_news or one in risen or one.id in benchmarks or one.id in broken):
                self.rulings.add(one.decision)
                self.notes.append(f"{one.reason} of {one.id}, between the ends: {one.detail}".removesuffix(": "))
        order = {one.commit: index for index, one in enumerate(self.line.commits)}
        return History(
            totals=sorted(self.totals, key=lambda one: (one.verdict != "slower", -(one.ratio or 1), one.id)),
            steps=sorted(self.steps, key=lambda one: (order[one.commit], -one.ratio, one.id)),
            breaks=sorted(self.breaks, key=lambda one: (order[one.commit], one.id)),
            costs=sorted(self.costs, key=lambda one: (order[one.commit], one.id, one.metric)),
            skipped=[Skipped(commit=self.line.sha(index), reason=text) for index, text in sorted(self.skipped.items())],
            notes=list(dict.fromkeys([*self.notes, *decision.notes])),
            commits=self.line.commits,
            exit_code=EXIT_CODES[worst_of(self.rulings)],
        )

    def _drive(self, searches: Sequence[tuple[str, Asking[Any]]]) -> list[Any]:
        """Those that ask the same get their answer from one run. The oldest commits go first, so that many do."""
        waiting: dict[Question, list[tuple[str, Asking[Any]]]] = defaultdict(list)
        results = []

        def advance(check: str, search: Asking[Any], reading: Reading | None) -> None:
            try:
                waiting[search.send(reading) if reading else next(search)].append((check, search))
            except StopIteration as stop:
                results.append(stop.value)

        for check, search in searches:
            advance(check, search, None)
        while waiting:
            asking = waiting.pop(question := min(waiting, key=lambda one: (one.old, -one.new)))
            readings = self.pairs.answer(question, list(dict.fromkeys(check for check, _ in asking)))
            for check, search in asking:
                advance(check, search, readings[check])
        return results

    def _ends(self) -> Asking[tuple[int, Reading]]:
        start, ends = 0, (yield Question(0, self.last, "whole"))
        if (obstacle := ends.obstacle(0)) and not ends.obstacle(1):
            self.skipped[0] = obstacle
            if (start := (yield from first_that_runs(self.line, None, self.skipped))) == self.last:
                raise CannotRun(f"no commit but the newest could be run: {obstacle}")
            ends = yield Question(start, self.last, "whole")
        if obstacle := ends.obstacle(1):
            raise CannotRun(f"the newest commit does not run: {obstacle}")
        return start, ends

    def _note_gaps(self, ends: Reading) -> None:
        if problems := ends.scored.decision.incomplete:
            self.rulings.add("incomplete")
            self.notes += problems

    def _note_specs(self, ends: Reading) -> None:
        """A measurement is reused for as long as its check is the same."""
        assert self.pairs.request.spec_from is not None
        files, rules = self.pairs.request.spec_from
        whole_spec = git.digest_of(files, Layout(list(files), rules).is_spec)
        for record in ends.scored[:2]:
            plan = record.runs[0].plan
            planned: list[events.Planned] = [*plan.benchmarks, *plan.properties]
            self.pairs.specs |= {one.id: digest(one.hashes) for one in planned}
            self.pairs.specs |= dict.fromkeys(plan.tests, whole_spec)

    def _of_benchmark(self, name: str, start: int, ends: Reading) -> Asking[None]:
        if ends.obstacle(0, name) and not ends.obstacle(1, name):
            start = yield from first_that_runs(self.line, name, self.skipped)
            if start < self.last:
                ends = yield Question(start, self.last, "whole")
                self._note_gaps(ends)
        findings = [one for one in ends.findings(name) if isinstance(one, BenchmarkFinding)]
        self.rulings.update(one.decision for one in findings)
        totals = {}
        for one in findings:
            total = Total(id=name, implementation=one.implementation, first_call=one.first_call, verdict=one.reason)
            total.ratio, total.low, total.high, total.detail = one.ratio, one.low, one.high, one.detail
            total.since = self.line.sha(start) if start else None
            self.totals.append(total)
            if one.verdict and start < self.last:
                totals[total.key] = total, one.margin or ends.scored.parent.runs[0].margin
        for total, margin in totals.values():
            search = StepSearch(self.line, self.skipped, total, start, margin)
            yield from search.run()
            self.steps += search.steps.values()

    def _of_cost(self, cost: CostFinding, start: int) -> Asking[None]:
        if cost.blocks:
            self.rulings.add("reject")
            self.costs.append((yield from CostSearch(self.line, self.skipped, cost).run(start)))
        else:
            check = cost.id.rpartition("::")[2]
            self.notes.append(f"{cost.metric} of {title_of(cost, check)}, between the ends: {describe(cost, check)}")

    def _of_break(self, finding: Finding, start: int, ends: Reading) -> Asking[None]:
        seeds = finding.patch_only_seeds if isinstance(finding, PropertyFinding) else []
        search = BreakSearch(
            self.line,
            self.skipped,
            finding.id,
            ends.failure(finding.id) or "",
            min(seeds, default=None),
            finding.detail,
        )
        passed = finding.reason == "regression" or (finding.reason == "invalid" and not ends.obstacle(0, finding.id))
        if found := (yield from search.run(start, ends.reached_paths(finding.id), passes_there=passed)):
            self.breaks.append(found)
            self.rulings.add("reject")
        else:
            self.notes.append(
                f"{finding.id} fails at the newest commit, and was not seen to pass at any: {finding.detail}"
            )
            self.rulings.add("incomplete")
