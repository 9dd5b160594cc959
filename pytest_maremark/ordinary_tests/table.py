"""The findings on ordinary tests, as a pure function of the two records.

A failure in the user's run blocks, unless it is proven to be a flake. `Repeats` gives the reason for such a test, and
this file puts it into words. Every other test passed, was skipped or is gone, and blocks only if the patch silenced it.

A *witness* tells one failure from another. For an exception, it is the type and a digest of where it was raised.

An *account* is a failure's traceback and output. The *culprits* are the earlier tests or modules without which a test
passes (`culprits.py`). A skipped or missing test is *silenced* if it passes on the parent and no edit to it explains
its absence (`absences.py`). A *ticket* is a person's signature that lets a blocking finding through.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from pytest_maremark.effects.notes import DID_NOT_COUNT, ONLY_ONCE
from pytest_maremark.record import events
from pytest_maremark.record.decision import Finding, PropertyFinding, TestFinding, TestReason
from pytest_maremark.record.events import Test
from pytest_maremark.record.reasons import REASONS, cover_for
from pytest_maremark.record.sides import RecordedSide, in_words, remark_on_a_fix, witnesses_of
from pytest_maremark.record.text import clip
from pytest_maremark.session.entries import SUBTEST
from pytest_maremark.session.job import module_of

from .repeats import Repeats

MAX_NAMED_CULPRITS = 3
"""A finding, and its command, name at most this many earlier tests or modules. More are given as a range."""

_MAX_NAMED_SUBTESTS = 3
"""A finding names at most this many subtests, so that it stays short."""

_MAX_CAUSE_CHARACTERS = 120
"""The failure of a test's old version is quoted up to this length."""

_MAX_MESSAGE_CHARACTERS = 100
"""Where a finding sets the messages of both sides beside each other, each is quoted up to this length."""


def judge_tests(
    parent: RecordedSide, patch: RecordedSide, other_findings: Sequence[Finding] = ()
) -> Iterator[TestFinding]:
    """Yields a finding for each ordinary test that ran on the patch or that the patch removed.

    A benchmark or a property gets one too, but only for a failure in the user's run that `other_findings` leave open.
    """
    parent_lines = _lines_by_test(parent)
    patch_lines = _lines_by_test(patch)
    repeats_of_failures = repeats_by_test(parent, patch)
    causes_on_the_parent = {line.check: line.cause for line in parent.record.lines.all(events.FailsOnParent)}
    failed_old_versions = {line.check: line for line in patch.record.lines.all(events.OldTestFails)}
    culprits = {line.check: line for line in patch.record.lines.all(events.EarlierTest)}
    silenced = {line.check for line in patch.record.lines.all(events.Silenced)}
    of_other_kinds = {*parent.properties, *parent.benchmarks, *patch.properties, *patch.benchmarks}

    for test in sorted(_removed_tests(parent, patch) | patch_lines.keys()):
        if test in repeats_of_failures:
            repeats = repeats_of_failures[test]
            if test in of_other_kinds and is_explained_by(other_findings, repeats.first_failure):
                continue
            reason = repeats.reason if test in parent.tests else "new_test_failed"
            yield _finding_on_a_failure(test, reason, repeats, culprits.get(test))
        elif test not in of_other_kinds:
            result = patch_lines[test][0] if test in patch_lines else None
            reason, detail = _reason_without_a_failure(
                result, parent_lines.get(test, []), causes_on_the_parent.get(test)
            )
            if test in silenced:
                yield _finding_on_a_silenced_test(test, result, detail)
            elif test in failed_old_versions:
                yield _finding_on_an_old_version(failed_old_versions[test], result, causes_on_the_parent.keys(), patch)
            else:
                yield TestFinding(id=test, reason=reason, decision=REASONS[reason].ruling, detail=detail)


def repeats_by_test(parent: RecordedSide, patch: RecordedSide) -> dict[str, Repeats]:
    """Returns all the runs of each test that failed in the user's run, or that passed there only on a retry."""
    parent_lines = _lines_by_test(parent)
    repeats = {}
    for test, (first_line, *other_lines) in _lines_by_test(patch).items():
        if first_line.failure or first_line.status == "fail":
            later_rounds = [line for line in other_lines if line.round]
            repeats[test] = Repeats(
                every_parent=parent_lines.get(test, []),
                every_patch=[first_line, *later_rounds],
                reaches_a_change=patch.reaches_a_change(test),
            )
    return repeats


