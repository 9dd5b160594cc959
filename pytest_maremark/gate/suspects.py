"""The changes that may be behind a finding. Naming them never affects a ruling.

A *ruling* is what a finding means for the patch, such as `reject`. A *bump* is a dependency whose version differs
between the trees, and `ordinary_tests/breaking_bumps.py` finds those that broke a check.
"""

from pytest_maremark.record import events
from pytest_maremark.record.decision import Decision
from pytest_maremark.record.sides import RecordedSide


def name_suspects(decision: Decision, patch: RecordedSide) -> None:
    """Names in each rejection the changes of code that its check ran, or else those that it reaches."""
    changes_of_code = {change.id for change in decision.changes if not change.in_spec}
    for finding in decision.findings:
        reach = patch.reaches.get(finding.id)
        if finding.decision == "reject" and reach:
            ran = [change for change in reach.ran if change in changes_of_code]
            reached = [change for change in reach.reached if change in changes_of_code]
            finding.suspects = ran or reached


def blame_breaking_bumps(decision: Decision, patch: RecordedSide) -> None:
    """Replaces a finding's suspects with the bumps that broke its check.

    Such a bump was taken back and tried, so it is no longer one suspect among others.
    """
    bumps_by_check = {}
    for line in patch.record.lines.all(events.BreakingBump):
        for check in line.checks:
            bumps_by_check[check] = line.bumps
    for finding in decision.findings:
        bumps = bumps_by_check.get(finding.id)
        if finding.decision and bumps:
            finding.suspects = bumps
            finding.detail = f"broken by {' and '.join(bumps)}; {finding.detail}".removesuffix("; ")
