"""The stage that searches the costs of tests, within its budget."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from ...comparison.comparison import Comparison
from ...costs.every import METRICS, metric_called
from ...costs.keeping import keep_calls
from ...costs.screening import Screen, best_tests
from ...costs.search import Asking, ChangedCode, Survey, in_turns
from ...effects import seccomp
from ...reach.spec_changes import SpecChanges
from ...record import events
from ...session.job import module_of
from ...trees.checkouts import Checkout
from ...weighing.runs import Run
from .budget import Budget
from .choosing import Chooser
from .failures import confirm_failures
from .leads import is_a_lead
from .pasting import benchmark_from
from .processes import Processes
from .scales import Scales

_FOR_SCREENING, _FOR_EACH_ROUND = 0.17, 0.25
"""Shares of what is left of the budget."""
_ONCE_ON_EACH_TREE = "its tests have effects, so each ran only once on each tree"
_ONLY_GROSS_RISES = (
    "tests that use a database or a server ran once on each tree, which shows more queries and gross slowdowns, "
    "but not memory, leaks or growth"
)
_MOST_MODULES, _MOST_FOR_EACH_CHANGE = 16, 60
_NO_VERSION_PASSES = "no version of its tests passes alone on both trees"


def search_costs(comparison: Comparison, changed: ChangedCode) -> None:
    trees, parent, patch = comparison.trees, comparison.parent, comparison.patch
    trees.request.progress.stage("weighing the tests' costs")
    budget = Budget(trees.settings.costs, comparison.tests.journals[0].wall_seconds, trees.request.seconds_left())
    if budget.is_too_late:
        causes = (*(target.change for target in changed.targets.values()), *changed.others)
        patch.emit(events.Weighed(functions=[], left_out={one.function: events.OUT_OF_TIME for one in causes}))
        return
    passed = comparison.tests.passed
    tests = [test for test in patch.plan.tests if test in passed]
    search = _Search(comparison, changed, budget, Chooser(comparison, changed, tests, budget.seconds))
    # Both trees run the same version of each test: the patch's, or else the parent's.
    search.unfit |= dict.fromkeys(filter(trees.is_an_edited_doctest, tests), "the patch edits its doctests")
    for test, notes in trees.launcher.runs.notes_by_test().items():
        if why := trees.launcher.runs.why_not_to_repeat(notes):
            search.unfit[test] = why
    in_order = [test for test in search.chooser.in_order() if test not in search.unfit]
    survey = search.weigh([trees.overlay(parent, patch), trees.patch], in_order)
    # An edited test may need the patch's code, as for a new argument.
    edited = [test for test in parent.plan.tests if test in search.failed and trees.edit_of_test(test)]
    if edited and not survey.has_found_a_block and budget.seconds_left() > 0:
        search.weigh([trees.parent, trees.overlay(patch, parent)], edited)
    patch.emit(events.Weighed(functions=sorted(search.weighed), left_out=search.not_weighed()))
    confirm_failures(comparison, search.failed_on_the_patch)


class _Search:
    def __init__(self, comparison: Comparison, changed: ChangedCode, budget: Budget, chooser: Chooser) -> None:
        self._comparison, self._changed, self._budget, self.chooser = comparison, changed, budget, chooser
        self.weighed: set[str] = set()
        self.unfit: dict[str, str] = {}
        self.failed: set[str] = set()
        """The tests that were tried, and did not pass on one tree for a cause of their own."""
        self.failed_on_the_patch: set[str] = set()
        self._screened: list[str] = []
        self._called: set[str] = set()

    def weigh(self, trees: Sequence[Checkout], tests: list[str], *, is_confined: bool = True) -> Survey:
        comparison, is_the_patchs_spec = self._comparison, trees[1] is self._comparison.trees.patch
        closings = [closed for journal in comparison.tests.journals for closed in journal.closings]
        modules = {name: path for closed in closings for name, path in closed.own_modules.items() if is_the_patchs_spec}
        scales = Scales(comparison.tests, trees, self._changed, self._budget, is_confined=is_confined)
        with contextlib.closing(scales):
            processes = Processes(comparison.tests.sessions, scales, modules)
            survey: Survey = Survey(
                changed=self._changed,
                processes=processes,
                report=lambda line: self._report(line, survey),
                benchmark_for=self._benchmark_for,
                settings=comparison.trees.settings.cost_limits,
                seconds=self._budget.seconds,
                seconds_left=self._budget.seconds_left,
                modules=modules if is_confined else {},  # imports are weighed once
                timed_anyway={check.id for check in comparison.patch.plan.benchmarks},
                start_processes=comparison.tests.started_processes,
                has_own_metrics=any(closed.has_own_metrics for closed in closings),
                run_only_once=scales.run_only_once,
                public=comparison.trees.request.censor.public,
            )
            self._screen(survey, scales, tests)
            if scales.refused and is_the_patchs_spec:
                survey.has_found_a_block |= self._weigh_with_effects(scales)
            self._run_the_metrics(survey, scales, processes)
            unfit = scales.unfit if is_the_patchs_spec else dict.fromkeys(scales.unfit, _NO_VERSION_PASSES)
            self.unfit |= unfit
            self.failed |= unfit.keys() - scales.refused.keys()
            self.failed_on_the_patch |= scales.failed_on_the_patch_alone if is_the_patchs_spec else set()
            if processes.imported:
                self.weighed |= comparison.tests.met_outside_tests & self._changed.targets.keys()
        return survey

    def _weigh_with_effects(self, confined: Scales) -> bool:
        """For tests that need their database or a local server. Each tree runs its own version, so they must be alike.

        Returns whether a cost blocks.
        """
        comparison, trees = self._comparison, self._comparison.trees
        tests = []
        for test, refusal in confined.refused.items():
            if why := trees.launcher.runs.why_not_to_repeat([refusal]) or self._why_not_alike(test):
                confined.unfit[test] = why
            elif trees.parent.is_in_step([test]) and trees.patch.is_in_step([test]):
                tests.append(test)
        if not tests:
            return False
        confined.end_sessions()
        survey = self.weigh([trees.parent, trees.patch], tests, is_confined=False)
        confined.unfit |= {test: self.unfit.get(test, _ONCE_ON_EACH_TREE) for test in tests}
        if survey.screened.keys() - survey.chosen:
            comparison.patch.emit(events.Note(text=_ONLY_GROSS_RISES))
        return survey.has_found_a_block

    def _why_not_alike(self, test: str) -> str:
        tests, changed_spec = self._comparison.tests, self._comparison.patch.changed_spec
        data = {path for path in changed_spec if not path.endswith(".py")}
        reads_other_data = not data.isdisjoint(tests.met_by(test) | tests.met_outside_tests)
        is_alike = self._spec_changes.is_alike(test) and not reads_other_data
        return "" if is_alike else "its tests have effects, and are new or edited, so they cannot run on the parent"

    @functools.cached_property
    def _spec_changes(self) -> SpecChanges:
        return self._comparison.trees.spec_changes(self._comparison.patch.changed_spec)

    def _benchmark_for(self, test: str, statement: str, function: str) -> str:
        source = benchmark_from(self.chooser.definition_of(test), statement, function)
        self._comparison.trees.request.censor.public.add(source)  # it is the test's own source, written anew
        return source

    def _screen(self, survey: Survey, scales: Scales, tests: list[str]) -> None:
        scales.modules = list(dict.fromkeys(map(module_of, tests)))[: max(_MOST_MODULES, len(self._changed.targets))]
        screen = Screen(frozenset(self._changed.targets))
        runs = {
            test: Run(test, screen, is_warm=False, is_needed=test in self.chooser.with_many_rows)
            for test in tests
            if module_of(test) in scales.modules
        }

        def screen_all(tests: list[str], share: float) -> None:
            pairs = scales.weigh([runs[test] for test in tests], share)
            survey.screened |= {test: pair for test, pair in zip(tests, pairs, strict=True) if pair}

        screen_all(list(runs)[: _MOST_FOR_EACH_CHANGE * (len(self._changed.targets) + 1)], _FOR_SCREENING)
        # A function whose changed lines have not run yet gets the rest of its tests.
        reached = {name for pair in survey.screened.values() for name in pair.patch.reading.lines}
        left = [test for test in runs if test not in survey.screened and scales.is_confined]
        drivers = (set(self.chooser.by_change.get(name, ())) for name in self._changed.targets if name not in reached)
        left = in_turns([test for test in left if test in own] for own in drivers)
        looks = scales.weigh([runs[test]._replace(only_on_the_patch=True) for test in left], 2 * _FOR_SCREENING)
        hits = {test: pair.patch.reading.lines.keys() - reached for test, pair in zip(left, looks, strict=True) if pair}
        # Any one that it did not get to may be the only one that runs those lines.
        untried = {test for test in left if test not in hits and test not in scales.unfit}
        reached = reached.union(*hits.values())
        screen_all(
            in_turns([test for test in hits if name in hits[test]][:2] for name in sorted(reached)), _FOR_EACH_ROUND
        )
        survey.chosen = best_tests(survey)
        if not scales.is_confined:
            scales.leads = {test for test, pair in survey.screened.items() if is_a_lead(pair)}
            survey.chosen = [test for test in survey.chosen if test in scales.leads]
        scales.modules = sorted(set(map(module_of, survey.screened)))
        self._screened += survey.screened or tests[:1]
        for test, pair in survey.screened.items():
            self._called |= (called := pair.patch.reading.calls.keys())
            self.weighed |= {
                name for name in called if name in reached or untried.isdisjoint(self.chooser.by_change.get(name, ()))
            }
            if test in survey.start_processes and test in self._comparison.first.reaches:
                self.weighed |= self._changed.targets.keys() & self._comparison.first.reaches[test].ran

    def _run_the_metrics(self, survey: Survey, scales: Scales, processes: Processes) -> None:
        def keep() -> Asking[None]:
            kept = yield from keep_calls(survey)
            survey.calls = [call for spot, found in kept.items() if (call := processes.kept(spot, found))]

        searches = [metric.search(survey) for metric in METRICS]
        if any(any(survey.limits_of(metric.name, metric.limits)) for metric in METRICS if metric.needs_calls):
            if why := seccomp.why_there_is_none():
                self._comparison.patch.emit(events.Note(text=f"leaks and growth were not looked for, since {why}"))
            else:
                searches.append(keep())
        answers: dict[Asking[None], Any] = dict.fromkeys(searches)
        while answers:
            asked = {}
            for search, answer in answers.items():
                with contextlib.suppress(StopIteration):
                    asked[search] = search.send(answer)
            answers = _answer(asked, scales)
        scales.end_sessions()
        for metric in METRICS:
            metric.follow_up(survey)
        if survey.sandbox_has_failed:
            text = "leaks and growth were not looked for in some calls, since the system refused their sandbox"
            self._comparison.patch.emit(events.Note(text=text))
        if names := ", ".join(sorted(survey.forbidden)[:4]):
            text = f"leaks and growth were not looked for in calls that need a socket or write a file: {names}"
            self._comparison.patch.emit(events.Note(text=text))

    def _report(self, line: events.Weighing, survey: Survey) -> None:
        shown_by = "" if line.check in self._screened else next(iter(self._screened), "")
        self._comparison.patch.emit(structs.replace(line, code=self._changed.digest, shown_by=shown_by))
        finding = metric_called(line.metric).judge(line)
        survey.has_found_a_block |= finding is not None and finding.blocks

    def not_weighed(self) -> dict[str, str]:
        """Returns the changed functions that a test runs and that were not weighed, each with the reason."""
        reasons = {}
        for name in sorted(self._changed.targets.keys() - self.weighed):
            if tests := self.chooser.by_change.get(name):
                was_tried = name not in self._called and not (set(tests) - self.unfit.keys()).isdisjoint(self._screened)
                spent = events.OUT_OF_TIME if self._budget.was_cut else "the budget was spent"
                why = next((self.unfit[test] for test in tests if test in self.unfit), spent)
                reasons[name] = "it runs only in fixtures, or only after other tests" if was_tried else why
        return reasons


def _answer(asked: dict[Asking[None], list[Run]], scales: Scales) -> dict[Asking[None], Any]:
    """Makes one round of runs. Each search gets its best test before any gets its second."""
    places = []
    for search, runs in asked.items():
        ranks = {test: rank for rank, test in enumerate(dict.fromkeys(run.test for run in runs))}
        places += [((not run.is_needed, ranks[run.test]), search, number) for number, run in enumerate(runs)]
    order = [(search, number) for _, search, number in sorted(places, key=lambda place: place[0])]
    pairs = dict(
        zip(order, scales.weigh([asked[search][number] for search, number in order], _FOR_EACH_ROUND), strict=True)
    )
    return {search: [pairs[search, number] for number in range(len(runs))] for search, runs in asked.items()}
