"""The table for the user's own run. A failure there blocks, unless it is proven to be a flake."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pytest_maremark.effects.notes import DID_NOT_COUNT, ONLY_ONCE
from pytest_maremark.record import events
from pytest_maremark.record.decision import Finding, PropertyFinding, TestFinding, TestReason
from pytest_maremark.record.events import Test
from pytest_maremark.record.reasons import REASONS, cover_for
from pytest_maremark.record.sides import RecordedSide, credit, in_words, witnesses_of
from pytest_maremark.record.text import clip
from pytest_maremark.session.entries import SUBTEST

from .repeats import Repeats


def _lines_by_test(side: RecordedSide) -> dict[str, list[Test]]:
    """By round. Where a test ran more than once in the user's run, the worst result comes first."""
    lines = defaultdict(list)
    for line in side.record.lines.all(Test):
        lines[line.id].append(line)
    for own in (own for own in lines.values() if len(own) > 1):
        own.sort(key=lambda line: (line.round, line.status != "fail", not line.failure, line.status != "skip"))
    return lines


def repeats_by_test(parent: RecordedSide, patch: RecordedSide) -> dict[str, Repeats]:
    """For each test that failed in the user's run, or passed only on a retry."""
    before = _lines_by_test(parent)
    return {
        test: Repeats(before[test], [first, *(line for line in others if line.round)], patch.reaches_a_change(test))
        for test, (first, *others) in _lines_by_test(patch).items()
        if first.failure or first.status == "fail"
    }


def explained_by(findings: Iterable[Finding], line: Test) -> bool:
    """Whether a benchmark's or a property's own finding blocks for what failed in the user's run."""
    for finding in (finding for finding in findings if finding.id == line.id):
        is_alike = isinstance(finding, PropertyFinding) and witnesses_of(line) <= set(finding.witnesses)
        if (finding.decision == "reject" and not cover_for(finding)) or (
            finding.decision == "propose_freeze" and is_alike
        ):
            return True
    return False


def judge_tests(parent: RecordedSide, patch: RecordedSide, checks: Sequence[Finding] = ()) -> Iterator[TestFinding]:
    """A benchmark or a property is listed here only for a failure that its own finding does not explain."""
    before, after, failures = _lines_by_test(parent), _lines_by_test(patch), repeats_by_test(parent, patch)
    fixes = {line.check: line.cause for line in parent.record.lines.all(events.FailsOnParent)}
    old_failures = {line.check: line.cause for line in patch.record.lines.all(events.OldTestFails)}
    culprits = {line.check: line for line in patch.record.lines.all(events.EarlierTest)}
    silenced = {line.check for line in patch.record.lines.all(events.Silenced)}
    errors = patch.record.lines.all(events.CollectionError)
    other_kinds = {name for side in (parent, patch) for name in (*side.properties, *side.benchmarks)}
    # A module that fails to load rejects by itself, and its tests were not removed.
    removed = {test for test in parent.tests - patch.tests if not any(error.hides(test) for error in errors)}
    for test in sorted(removed | after.keys()):
        reason: TestReason
        first, detail = next(iter(after.get(test, ())), None), ""
        if repeats := failures.get(test):
            if not (test in other_kinds and explained_by(checks, repeats.first)):
                is_new = test not in parent.tests
                yield _of_failure(test, "new_test_failed" if is_new else repeats.reason, repeats, culprits.get(test))
            continue
        if test in other_kinds:
            continue
        if first is None:
            reason = "not_run" if any(line.status == "skip" for line in before.get(test, ())) else "test_removed"
        elif first.status == "skip":
            reason = "test_skipped" if any(line.status != "skip" for line in before.get(test, ())) else "not_run"
            detail = first.reason
        elif test in old_failures:
            reason, detail = "old_test_fails", f"its old version fails on the patch: {clip(old_failures[test], 120)}"
        else:
            reason, detail = ("fails_on_parent", credit(fixes[test])) if test in fixes else ("passed", "")
        ruling = REASONS[reason].ruling
        if test in silenced:
            reason, ruling = "test_skipped", "spec_review"
            how = "skipped" if first else "left out"
            detail = f"it passes on the parent, and the patch has it {how}: {detail}".removesuffix(": ")
        yield TestFinding(id=test, reason=reason, decision=ruling, detail=detail)


