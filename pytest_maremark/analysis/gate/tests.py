"""The table for ordinary tests. The first failure stands, and only the same one on the parent excuses it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from ...record import events
from ...record.decision import Ruling, TestFinding, TestReason
from ...record.events import Test
from ...record.text import clip
from ..intervals import sign_test
from .sides import RecordedSide, in_words, witnesses_of

# With as many failures on the patch and none on the parent, a flake that both share is a chance of 1 in 128.
CONVINCING_FAILURES = 7
ROUNDS_TO_COMPARE_COUNTS = 40
MAX_ROUNDS = 400


def _witnesses(lines: list[Test]) -> set[str]:
    return {one for line in lines if line.failure for one in witnesses_of(line)}


def _failures(lines: list[Test]) -> int:
    return sum(line.status == "fail" for line in lines)


@dataclass
class Repeats:
    """All the runs of a test that failed in the first pass, which is round 0."""

    every_parent: list[Test]
    every_patch: list[Test]
    reaches_a_change: bool

    def _alone(self) -> list[list[Test]]:
        return [
            [one for one in side if one.round and not one.in_order] for side in (self.every_parent, self.every_patch)
        ]

    @property
    def says_nothing_alone(self) -> bool:
        parent, patch = self._alone()
        return not any(line.status == "pass" for line in parent) or not _failures(parent + patch)

    @property
    def needs_order(self) -> bool:
        """Whether its runs among the tests before it tell another story than its runs alone."""
        if not self.says_nothing_alone:
            return False
        ordered = [line for line in (*self.every_parent, *self.every_patch) if line.in_order]
        if _failures(self._alone()[0]):
            return any(line.status == "pass" for line in ordered)
        return bool(_failures(ordered)) or not any(line.status == "pass" for line in self._alone()[0])

    @property
    def shows_only_in_order(self) -> bool:
        parent, patch = map(_failures, self._alone())
        return self.needs_order and (bool(parent) or not patch)

    @property
    def parent(self) -> list[Test]:
        return [line for line in self.every_parent if line.in_order or not line.round or not self.needs_order]

    @property
    def patch(self) -> list[Test]:
        return [line for line in self.every_patch if line.in_order or not line.round or not self.needs_order]

    @property
    def says_something_else(self) -> bool:
        """Each side has one message of its own, as when a loop fails sooner at the same assertion."""
        old, new = ({line.failure.message for line in side if line.failure} for side in (self.parent, self.patch))
        return len(old) == len(new) == 1 and old != new and min(_failures(self.parent), _failures(self.patch)) > 1

    @property
    def reason(self) -> TestReason:
        parent, patch = self.parent, self.patch
        if not _failures(parent):
            return "regression"
        if _witnesses(patch) - _witnesses(parent):
            return "witness_mismatch"
        if _failures(parent) == len(parent):
            return "shared_variant" if self.reaches_a_change and self.says_something_else else "already_failing"
        if not self.reaches_a_change:
            return "flaky"
        # The first failure is why it was run again, so it is no evidence of a higher count.
        before, after = (
            {line.round for line in side if line.round and line.status == "fail"} for side in (parent, patch)
        )
        return (
            "failure_rate_increased" if sign_test(len(after - before), len(before - after)) < 0.05 else "shared_variant"
        )


def wants_more(repeats: Repeats, *, marked_flaky: bool = False) -> bool:
    rounds, reason = len(repeats.patch), repeats.reason
    if reason in ("regression", "witness_mismatch"):
        known = _witnesses(repeats.parent)
        own = sum(bool(_witnesses([line]) - known) for line in repeats.patch)
        return rounds < MAX_ROUNDS and own < CONVINCING_FAILURES * (3 if marked_flaky else 1)
    if _failures(repeats.parent) == len(repeats.parent):  # if the patch sometimes passes, so may the parent
        return _failures(repeats.patch) < rounds < ROUNDS_TO_COMPARE_COUNTS or (
            repeats.reaches_a_change and rounds < CONVINCING_FAILURES and not repeats.needs_order
        )
    return reason != "flaky" and rounds < ROUNDS_TO_COMPARE_COUNTS


def _ruling_for(reason: TestReason) -> Ruling | None:
    match reason:
        case "regression" | "witness_mismatch" | "new_test_failed" | "failure_rate_increased":
            return "reject"
        case "shared_variant":
            return "propose_freeze"
        case "passed" | "fails_on_parent":
            return "accept"
        case "already_failing" | "flaky" | "not_run" | "test_skipped" | "test_removed":
            return None
        case _:
            assert_never(reason)


def judge_tests(parent: RecordedSide, patch: RecordedSide) -> Iterator[TestFinding]:
    before, after = (defaultdict[str, list[Test]](list) for _ in range(2))
    for side, lines in ((parent, before), (patch, after)):
        for line in sorted(side.record.lines.all(Test), key=lambda line: line.round):
            lines[line.id].append(line)
    fixes = {line.check: line.cause for line in parent.record.lines.all(events.FailsOnParent)}
    silenced = {line.check for line in patch.record.lines.all(events.Silenced)}
    errors = patch.record.lines.all(events.CollectionError)
    # A module that fails to load rejects by itself, and its tests were not removed.
    for name in sorted({one for one in parent.tests if not any(error.hides(one) for error in errors)} | patch.tests):
        reason: TestReason
        first, detail = next(iter(after[name]), None), ""
        if first is None:
            reason = "test_removed"
        elif first.status == "skip":
            reason = "test_skipped" if any(line.status != "skip" for line in before[name]) else "not_run"
            detail = first.reason
        elif first.status == "pass":
            reason, detail = ("fails_on_parent", credit(fixes[name])) if name in fixes else ("passed", "")
        else:
            repeats = Repeats(before[name], after[name], patch.reaches_a_change(name))
            yield _of_failure(name, repeats.reason if name in parent.tests else "new_test_failed", repeats)
            continue
        ruling = _ruling_for(reason)
        if name in silenced:
            reason, ruling = "test_skipped", "spec_review"
            how = "skipped" if first else "left out"
            detail = f"it passes on the parent, and the patch's code has it {how}: {detail}".removesuffix(": ")
        yield TestFinding(id=name, reason=reason, decision=ruling, detail=detail)


def credit(cause: str) -> str:
    return f"it passes here, and fails on the parent's code: {clip(cause, 120)}"


def _first_line(message: str) -> str:
    return clip(message.partition("\n")[0], 100)


def _of_failure(name: str, reason: TestReason, repeats: Repeats) -> TestFinding:
    known = _witnesses(repeats.parent)
    shown = min(
        (line for line in repeats.patch if line.failure), key=lambda line: _witnesses([line]) <= known, default=None
    )
    failure = shown.failure if shown else None
    remarks = [in_words(shown.witness or "", failure) if shown else ""]
    subtests = sorted(
        one.split("#", 2)[-1] for one in _witnesses(repeats.patch) - known if one.startswith(events.SUBTEST)
    )
    remarks += [f"subtests that fail on the patch alone: {', '.join(subtests[:3])}"] if subtests else []
    if reason == "shared_variant" and repeats.says_something_else:
        old, new = (next(one.failure for one in side if one.failure) for side in (repeats.parent, repeats.patch))
        remarks += [f"now {_first_line(new.message)}; was {_first_line(old.message)}"]
    remarks += ["it fails only after the tests before it"] if repeats.shows_only_in_order else []
    return TestFinding(
        id=name,
        reason=reason,
        decision=_ruling_for(reason),
        parent={"pass": len(repeats.parent) - _failures(repeats.parent), "fail": _failures(repeats.parent)},
        patch={"pass": len(repeats.patch) - _failures(repeats.patch), "fail": _failures(repeats.patch)},
        witnesses=sorted(_witnesses(repeats.patch)),
        detail="; ".join(filter(None, remarks)),
        reproduce=[failure.replay_command, *failure.replay_arguments]
        if failure and not repeats.shows_only_in_order
        else [],
    )


def missing_lines(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    rounds: list[dict[str, list[int]]] = [defaultdict(list), defaultdict(list)]
    for side, own in zip((parent, patch), rounds, strict=True):
        for line in side.record.lines.all(Test):
            own[line.id].append(line.round)
    failed = {line.id for line in patch.record.lines.all(Test) if line.status == "fail"}
    for name in sorted(patch.tests | rounds[1].keys()):
        if rounds[1][name].count(0) != 1 or name not in patch.tests:
            yield f"the line of {name} is {'missing' if 0 not in rounds[1][name] else 'doubled, or not planned'}"
        elif name in failed and name in parent.tests and sorted(rounds[0][name]) != sorted(rounds[1][name]):
            yield f"{name} did not run equally often on both trees"
