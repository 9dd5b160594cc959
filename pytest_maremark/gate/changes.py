"""Each change, with how many checks ran it."""

from collections import Counter, defaultdict

from pytest_maremark.record import events
from pytest_maremark.record.decision import ChangeSummary, Decision
from pytest_maremark.record.sides import RecordedSide

MAX_NAMED_CHECKS = 8


def name_suspects(decision: Decision, patch: RecordedSide) -> None:
    in_code = {one.id for one in decision.changes if not one.in_spec}
    for finding in decision.findings:
        if finding.decision == "reject" and (reach := patch.reaches.get(finding.id)):
            ran, reached = ([name for name in some if name in in_code] for some in (reach.ran, reach.reached))
            finding.suspects = ran or reached


def summarize_changes(patch: RecordedSide) -> list[ChangeSummary]:
    changes = {one.id: one for line in patch.record.lines.all(events.Changes) for one in line.changes}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    checks: dict[str, list[str]] = defaultdict(list)
    for reach in sorted(patch.reaches.values(), key=lambda one: (one.kind, one.check)):
        # A check that could only call a function on some later call has not run it.
        felt = (name for name in reach.reached if name in changes)
        for name in (*reach.ran, *(one for one in felt if changes[one].kind != "function" or changes[one].at_import)):
            counts[name][reach.kind] += 1
            checks[name].append(reach.check)
    tests = sorted(patch.tests.difference(patch.properties, patch.benchmarks))
    for name in {
        one.id for line in patch.record.lines.all(events.Changes) for one in line.changes if one.for_every_test
    }:
        counts[name]["test"] = len(tests)
        checks[name] = list(dict.fromkeys([*checks[name], *tests[:MAX_NAMED_CHECKS]]))
    searches = patch.record.lines.all(events.Weighed)
    summaries = []
    for name, change in sorted(changes.items()):
        summary = ChangeSummary(
            id=name,
            benchmarks=counts[name]["benchmark"],
            properties=counts[name]["property"],
            tests=counts[name]["test"],
            kind=change.kind,
            line=change.line,
            in_spec=change.in_spec,
            reached_by=checks[name][:MAX_NAMED_CHECKS],
        )
        _add_its_account(summary, searches)
        summaries.append(summary)
    return summaries


def _add_its_account(summary: ChangeSummary, searches: list[events.Weighed]) -> None:
    """Each shard has a search of its own. What any of them has done is done."""
    name = summary.id
    for search in searches:
        summary.done = search.done.get(name, {}) | summary.done
        summary.gaps = search.gaps.get(name, {}) | summary.gaps
    summary.gaps = {metric: why for metric, why in summary.gaps.items() if metric not in summary.done}
    if any(search.done for search in searches):
        is_weighed = bool(summary.done) and not summary.gaps
    else:  # a record of 0.2 has no metrics, and counts a benchmark as a weighing
        is_weighed = bool(summary.benchmarks) or any(name in search.functions for search in searches)
    if searches and summary.kind == "function":
        summary.weighed = is_weighed
    reasons = [*summary.gaps.values(), *sorted(search.left_out[name] for search in searches if name in search.left_out)]
    summary.not_weighed_since = "" if is_weighed else next(iter(reasons), "")


def name_breaking_bumps(decision: Decision, patch: RecordedSide) -> None:
    """A change that was taken back and tried is no longer one suspect among others."""
    found = {check: line.bumps for line in patch.record.lines.all(events.BreakingBump) for check in line.checks}
    for finding in decision.findings:
        if finding.decision and (bumps := found.get(finding.id)):
            finding.suspects = bumps
            finding.detail = f"broken by {' and '.join(bumps)}; {finding.detail}".removesuffix("; ")