def _first_line(line: Test) -> str:
    return clip(line.failure.message.partition("\n")[0], 100) if line.failure else ""


def _account_in(lines: Iterable[Test]) -> str:
    return next((line.failure.account for line in lines if line.failure and line.failure.account), "")


def _of_failure(test: str, reason: TestReason, repeats: Repeats, culprit: events.EarlierTest | None) -> TestFinding:
    on_parent, on_patch = repeats.failures(repeats.parent), repeats.failures(repeats.patch)
    first, known = repeats.first, repeats.witnesses(repeats.parent)
    shown = min(on_patch, key=lambda line: witnesses_of(line) <= known)
    remarks = ["it passed only on a retry"] if repeats.passed_on_retry else []
    remarks += ["with the patch's own build and dependencies"] if first.in_copy else []
    remarks += ["it passed in your run, and failed when it was run again to be weighed"] if first.when_weighed else []
    not_asked = (line.reason for line in repeats.every_parent if line.reason.startswith((ONLY_ONCE, DID_NOT_COUNT)))
    remarks += [f"the parent has no result: {reason}" for reason in dict.fromkeys(not_asked)]
    ended_it = events.ended_its_process(shown.witness)
    remarks.append(
        shown.failure.message if shown.failure and ended_it else in_words(shown.witness or "", shown.failure)
    )
    subtests = sorted(one.split("#", 2)[-1] for one in repeats.witnesses(on_patch) - known if one.startswith(SUBTEST))
    remarks += [f"subtests that fail on the patch alone: {', '.join(subtests[:3])}"] if subtests else []
    differs = bool(on_parent) and (reason == "witness_mismatch" or repeats.says_something_else)
    if differs and _first_line(shown) != _first_line(on_parent[0]):
        remarks.append(f"now {_first_line(shown)}; was {_first_line(on_parent[0])}")
    command = [shown.failure.replay_command, *shown.failure.replay_arguments] if shown.failure else []
    if culprit:
        remarks.append(_needs(culprit.after))
        command = culprit.reproduce
    elif repeats.shows_only_in_order:
        remarks.append("it fails only after the tests before it")
        command = []
    return TestFinding(
        id=test,
        reason=reason,
        decision=REASONS[reason].ruling,
        parent={"pass": len(repeats.passes(repeats.parent)), "fail": len(on_parent)},
        patch={"pass": len(repeats.passes(repeats.patch)), "fail": len(on_patch)},
        witnesses=sorted(repeats.witnesses(on_patch)),
        detail="; ".join(filter(None, remarks)),
        account=_account_in([first]),
        parent_account=_account_in([*on_parent, *repeats.every_parent]) if differs else "",
        was_printed=first.status == "fail" and not (first.in_copy or first.when_weighed),
        reproduce=command,
    )


def _needs(after: list[str]) -> str:
    names = ", ".join(after) if len(after) <= 3 else f"the {len(after)} from {after[0]} to {after[-1]}"
    return f"it passes alone, and fails after {names}" + ("" if "::" in after[0] else " is collected")


def missing_lines(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    before, after = _lines_by_test(parent), _lines_by_test(patch)
    not_reached = {test for line in patch.record.lines.all(events.NotReached) for test in line.tests}
    for test in sorted(patch.tests - not_reached):
        if test not in after or after[test][0].round:
            yield f"the line of {test} is missing"
    for test, repeats in sorted(repeats_by_test(parent, patch).items()):
        is_asked = test in parent.tests and (
            test in before or not (test in patch.properties or test in patch.benchmarks)
        )
        rounds = ([line.round for line in side] for side in (repeats.every_parent, repeats.every_patch))
        if is_asked and next(rounds) != next(rounds):
            yield f"{test} did not run equally often on both trees"
