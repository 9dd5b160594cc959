"""The decision, as a pure function of two records.

Records that are not complete give `incomplete`. Complete ones are judged: each kind of check adds its findings, and
`suite.py` adds those that belong to no check. The worst finding decides, unless too little was judged, which gives
`incomplete` again. A run that ended early is never accepted, but still lists the findings that it got far enough for.

A *finding* is the result for one check, with a reason and mostly a *ruling*, such as `accept` or `reject`. A *ticket*
is a person's signature that lets blocking findings through (`tickets.py`). A *shard* is one CI job's share of the
checks. A change is *weighed* if the search in `costs/` compared its costs between the trees.
"""

from collections.abc import Iterator

from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import (
    Binding,
    ChangeSummary,
    Contract,
    Decision,
    Finding,
    RecordReference,
    worst_of,
)
from pytest_maremark.record.reasons import cover_for
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.record.text import digest

from . import tickets
from .changes import summarize_changes
from .completeness import find_problems
from .kinds import every_kind
from .suite import judge_the_suite
from .suspects import blame_breaking_bumps, name_suspects

_MAX_LISTED_PROBLEMS = 20
"""A decision lists at most this many reasons for being incomplete, since a damaged record has one for every line."""

_MAX_NAMED_CHANGES = 5
"""One such reason names at most this many changes, so that it stays short."""


def score(
    parent_record: Record,
    patch_record: Record,
    *,
    contract: Contract | None = None,
    strict: bool = False,
    one_shard: bool = False,
) -> Decision:
    """Returns the decision on a patch. With `one_shard`, it is only on the part of the suite that the records hold."""
    parent = RecordedSide("parent", parent_record)
    patch = RecordedSide("patch", patch_record)
    decision = _empty_decision(parent, patch, contract)

    problems = find_problems(parent, patch, contract, one_shard=one_shard)
    if not problems:
        _judge_complete_records(decision, parent, patch)
        is_strict = strict or parent.header.strict
        if is_strict:
            _send_weakened_tests_to_review(decision)
        problems = list(_what_was_not_judged(decision, is_strict, one_shard))
        if not one_shard and not any(finding.decision == "reject" for finding in decision.findings):
            problems.extend(_behaviour_not_compared(decision, is_strict, patch.is_a_refactoring))
        # Tests that did not run keep a patch out, unless it is past all help anyway.
        if _is_rejected_for_good(decision):
            decision.notes.extend(_tests_not_reached(patch))
        else:
            problems.extend(_tests_not_reached(patch))
    elif _is_one_run_that_ended_early(parent, patch):
        _judge_what_was_finished(decision, parent, patch)

    _conclude(decision, problems)
    tickets.bind(decision, parent, patch)
    return decision


def findings_of_checks(parent: RecordedSide, patch: RecordedSide, decision: Decision | None = None) -> Decision:
    """Has each kind add the findings of its checks to the decision, or to a blank one, and returns it.

    The gate also asks this while it runs, of the lines that it has so far.
    """
    if decision is None:
        decision = Decision(decision="incomplete", contract_hash="", line_counts={})
    for kind in every_kind():
        kind.judge(parent, patch, decision)
    return decision


def _empty_decision(parent: RecordedSide, patch: RecordedSide, contract: Contract | None) -> Decision:
    """Returns a decision that says what it is about, and has no findings yet."""
    line_counts: dict[str, int] = {}
    references: dict[str, RecordReference] = {}
    for side in (parent, patch):
        line_counts[side.name] = side.record.counts["property"]
        references[side.name] = RecordReference(path=side.record.source, digest=side.record.digest)
    return Decision(
        decision="incomplete",
        contract=contract,
        contract_hash=contract.hash if contract else _hash_of_headers(parent, patch),
        line_counts=line_counts,
        records=references,
    )


def _hash_of_headers(parent: RecordedSide, patch: RecordedSide) -> str:
    """Returns a digest of what was compared, which stands in for the hash of a contract where there is none."""
    identities = []
    for side in (parent, patch):
        identity = []
        if side.runs:
            header = side.header
            tree = header.tree
            identity.append((tree.revision, tree.content, header.suite_hash, header.seeds, header.hash_seed))
        identities.append(identity)
    return digest(identities)


