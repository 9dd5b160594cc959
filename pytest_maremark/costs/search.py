"""The steps of the search, in their order."""

import contextlib
import functools
from collections import defaultdict

from msgspec import structs

from pytest_maremark.costs.metrics.every import METRICS, THE_PROJECTS_OWN
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison

from .account import Account
from .cap import Cap
from .changed_code import ChangedCode
from .comparing import Comparing
from .counts import counts_of
from .failures import confirm_failures
from .importing import Importer
from .keeping import keep_calls
from .leads import Search, limits_of
from .nearness import Nearness
from .pasting import benchmark_from


def search_costs(comparison: Comparison, changed: ChangedCode) -> None:
    trees, settings = comparison.trees, comparison.trees.settings
    trees.request.progress.stage("weighing the tests' costs")
    limits = {metric: limits_of(metric.name, metric.limits, settings.cost_limits) for metric in METRICS}
    metrics = [metric for metric in METRICS if any(limits[metric])]
    account = Account(changed.functions, [metric.name for metric in metrics])
    cap, nearness = Cap(settings.costs, trees.request.seconds_left()), Nearness(trees, changed)
    with contextlib.closing(Comparing(comparison, changed, counts_of(comparison, changed, nearness), cap)) as comparing:
        comparing.compare_the_chosen()
        search = _search_of(comparison, changed, comparing, account, cap, nearness)
        for metric in (metric for metric in metrics if not metric.needs_kept_calls):
            metric.look(search, limits[metric])
        THE_PROJECTS_OWN.look(search, THE_PROJECTS_OWN.limits)
        if with_calls := [metric for metric in metrics if metric.needs_kept_calls]:
            search.kept_calls = keep_calls(search, [metric.name for metric in with_calls])
        for metric in with_calls:
            metric.look(search, limits[metric])
        comparing.end_sessions()
    _note_what_was_not_compared(comparison, changed, comparing, account)
    line = account.close()
    if cap.is_reached and not comparing.compared:
        line = structs.replace(line, left_out={cause.function: cap.reason for cause in changed.others})
    comparison.patch.emit(line)
    confirm_failures(comparison, comparing.failed_on_the_patch_alone)


def _search_of(
    comparison: Comparison, changed: ChangedCode, comparing: Comparing, account: Account, cap: Cap, nearness: Nearness
) -> Search:
    trees, public = comparison.trees, comparison.trees.request.censor.public
    closings = [closed for journal in comparison.tests.journals for closed in journal.closings]

    def emit(line: events.Weighing) -> None:
        # An import is no test, so its command to reproduce it needs one that makes the import.
        shown_by = "" if line.check in comparing.compared else next(iter(comparing.compared), "")
        comparison.patch.emit(structs.replace(line, code=changed.digest, shown_by=shown_by))

    def benchmark_for(test: str, statement: str, function: str) -> str:
        source = benchmark_from(nearness.definition_of(test), statement, function)
        public.add(source)  # it is the test's own source, written anew
        return source

    return Search(
        changed=changed,
        compared=list(comparing.compared.values()),
        account=account,
        cap=cap,
        settings=trees.settings.cost_limits,
        importer=Importer(comparison),
        public=public,
        benchmark_for=benchmark_for,
        function_at=functools.partial(_function_at, comparison),
        compare_the_densest=comparing.compare_the_densest,
        emit=emit,
        has_own_metrics=any(closed.has_own_metrics for closed in closings),
    )


def _function_at(comparison: Comparison, path: str, line: int) -> str:
    units = comparison.trees.index.units(path)
    return next((unit.id for unit in units if unit.kind == "function" and line in unit.lines), path)


def _note_what_was_not_compared(
    comparison: Comparison, changed: ChangedCode, comparing: Comparing, account: Account
) -> None:
    failed = set(comparison.tests.failed)
    for test in failed & comparison.first.reaches.keys():
        only_here = changed.functions.intersection(comparison.first.reaches[test].ran).difference(
            need.subject for need in comparing.needs
        )
        account.note_gap(only_here, "its tests fail")
    lines_left: dict[str, str] = defaultdict(str)
    for need, tests in comparing.needs.items():
        is_served = not comparing.compared.keys().isdisjoint(tests)
        why = next((comparing.unfit[test] for test in tests if test in comparing.unfit), "its tests were not tried")
        if need.kind == "change":
            account.note_gap([need.subject], "it runs only in fixtures, or after other tests" if is_served else why)
        elif need.kind == "line" and not is_served:
            function, _, line = need.subject.rpartition(":")
            lines_left.setdefault(function, f"no test that runs line {line} was compared, as {why}")
    compared_changes = {change for compared in comparing.compared.values() for change in compared.counted.changes}
    for function in lines_left.keys() & compared_changes:
        account.take_back([function], lines_left[function])
    account.note_gap(changed.functions, "no test calls it")
