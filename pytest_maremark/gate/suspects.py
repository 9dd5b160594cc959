"""The changes that may be behind a finding. Naming them never affects a ruling.

A *ruling* is what a finding means for the patch, such as `reject`. A *bump* is a dependency whose version differs
between the trees, and `ordinary_tests/breaking_bumps.py` finds those that broke a check.
"""

from pytest_maremark.record import events
from pytest_maremark.record.decision import Decision, DifferenceFinding
from pytest_maremark.record.sides import RecordedSide


def name_suspects(decision: Decision, patch: RecordedSide) -> None:
    """Names in each rejection, and for each old test that fails, the changes of code that it ran or else reaches."""
    changes_of_code = {change.id for change in decision.changes if not change.in_spec}
    for finding in decision.findings:
        reach = patch.reaches.get(finding.id)
        has_its_own_cause = isinstance(finding, DifferenceFinding)
        if reach and not has_its_own_cause and (finding.decision == "reject" or finding.reason == "old_test_fails"):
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
