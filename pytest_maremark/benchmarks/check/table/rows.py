"""The rows of the table for one benchmark. Within each function, the first row that applies decides.

The way in which the benchmark's test ended on the patch comes first. If the test gave results, each implementation
is judged by itself: first whether it can be compared at all, and then its inputs, its result, its time and its costs.

A *matchup* holds an implementation's times on the patch (`other`) and on the parent (`baseline`), where its name is
`rival`. A benchmark is *rewritten* if its spec differs between the trees, and its *old version* is then the parent's.
It is *paired* if both sides were timed together.
"""

from collections.abc import Iterator

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.measuring.statistics import peaks, values
from pytest_maremark.measuring.statistics.samples import counterpart, median_us
from pytest_maremark.measuring.values import differences
from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.events import TIMED_STATUSES

from .compared import OUT_OF_TIME, UNNAMED, AnyFinding, ComparedBenchmark, excused_in
from .times import first_call_finding, time_finding


def findings_of(benchmark: ComparedBenchmark) -> Iterator[AnyFinding]:
    """Yields the findings about a benchmark that the patch can affect."""
    finding = _finding_if_no_results(benchmark)
    if finding is not None:
        yield finding
        return
    if benchmark.after.status == "over_limit":
        yield benchmark.finding("over_max_ratio", detail=_closing_reason(benchmark.after))
    findings = list(_findings_of_implementations(benchmark))
    _add_failure_of_old_version(benchmark, findings)
    yield from findings


def findings_of_old_version(benchmark: ComparedBenchmark) -> Iterator[AnyFinding]:
    """Yields the findings about the parent's version of a rewritten benchmark, but only those that block.

    If that version fails on the patch's code, `findings_of` says so, from the `declared` line.
    """
    if benchmark.ran_out_of_time:
        yield benchmark.finding("undecided", old_version=True, detail=f"its old version: {OUT_OF_TIME}")
    description = benchmark.after.description
    for name in description.implementations:
        matchup = benchmark.matchups[name]
        if not description.timed:
            findings = _cost_findings(benchmark, name)
        elif matchup.baseline and matchup.other:
            findings = _compare_implementation(benchmark, name)
        else:
            continue
        for finding in filter(_blocks, findings):
            if isinstance(finding, BenchmarkFinding):
                finding.old_version = True
            finding.detail = f"its old version, on the patch's code: {finding.detail}".removesuffix(": ")
            yield finding


def _finding_if_no_results(benchmark: ComparedBenchmark) -> BenchmarkFinding | None:
    """Returns the one finding about a benchmark whose test left no implementation to judge on the patch."""
    status = benchmark.after.status
    names = benchmark.after.description.implementations
    reason_on_patch = _closing_reason(benchmark.after)
    if status is None:
        return benchmark.finding("benchmark_removed")
    if benchmark.ran_out_of_time and status in TIMED_STATUSES and not names:
        return benchmark.finding("undecided", detail=OUT_OF_TIME)
    if status == "skipped":
        if benchmark.validated_by_parent():
            return benchmark.finding("benchmark_skipped", detail=reason_on_patch)
        return benchmark.finding("not_run", detail=reason_on_patch)
    if status == "timeout" and benchmark.before.status in TIMED_STATUSES:
        return benchmark.finding("slower", verdict="slower", detail="timed out on the patch alone")

    is_invalid_as_a_whole = status == "invalid" and not benchmark.after.wrong
    if status in TIMED_STATUSES and names and not is_invalid_as_a_whole:
        return None
    if reason_on_patch and reason_on_patch == _closing_reason(benchmark.before):
        return _failure_on_both_sides(benchmark, f"on the parent too: {reason_on_patch}")
    return benchmark.finding("invalid", verdict="invalid", detail=reason_on_patch)


