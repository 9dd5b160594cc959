"""A summary of each change of the patch: which checks ran it, and whether its costs were weighed.

A function is *weighed* if the search in `costs/` compared its time or other costs between the trees. A check's *reach*
lists the changes that it `ran`, and under `reached` the others that may affect it. A *shard* is one CI job's share of
the checks.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from pytest_maremark.record import events
from pytest_maremark.record.decision import ChangeSummary
from pytest_maremark.record.sides import RecordedSide

_MAX_NAMED_CHECKS = 8
"""A summary names at most this many of the checks that ran its change, since a whole suite may have."""


def summarize_changes(patch: RecordedSide) -> list[ChangeSummary]:
    """Returns a summary of each change, in the order of their ids."""
    # Each shard lists the changes by itself.
    changes: dict[str, events.Change] = {}
    ran_for_every_test = set()
    for line in patch.record.lines.all(events.Changes):
        for change in line.changes:
            changes[change.id] = change
            if change.for_every_test:
                ran_for_every_test.add(change.id)

    counts_by_change: dict[str, Counter[str]] = defaultdict(Counter)
    checks_by_change: dict[str, list[str]] = defaultdict(list)
    # The kinds sort into the order in which checks are named: benchmarks, properties, tests.
    for reach in sorted(patch.reaches.values(), key=lambda reach: (reach.kind, reach.check)):
        for change_id in _changes_run_by(reach, changes):
            counts_by_change[change_id][reach.kind] += 1
            checks_by_change[change_id].append(reach.check)

    ordinary_tests = sorted(patch.tests.difference(patch.properties, patch.benchmarks))
    for change_id in ran_for_every_test:
        counts_by_change[change_id]["test"] = len(ordinary_tests)
        checks = [*checks_by_change[change_id], *ordinary_tests[:_MAX_NAMED_CHECKS]]
        checks_by_change[change_id] = list(dict.fromkeys(checks))

    searches = patch.record.lines.all(events.Weighed)
    summaries = []
    for change_id, change in sorted(changes.items()):
        counts = counts_by_change[change_id]
        summary = ChangeSummary(
            id=change_id,
            benchmarks=counts["benchmark"],
            properties=counts["property"],
            tests=counts["test"],
            kind=change.kind,
            line=change.line,
            in_spec=change.in_spec,
            reached_by=checks_by_change[change_id][:_MAX_NAMED_CHECKS],
        )
        _add_account_of_costs(summary, searches)
        _add_account_of_behaviour(summary, patch)
        summaries.append(summary)
    return summaries


def _changes_run_by(reach: events.Reach, changes: Mapping[str, events.Change]) -> list[str]:
    """Returns the ids of the changes that one check counts as having run."""
    change_ids = list(reach.ran)
    for change_id in reach.reached:
        change = changes.get(change_id)
        # A check that could only call a function on some later call has not run it.
        if change and (change.kind != "function" or change.at_import):
            change_ids.append(change_id)
    return change_ids


def _add_account_of_behaviour(summary: ChangeSummary, patch: RecordedSide) -> None:
    """Fills in how many calls of the change were compared, and the lines that the tests of no shard run."""
    searches = patch.record.lines.all(events.Varied)
    summary.compared_calls = sum(search.calls_by_function.get(summary.id, 0) for search in searches)
    reasons = {search.gaps[summary.id] for search in searches if summary.id in search.gaps}
    if events.OUT_OF_TIME in reasons:
        summary.not_compared_since = events.OUT_OF_TIME
    elif reasons and not summary.compared_calls:
        summary.not_compared_since = min(reasons)

    of_each_shard = [set(line.functions.get(summary.id, ())) for line in patch.record.lines.all(events.UnrunLines)]
    if len(of_each_shard) == len(patch.runs):
        summary.unrun_lines = sorted(set.intersection(*of_each_shard))
        has_children = any(line.has_children for line in patch.record.lines.all(events.UnrunLines))
        summary.may_run_in_a_child = has_children and bool(summary.unrun_lines)


def _add_account_of_costs(summary: ChangeSummary, searches: list[events.Weighed]) -> None:
    """Fills in, by metric, what was done to weigh the change and why the rest was not.

    Each shard has a search of costs of its own. What any of them has done counts as done.
    """
    change_id = summary.id
    done: dict[str, str] = {}
    gaps: dict[str, str] = {}
    for search in searches:
        done = search.done.get(change_id, {}) | done
        gaps = search.gaps.get(change_id, {}) | gaps
    summary.done = done
    summary.gaps = {metric: reason for metric, reason in gaps.items() if metric not in done}

    has_metrics = any(search.done for search in searches)
    if has_metrics:
        is_weighed = bool(summary.done) and not summary.gaps
    else:
        # A record of version 0.2 has no metrics, and counts a benchmark as a weighing.
        is_weighed = bool(summary.benchmarks) or any(change_id in search.functions for search in searches)
    if searches and summary.kind == "function":
        summary.weighed = is_weighed

    if not is_weighed:
        reasons = list(summary.gaps.values())
        reasons += sorted(search.left_out[change_id] for search in searches if change_id in search.left_out)
        summary.not_weighed_since = reasons[0] if reasons else ""