def _conclude(decision: Decision, problems: list[str]) -> None:
    """Sets the ruling and its reasons. Any problem makes the decision `incomplete`, whatever the findings are."""
    listed_problems = problems[:_MAX_LISTED_PROBLEMS]
    if len(problems) > _MAX_LISTED_PROBLEMS:
        listed_problems.append(f"and {len(problems) - _MAX_LISTED_PROBLEMS} more")
    decision.incomplete = listed_problems
    if problems:
        decision.decision = "incomplete"
        decision.reasons = ["incomplete"]
    else:
        decision.decision = worst_of({finding.decision for finding in decision.findings})
        deciding_findings = decision.blocking or decision.findings
        decision.reasons = sorted({finding.reason for finding in deciding_findings})


def _judge_complete_records(decision: Decision, parent: RecordedSide, patch: RecordedSide) -> None:
    findings_of_checks(parent, patch, decision)
    decision.changes = summarize_changes(patch)
    decision.compared_calls = sum(search.calls for search in patch.record.lines.all(events.Varied))
    name_suspects(decision, patch)
    decision.suite = judge_the_suite(parent, patch)
    # This comes after the suite's findings, since a bump can also keep a module from loading.
    blame_breaking_bumps(decision, patch)
    _put_differences_in_words(decision, patch)
    decision.notes = sorted(set(_notes(parent, patch)))
    decision.binding = Binding(parent_sha=parent.header.tree.revision, patch_content=patch.header.tree.content)


def _put_differences_in_words(decision: Decision, patch: RecordedSide) -> None:
    """Gives each changed input or result the description that the gate wrote while it still had the values."""
    differences = patch.record.lines.all(events.Difference)
    if not differences:
        return
    details = {(line.check, line.implementation, line.reason): line.detail for line in differences}
    for finding in decision.findings:
        key = (finding.id, getattr(finding, "implementation", None), finding.reason)
        if key in details:
            finding.detail = details[key]


