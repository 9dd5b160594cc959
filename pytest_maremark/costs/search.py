"""The steps of the search of costs, in their order.

A *meter* measures one run of a test. The *account* tells the user what was measured for each changed function, and a
*gap* in it says why something was not (see `account.py`). A *need* is a changed function, a changed line or the like
that some compared test must run (see `choosing.py`). *Kept calls* are calls of the tests that sandboxed forks can make
again (see `keeping.py`).
"""

import functools
import itertools
from collections.abc import Mapping

from msgspec import structs

from pytest_maremark.costs.metrics.every import METRICS, PROJECT_METRICS
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison

from .account import Account
from .alone import Alone
from .cap import Cap
from .changed_code import ChangedCode
from .changed_text import ChangedText
from .compared_tests import ComparedTests
from .comparing import Compared, Comparing
from .importing import Importer
from .keeping import keep_calls
from .leads import Search, SearchedMetric, limits_of
from .loop_lines import LoopLines
from .nearness import Nearness
from .pasting import benchmark_from
from .statements import changed_statements
from .thresholds import Limits
from .uncounted import note_uncounted_libraries


def search_costs(comparison: Comparison, tests: ComparedTests) -> None:
    """Weighs the changed code, and writes the findings' lines and the account to the patch's record."""
    trees = comparison.trees
    trees.request.progress.stage("weighing the tests' costs")
    changed = tests.changed
    cap = tests.cap
    limits_by_metric = _metrics_that_are_on(comparison)
    account = Account(changed.functions, [metric.name for metric in limits_by_metric])
    comparing = tests.comparing
    alone = Alone(comparing, tests.pairs, trees.launcher.runs, cap)
    search = _new_search(comparison, changed, comparing, alone, account, cap, tests.nearness)
    _search_by_each_metric(search, limits_by_metric)
    tests.pairs.make_way_for(tests.pairs.confined)

    _note_failing_tests(comparison, changed, comparing, account)
    _note_unserved_needs(comparing, account)
    account.note_gap(changed.functions, "no test calls it")
    note_uncounted_libraries(comparison, tests.counted)
    closing_line = structs.replace(account.close(), statements=changed_statements(comparing.compared.values()))
    if cap.is_reached and not comparing.compared:
        left_out = {cause.function: cap.reason for cause in changed.others}
        closing_line = structs.replace(closing_line, left_out=left_out)
    comparison.patch.emit(closing_line)
    tests.failed_when_weighed = tests.pairs.failed_on_the_patch_alone


def _metrics_that_are_on(comparison: Comparison) -> dict[SearchedMetric, Limits]:
    """Returns each metric for which the settings leave a limit, with its limits."""
    limits_by_metric = {}
    for metric in METRICS:
        limits = limits_of(metric.name, metric.limits, comparison.trees.settings.cost_limits)
        if limits.in_force:
            limits_by_metric[metric] = limits
    return limits_by_metric


def _search_by_each_metric(search: Search, limits_by_metric: Mapping[SearchedMetric, Limits]) -> None:
    """The metrics that need kept calls come last, and share those calls."""
    for metric, limits in limits_by_metric.items():
        if not metric.needs_kept_calls:
            metric.search_and_report(search, limits)
    PROJECT_METRICS.search_and_report(search, PROJECT_METRICS.limits)

    needing_calls = [metric for metric in limits_by_metric if metric.needs_kept_calls]
    if needing_calls:
        search.kept_calls = keep_calls(search, [metric.name for metric in needing_calls])
    for metric in needing_calls:
        metric.search_and_report(search, limits_by_metric[metric])


def _new_search(
    comparison: Comparison,
    changed: ChangedCode,
    comparing: Comparing,
    alone: Alone,
    account: Account,
    cap: Cap,
    nearness: Nearness,
) -> Search:
    public = comparison.trees.request.censor.public

    def emit(line: events.Weighing) -> None:
        # An import or a pattern is no test, so the command that reproduces it needs a test that gets there.
        shown_by = "" if line.check in comparing.counted else comparing.test_that_reaches(line.check)
        comparison.patch.emit(structs.replace(line, code=changed.digest, shown_by=shown_by))

    def benchmark_for(compared: Compared, statement: str, function: str) -> str:
        test = nearness.definition_of(compared.test)
        leaves_traces = compared.has_effects or bool(compared.patch.counts.total)
        source = benchmark_from(test, statement, function, leaves_traces=leaves_traces)
        public.add(source)  # It is only the test's source, written anew.
        return source

    return Search(
        changed=changed,
        changed_text=ChangedText(comparison.trees),
        index=comparison.trees.index,
        code_paths=comparison.trees.layout.code,
        loop_lines=LoopLines(comparison.trees.index.source),
        comparing=comparing,
        alone=alone,
        counted=comparing.counted,
        compared=list(comparing.compared.values()),
        account=account,
        cap=cap,
        settings=comparison.trees.settings.cost_limits,
        importer=Importer(comparison),
        public=public,
        benchmark_for=benchmark_for,
        function_at=functools.partial(_function_at, comparison),
        emit=emit,
        has_project_metrics=_has_project_metrics(comparison),
        has_coroutines=_has_coroutines(comparison),
    )


def _has_coroutines(comparison: Comparison) -> bool:
    trees = comparison.trees
    return any(b"async def " in trees.index.source(path) for path in trees.layout.code)


def _has_project_metrics(comparison: Comparison) -> bool:
    closings = itertools.chain.from_iterable(journal.closings for journal in comparison.tests.journals)
    return any(closing.has_own_metrics for closing in closings)


def _function_at(comparison: Comparison, path: str, line: int) -> str:
    for unit in comparison.trees.index.units(path):
        if unit.kind == "function" and line in unit.lines:
            return unit.id
    return path


def _note_failing_tests(comparison: Comparison, changed: ChangedCode, comparing: Comparing, account: Account) -> None:
    """Notes a gap for each changed function that only failing tests have run."""
    run_by_passing_tests = {need.subject for need in comparing.needs}
    reaches = comparison.tracing_pass.reaches
    for test in set(comparison.tests.failed) & reaches.keys():
        functions_run = changed.functions.intersection(reaches[test].ran)
        account.note_gap(functions_run - run_by_passing_tests, "its tests fail")


def _note_unserved_needs(comparing: Comparing, account: Account) -> None:
    """Notes why a changed function, or one of its changed lines, was not seen under a meter."""
    reasons_for_lines: dict[str, str] = {}
    for need, tests in comparing.needs.items():
        is_served = not comparing.compared.keys().isdisjoint(tests)
        reasons = [comparing.unfit[test] for test in tests if test in comparing.unfit]
        why = reasons[0] if reasons else "its tests were not tried"
        if need.kind == "change" and is_served:
            # This reason shows only if the metrics have not seen the function in the test that was compared for it.
            account.note_gap([need.subject], "it runs only in fixtures, in a child process, or after other tests")
        elif need.kind == "change":
            account.note_gap([need.subject], why)
        elif need.kind == "line" and not is_served:
            function, _, line = need.subject.rpartition(":")
            reasons_for_lines.setdefault(function, f"no test that runs line {line} was compared, as {why}")

    compared_changes: set[str] = set()
    for compared in comparing.compared.values():
        compared_changes |= compared.counted.changes
    for function in reasons_for_lines.keys() & compared_changes:
        account.take_back([function], reasons_for_lines[function])