def _failure_on_both_sides(benchmark: ComparedBenchmark, detail: str) -> BenchmarkFinding:
    """Judges a benchmark that fails in the same way on the parent.

    Only one of an asv suite is excused, since asv passes over a benchmark that always fails, such as that of a base
    class. With any other, plain pytest fails.
    """
    planned = benchmark.patch.benchmarks.get(benchmark.name)
    is_of_asv = planned is not None and planned.asv
    parent_has_it = benchmark.old_name in benchmark.parent.benchmarks
    if not (is_of_asv and parent_has_it and benchmark.paired):
        return benchmark.finding("invalid", verdict="invalid", detail=detail)
    if benchmark.patch.reaches_a_change(benchmark.name) or benchmark.is_rewritten():
        return benchmark.finding("already_failing", detail=detail)
    return benchmark.finding("not_run", detail=f"it meets no change, and fails {detail}")


def _add_failure_of_old_version(benchmark: ComparedBenchmark, findings: list[AnyFinding]) -> None:
    """Sends the benchmark to review if its old version fails on the patch's code. A finding that does so is reused."""
    declared = benchmark.before.one(events.Declared)
    if declared is None or not declared.fails_on_patch:
        return
    for_review = [finding for finding in findings if finding.decision == "spec_review"]
    if for_review:
        finding = for_review[0]
    else:
        finding = benchmark.finding("spec_changed")
        findings.append(finding)
    outcome = "was not timed" if declared.fails_on_patch.startswith(DID_NOT_COUNT) else "fails"
    remark = f"its old version {outcome} on the patch's code: {declared.fails_on_patch}"
    finding.detail = f"{finding.detail}; {remark}" if finding.detail else remark


def _findings_of_implementations(benchmark: ComparedBenchmark) -> Iterator[AnyFinding]:
    description = benchmark.after.description
    names = description.implementations
    for name in names:
        if not description.timed:
            yield from _value_findings(benchmark, name)
            continue
        finding = _finding_if_not_comparable(benchmark, name)
        if finding is None:
            yield from _compare_implementation(benchmark, name)
        else:
            yield finding

    # Where each side has a single implementation, another name is only a renaming.
    on_parent = benchmark.validated_by_parent()
    if len(names) > 1 or len(on_parent) > 1:
        for name in sorted(on_parent - set(names)):
            yield benchmark.finding("benchmark_removed", implementation=name)


def _value_findings(benchmark: ComparedBenchmark, name: str) -> Iterator[AnyFinding]:
    """Judges a benchmark that gives a value and is not timed, such as a `track_` function of asv.

    Its values are recorded as `Cost` lines. A finding about one has a `decision` only if the value rose past its limit.
    """
    if not benchmark.before.all(events.Cost):
        if benchmark.validated_by_parent():
            detail = f"no value on the parent: {_closing_reason(benchmark.before)}".removesuffix(": ")
            yield benchmark.finding("not_compared", detail=detail)
        else:
            yield benchmark.finding("new_benchmark")
        return
    if not benchmark.paired:
        yield benchmark.finding("unpaired", verdict="unpaired", detail="values are compared only by --maremark-against")
        return

    cost_findings = list(_cost_findings(benchmark, name))
    yield from cost_findings
    if benchmark.ran_out_of_time:
        yield benchmark.finding("undecided", detail=OUT_OF_TIME)
    elif not any(finding.decision for finding in cost_findings):
        yield benchmark.finding("values_kept")


def _finding_if_not_comparable(benchmark: ComparedBenchmark, name: str) -> BenchmarkFinding | None:
    """Returns the one finding about an implementation whose times cannot be compared with the parent's."""
    after = benchmark.after
    matchup = benchmark.matchups[name]
    if name in after.wrong:
        reasons = [line.reason for line in after.all(events.ValidationFailure) if line.implementation == name]
        # The least is taken so that the finding does not depend on the order of the lines.
        return benchmark.finding_about(name, "invalid", verdict="invalid", detail=min(reasons))

    existed = _existed_on_parent(benchmark, name)
    if name in excused_in(after):
        if existed:
            return benchmark.finding_about(name, "newly_unsupported")
        if not matchup.other:
            return benchmark.finding_about(name, "not_run", detail="unsupported, or expected to differ")
    if not matchup.baseline and not existed:
        patch_times = after.times_alone().get(name)
        if patch_times:
            return benchmark.finding_about(name, "new_benchmark", patch_us=median_us(patch_times))
    obstacle = _obstacle_to_comparing(benchmark, name)
    if obstacle:
        return benchmark.finding_about(name, "not_compared", detail=obstacle)
    return None