def _notes(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    """Yields the remarks for the verdict, none of which affects it."""
    for side in (parent, patch):
        for note in side.record.lines.all(events.Note):
            yield note.text

    changes_native_sources = parent.header.tree.native != patch.header.tree.native
    if changes_native_sources and any(run.failures for run in patch.properties.values()):
        yield "the patch changes native sources: rebuild before you reproduce a failure, or the old build will run"
    if parent.header.hash_seed is None or parent.header.hash_seed != patch.header.hash_seed:
        yield "the two runs did not share a hash seed, so they may have drawn different inputs"


def _what_was_not_judged(decision: Decision, strict: bool, one_shard: bool) -> Iterator[str]:
    """Yields each way in which complete records leave too much open for a ruling."""
    speed_is_open = [
        finding for finding in decision.benchmarks if finding.reason in ("inconclusive", "unpaired", "undecided")
    ]
    if strict:
        skipped = [
            finding for finding in decision.benchmarks if finding.reason == "not_run" and finding.implementation is None
        ]
        count = len(speed_is_open) + len(skipped)
        if count:
            yield f"speed not judged for {count} benchmarks, which --maremark-strict does not allow"

    # What one shard leaves out, another may do.
    if strict and not one_shard:
        unchecked = [change for change in decision.changes if change.is_unchecked]
        if unchecked:
            yield f"no check runs {_names_of(unchecked)}, which --maremark-strict does not allow"
        unweighed = [change for change in decision.changes if _is_run_but_not_weighed(change)]
        if unweighed:
            yield f"the costs of {_names_of(unweighed)} were not weighed, which --maremark-strict does not allow"

    too_late = [change for change in decision.changes if _was_cut_by_the_deadline(change)]
    if too_late:
        yield f"the costs of {_names_of(too_late)} were not weighed, since {events.OUT_OF_TIME}"

    # A benchmark whose speed stays open was still validated on both sides.
    was_anything_judged = bool(speed_is_open) or any(_was_judged(finding) for finding in decision.findings)
    if not was_anything_judged and not one_shard:
        yield "nothing was judged: no check passed" if decision.findings else "nothing was judged: no check ran"


def _send_weakened_tests_to_review(decision: Decision) -> None:
    for finding in decision.tests:
        if finding.is_weakened and not finding.decision:
            finding.decision = "spec_review"


def _behaviour_not_compared(decision: Decision, strict: bool, is_a_refactoring: bool) -> Iterator[str]:
    """A refactoring may have a function that cannot be called again, but not only such ones, and no cut search."""
    left_out = [change for change in decision.changes if change.not_compared_since]
    was_cut = any(change.not_compared_since == events.OUT_OF_TIME for change in left_out)
    if is_a_refactoring and left_out and (was_cut or not any(change.compared_calls for change in decision.changes)):
        flag = "--maremark-refactoring"
    elif strict:
        flag = "--maremark-strict"
        left_out = [change for change in left_out if not change.is_unchecked]  # Those have a sentence of their own.
    else:
        return
    if left_out:
        why = left_out[0].not_compared_since
        yield f"the behaviour of {_names_of(left_out)} was not compared, since {why}, which {flag} does not allow"


def _names_of(changes: list[ChangeSummary]) -> str:
    return ", ".join(change.id for change in changes[:_MAX_NAMED_CHANGES])


def _is_run_but_not_weighed(change: ChangeSummary) -> bool:
    # `weighed` is None where costs were not searched at all, which does not count.
    return change.is_code and change.weighed is False and not change.is_unchecked


def _was_cut_by_the_deadline(change: ChangeSummary) -> bool:
    return events.OUT_OF_TIME in (change.not_weighed_since, *change.gaps.values())


def _was_judged(finding: Finding) -> bool:
    """Says whether the finding has a ruling, or is one of those that have none although their test ran to a result."""
    return bool(finding.decision) or finding.reason in ("flaky", "old_test_fails")


def _is_rejected_for_good(decision: Decision) -> bool:
    """Says whether some finding rejects the patch in a way that no ticket can cover."""
    return any(finding.decision == "reject" and not cover_for(finding) for finding in decision.findings)


def _tests_not_reached(patch: RecordedSide) -> Iterator[str]:
    for line in sorted(patch.record.lines.all(events.NotReached), key=lambda line: line.tests):
        names = line.tests[0]
        if len(line.tests) > 1:
            names += f" and {len(line.tests) - 1:,} more"
        yield f"pytest did not get to {names}, since {line.reason}"


def _is_one_run_that_ended_early(parent: RecordedSide, patch: RecordedSide) -> bool:
    """Says whether these are the two records of one run of the gate, readable as far as it got."""
    for side in (parent, patch):
        is_readable = side.record.torn_tail or not side.record.problems
        if not (side.runs and is_readable):
            return False
    are_in_their_places = parent.header.side == parent.name and patch.header.side == patch.name
    are_of_one_run = are_in_their_places and parent.header.pairing == patch.header.pairing
    return are_of_one_run and (parent.record.partial or patch.record.partial)


def _judge_what_was_finished(decision: Decision, parent: RecordedSide, patch: RecordedSide) -> None:
    """Adds the findings that stand although the run ended early, and lists all other checks as not judged."""
    findings_of_checks(parent, patch, decision)
    decision.spec_edits = []
    kinds = every_kind()

    def is_finished(finding: Finding) -> bool:
        return any(kind.finished(parent, patch, finding) for kind in kinds)

    decision.keep_only(is_finished)

    # The plan is written after the user's run, so an early end may leave tests that only their own lines name.
    known_checks = patch.tests | {check.id for check in patch.checks}
    known_checks.update(line.id for line in patch.record.lines.all(events.Test))
    for not_reached in patch.record.lines.all(events.NotReached):
        known_checks.update(not_reached.tests)
    judged_checks = {finding.id for finding in decision.findings}
    decision.not_judged = sorted(known_checks - judged_checks)