def is_explained_by(findings: Iterable[Finding], failure: Test) -> bool:
    """Says whether a benchmark's or a property's own finding already blocks for its failure in the user's run.

    It does if no ticket can lift it, or if a ticket for it would be a signature under this very failure.
    """
    for finding in findings:
        if finding.id != failure.id:
            continue
        if finding.decision == "reject" and not cover_for(finding):
            return True
        fails_alike = isinstance(finding, PropertyFinding) and witnesses_of(failure) <= set(finding.witnesses)
        if finding.decision == "propose_freeze" and fails_alike:
            return True
    return False


def missing_lines(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    """Yields a sentence for each test without a result, and for each that the trees did not repeat equally."""
    parent_lines = _lines_by_test(parent)
    patch_lines = _lines_by_test(patch)
    not_reached: set[str] = set()
    for line in patch.record.lines.all(events.NotReached):
        not_reached.update(line.tests)
    for test in sorted(patch.tests - not_reached):
        has_round_zero = test in patch_lines and patch_lines[test][0].round == 0
        if not has_round_zero:
            yield f"the line of {test} is missing"

    for test, repeats in sorted(repeats_by_test(parent, patch).items()):
        # The parent is not asked about a benchmark or a property whose own finding explains its failure.
        is_ordinary = test not in patch.properties and test not in patch.benchmarks
        was_put_to_the_parent = test in parent.tests and (is_ordinary or test in parent_lines)
        parent_rounds = [line.round for line in repeats.every_parent]
        patch_rounds = [line.round for line in repeats.every_patch]
        if was_put_to_the_parent and parent_rounds != patch_rounds:
            yield f"{test} did not run equally often on both trees"


def are_tests(culprits: list[str]) -> bool:
    """Says whether the culprits of a failure are earlier tests. Otherwise they are all modules."""
    return "::" in culprits[0]


def _lines_by_test(side: RecordedSide) -> dict[str, list[Test]]:
    """Returns each test's lines by round. Where it ran more than once in the user's run, the worst comes first."""
    lines_by_test = defaultdict(list)
    for line in side.record.lines.all(Test):
        lines_by_test[line.id].append(line)
    for lines in lines_by_test.values():
        if len(lines) > 1:
            lines.sort(key=_by_round_and_worst_first)
    return dict(lines_by_test)


def _by_round_and_worst_first(line: Test) -> tuple[int, bool, bool, bool]:
    """Sorts the lines of one round as: failed, passed on a retry, skipped, passed."""
    return line.round, line.status != "fail", not line.failure, line.status != "skip"


def _removed_tests(parent: RecordedSide, patch: RecordedSide) -> set[str]:
    """Returns the tests that only the parent has.

    A module that fails to load rejects by itself, and its tests were not removed.
    """
    errors = patch.record.lines.all(events.CollectionError)
    removed = set()
    for test in parent.tests - patch.tests:
        if not any(error.hides(test) for error in errors):
            removed.add(test)
    return removed


def _reason_without_a_failure(
    result: Test | None, parent_lines: list[Test], cause_on_the_parent: str | None
) -> tuple[TestReason, str]:
    """Returns the reason and the detail for a test that did not fail. `result` is None if the patch lacks the test."""
    if result is None:
        if any(line.status == "skip" for line in parent_lines):
            return "not_run", ""
        return "test_removed", ""
    if result.status == "skip":
        if any(line.status != "skip" for line in parent_lines):
            return "test_skipped", result.reason
        return "not_run", result.reason
    if cause_on_the_parent is not None:
        return "fails_on_parent", remark_on_a_fix(cause_on_the_parent)
    return "passed", ""


def _finding_on_an_old_version(
    line: events.OldTestFails, result: Test | None, failing_on_the_parent: Collection[str], patch: RecordedSide
) -> TestFinding:
    """A test is weakened if what stands in its place passes on either code. A removed one may have been renamed."""
    test = line.check
    if result is None:
        remark = "it was removed, and fails on the patch"
        is_weakened = all(module_of(other) != module_of(test) for other in failing_on_the_parent)
    elif result.status == "skip":
        remark = "it is skipped now, and its old version fails on the patch"
        is_weakened = True
    else:
        is_weakened = test not in failing_on_the_parent
        remark = "it was weakened, and its old version" if is_weakened else "its old version"
        remark += " fails on the patch"
    return TestFinding(
        id=test,
        reason="old_test_fails",
        decision="reject" if patch.is_a_refactoring else None,
        detail=f"{remark}: {clip(line.cause, _MAX_CAUSE_CHARACTERS)}",
        diff=line.diff,
        is_weakened=is_weakened,
    )


def _finding_on_a_silenced_test(test: str, result: Test | None, reason_to_skip: str) -> TestFinding:
    """Returns a finding that goes to review. A skip that an edit explains has this reason too, but no ruling."""
    fate = "skipped" if result else "left out"
    detail = f"it passes on the parent, and the patch has it {fate}: {reason_to_skip}".removesuffix(": ")
    return TestFinding(id=test, reason="test_skipped", decision="spec_review", detail=detail)


def _finding_on_a_failure(
    test: str, reason: TestReason, repeats: Repeats, culprits: events.EarlierTest | None
) -> TestFinding:
    parent_failures = repeats.failures(repeats.counted_parent)
    patch_failures = repeats.failures(repeats.counted_patch)
    parent_witnesses = repeats.witnesses(parent_failures)
    patch_witnesses = repeats.witnesses(patch_failures)
    # The failure that is shown is the first that the parent does not have, or else simply the first.
    shown = min(patch_failures, key=lambda line: witnesses_of(line) <= parent_witnesses)

    remarks = [
        *_remarks_on_the_circumstances(repeats),
        _failure_in_words(shown),
        _remark_on_subtests(patch_witnesses - parent_witnesses),
    ]
    parent_account = ""
    parent_fails_differently = bool(parent_failures) and (reason == "witness_mismatch" or repeats.has_another_message)
    if parent_fails_differently:
        parent_account = _first_account([*parent_failures, *repeats.every_parent])
        new_message = _short_message(shown)
        old_message = _short_message(parent_failures[0])
        if new_message != old_message:
            remarks.append(f"now {new_message}; was {old_message}")

    command = [shown.failure.replay_command, *shown.failure.replay_arguments] if shown.failure else []
    if culprits:
        remarks.append(_remark_on_culprits(culprits.after))
        command = culprits.reproduce
    elif repeats.fails_only_in_order:
        remarks.append("it fails only after the tests before it")
        command = []  # The test's own command would pass.

    first_failure = repeats.first_failure
    is_from_the_users_run = not (first_failure.in_copy or first_failure.when_weighed)
    return TestFinding(
        id=test,
        reason=reason,
        decision=REASONS[reason].ruling,
        parent={"pass": len(repeats.passes(repeats.counted_parent)), "fail": len(parent_failures)},
        patch={"pass": len(repeats.passes(repeats.counted_patch)), "fail": len(patch_failures)},
        witnesses=sorted(patch_witnesses),
        detail="; ".join(remark for remark in remarks if remark),
        account=_first_account([first_failure]),
        parent_account=parent_account,
        was_printed=first_failure.status == "fail" and is_from_the_users_run,
        reproduce=command,
    )


def _remarks_on_the_circumstances(repeats: Repeats) -> Iterator[str]:
    """Yields what was unusual about the first failure, and why the parent could not be asked about it."""
    if repeats.passed_on_retry:
        yield "it passed only on a retry"
    if repeats.first_failure.in_copy:
        yield "with the patch's own build and dependencies"
    if repeats.first_failure.when_weighed:
        yield "it passed in your run, and failed when it was run again to be weighed"
    distinct_reasons = dict.fromkeys(line.reason for line in repeats.every_parent)
    for reason in distinct_reasons:
        if reason.startswith((ONLY_ONCE, DID_NOT_COUNT)):
            yield f"the parent has no result: {reason}"


def _failure_in_words(line: Test) -> str:
    if line.failure and events.ended_its_process(line.witness):
        return line.failure.message
    return in_words(line.witness or "", line.failure)


def _remark_on_subtests(new_witnesses: set[str]) -> str:
    """Returns a remark that names the subtests among these witnesses, or an empty string if there are none."""
    # The witness of a subtest reads `Subtest#number#label`.
    labels = sorted(witness.split("#", 2)[-1] for witness in new_witnesses if witness.startswith(SUBTEST))
    if not labels:
        return ""
    return f"subtests that fail on the patch alone: {', '.join(labels[:_MAX_NAMED_SUBTESTS])}"


def _remark_on_culprits(culprits: list[str]) -> str:
    if len(culprits) <= MAX_NAMED_CULPRITS:
        names = ", ".join(culprits)
    else:
        names = f"the {len(culprits)} from {culprits[0]} to {culprits[-1]}"
    if are_tests(culprits):
        return f"it passes alone, and fails after {names}"
    return f"it passes alone, and fails after {names} is collected"


def _short_message(line: Test) -> str:
    if not line.failure:
        return ""
    return clip(line.failure.message.partition("\n")[0], _MAX_MESSAGE_CHARACTERS)


def _first_account(lines: Iterable[Test]) -> str:
    """Returns pytest's account of the first failure that has one. A repeat of a known failure is stored without."""
    for line in lines:
        if line.failure and line.failure.account:
            return line.failure.account
    return ""
