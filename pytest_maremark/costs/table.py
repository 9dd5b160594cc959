"""Scoring the lines that the search has recorded. Each cause gets one finding, however many tests show it.

A *line* is a `Weighing`: the samples of one cost on both trees, with its limits. A *cause* is the change that is blamed
for it. A *pairing* ties a run in the patch's record to the parent's run that was made with it.
"""

from collections import defaultdict
from collections.abc import Iterator

from pytest_maremark.costs.metrics.every import metric_called
from pytest_maremark.record import events
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.sides import RecordedSide, command_to_judge

from . import thresholds


def judge_costs(parent: RecordedSide, patch: RecordedSide) -> Iterator[CostFinding]:
    """Yields the worst finding of each cause, with the other tests that show that cause in its `also_in`."""
    patch_pairings = {run.pairing for run in patch.runs}
    parent_pairings = {run.pairing for run in parent.runs}
    if not patch_pairings <= parent_pairings:
        return  # The patch was weighed against another parent.

    findings_by_cause: dict[tuple[str, str, str], list[CostFinding]] = defaultdict(list)
    for line in patch.record.lines.all(events.Weighing):
        finding = metric_called(line.metric).judge(line)
        if finding:
            finding.reproduce = command_to_judge(parent, patch, [line.shown_by or line.check])
            findings_by_cause[finding.subject, finding.metric, finding.reason].append(finding)

    for cause in sorted(findings_by_cause):
        yield _merged(findings_by_cause[cause])


def _merged(findings: list[CostFinding]) -> CostFinding:
    worst = max(findings, key=_severity)
    tests = set()
    for finding in findings:
        tests.add(finding.id)
        tests.update(finding.also_in)
    worst.also_in = sorted(tests - {worst.id})
    return worst


def _severity(finding: CostFinding) -> tuple[bool, float, str]:
    """A fall counts as much as the same rise. The text breaks ties, so the order of the lines does not matter."""
    inverse_ratio = 1 / (finding.ratio or thresholds.RATIO_IN_PLACE_OF_ZERO)
    return finding.blocks, max(finding.ratio, inverse_ratio), repr(finding)