def _existed_on_parent(benchmark: ComparedBenchmark, name: str) -> bool:
    """Returns whether the parent's own suite validates this implementation, under this name or another."""
    on_parent = benchmark.validated_by_parent()
    if on_parent == {UNNAMED}:  # The parent has the benchmark but gives no names, so any of them may have existed.
        return True
    return counterpart(name, benchmark.after.description.implementations, on_parent) is not None


def _obstacle_to_comparing(benchmark: ComparedBenchmark, name: str) -> str:
    """Returns why the times of the two sides say nothing about each other, or an empty string."""
    matchup = benchmark.matchups[name]
    if not matchup.baseline:
        return f"no time on the parent: {_closing_reason(benchmark.before) or 'it is not valid there'}"
    if not matchup.other:
        return "no time on the patch"
    old = benchmark.before.description
    new = benchmark.after.description
    if (old.setup, old.time_setup, old.timer) != (new.setup, new.time_setup, new.timer):
        return "its setup policy or its timer differs, so these are different experiments"
    return ""


def _compare_implementation(benchmark: ComparedBenchmark, name: str) -> Iterator[AnyFinding]:
    """Judges an implementation that has times on both sides."""
    changed_inputs = _changed_inputs(benchmark)
    if changed_inputs:
        yield benchmark.finding_about(name, "inputs_changed", detail=changed_inputs)
        return
    changed_result = _changed_result(benchmark, name)
    if changed_result:
        yield benchmark.finding_about(name, "result_changed", detail=changed_result)

    about_time = time_finding(benchmark, name)
    # The time of another answer is no gain, so it is shown only if it blocks.
    if not changed_result or _blocks(about_time):
        yield about_time
    if not benchmark.paired:
        return
    if about_time.reason != "slower":
        about_first_call = first_call_finding(benchmark, name)
        if about_first_call is not None:
            yield about_first_call
    yield from _cost_findings(benchmark, name)


def _changed_inputs(benchmark: ComparedBenchmark) -> str:
    """Describes how the inputs of the two sides differ, or returns an empty string."""
    # Separate runs have one process each, which cannot show that an input is random. Its size seldom is.
    by_size = not benchmark.paired and not benchmark.is_rewritten()
    return differences.changed_inputs(benchmark.before, benchmark.after, by_size=by_size)


def _changed_result(benchmark: ComparedBenchmark, name: str) -> str:
    """Describes how the results differ, or returns an empty string. That takes repeated runs on the same inputs."""
    was_repeated = len(benchmark.before.all(events.Work)) > 1
    if not was_repeated or differences.changed_inputs(benchmark.before, benchmark.after):
        return ""
    return differences.changed_result(benchmark.before, benchmark.after, benchmark.matchups[name].rival, name)


def _cost_findings(benchmark: ComparedBenchmark, name: str) -> Iterator[AnyFinding]:
    """Yields what changed in an implementation's peak memory and in its other metrics."""
    name_on_parent = benchmark.matchups[name].rival
    parent_peak = peaks.peak_of(benchmark.before, name_on_parent)
    patch_peak = peaks.peak_of(benchmark.after, name)
    for fields in peaks.growth(parent_peak, patch_peak, benchmark.parent.header.memory_margin):
        yield benchmark.finding_about(name, "more_memory", **fields)
    parent_values = values.values_by_metric(benchmark.before, name_on_parent)
    patch_values = values.values_by_metric(benchmark.after, name)
    yield from values.compare(benchmark.name, benchmark.label_of(name), parent_values, patch_values)


def _blocks(finding: AnyFinding) -> bool:
    return finding.decision not in (None, "accept")


def _closing_reason(case: CaseRecord) -> str:
    """Returns why the benchmark's test did not simply pass, or an empty string."""
    closing = case.one(events.Benchmark)
    return closing.reason if closing else ""
