"""Each change, with how many checks ran it."""

from collections import Counter, defaultdict

from ..analysis.sides import RecordedSide
from ..record import events
from ..record.decision import ChangeSummary, Decision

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
    weighed = {name for search in searches for name in search.functions}
    weighed |= {name for name in counts if counts[name]["benchmark"]}
    left_out = dict(sorted(item for search in searches for item in search.left_out.items()))
    return [
        ChangeSummary(
            id=name,
            benchmarks=counts[name]["benchmark"],
            properties=counts[name]["property"],
            tests=counts[name]["test"],
            kind=change.kind,
            line=change.line,
            in_spec=change.in_spec,
            reached_by=checks[name][:MAX_NAMED_CHECKS],
            weighed=name in weighed if searches and change.kind == "function" else None,
            not_weighed_since="" if name in weighed else left_out.get(name, ""),
        )
        for name, change in sorted(changes.items())
    ]


def name_breaking_bumps(decision: Decision, patch: RecordedSide) -> None:
    """A change that was taken back and tried is no longer one suspect among others."""
    found = {check: line.bumps for line in patch.record.lines.all(events.BreakingBump) for check in line.checks}
    for finding in decision.findings:
        if finding.decision and (bumps := found.get(finding.id)):
            finding.suspects = bumps
            finding.detail = f"broken by {' and '.join(bumps)}; {finding.detail}".removesuffix("; ")
