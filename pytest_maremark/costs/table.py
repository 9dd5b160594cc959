"""From the lines of the search to one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator

from pytest_maremark.costs.metrics.every import metric_called
from pytest_maremark.record import events
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.sides import RecordedSide, command_to_judge


def judge_costs(parent: RecordedSide, patch: RecordedSide) -> Iterator[CostFinding]:
    if not {run.pairing for run in patch.runs} <= {run.pairing for run in parent.runs}:
        return  # they were weighed against another parent
    by_cause: dict[tuple[str, str, str], list[CostFinding]] = defaultdict(list)
    for line in patch.record.lines.all(events.Weighing):
        if finding := metric_called(line.metric).judge(line):
            finding.reproduce = command_to_judge(parent, patch, [line.shown_by or line.check])
            by_cause[finding.subject, finding.metric, finding.reason].append(finding)
    for _, findings in sorted(by_cause.items()):
        worst = max(findings, key=lambda one: (one.blocks, max(one.ratio, 1 / (one.ratio or 1e-9)), repr(one)))
        worst.also_in = sorted({test for one in findings for test in (one.id, *one.also_in)} - {worst.id})
        yield worst
