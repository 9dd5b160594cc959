"""All the runs of a test that failed in the user's run, and what they show.

That failure stands. It is excused only as a flake: both trees pass and fail alike, and the test reaches no change.
"""

from dataclasses import dataclass
from typing import Literal

from pytest_maremark.measuring.statistics.signs import sign_test
from pytest_maremark.record.decision import TestReason
from pytest_maremark.record.events import Test
from pytest_maremark.record.sides import witnesses_of

Way = Literal["alone", "in_order"]

STEADY_FAILURES = 4
"""With as many on the patch, and as many passes on the parent, a flake that both share is a chance of 1 in 128."""
CONVINCING_FAILURES = 7
"""The same where the patch also passes at times."""
ROUNDS_TO_COMPARE_COUNTS = 40
MAX_ROUNDS = 400


@dataclass
class Repeats:
    every_parent: list[Test]
    every_patch: list[Test]
    """The failure of the user's run comes first, as round 0."""
    reaches_a_change: bool

    @property
    def first(self) -> Test:
        return self.every_patch[0]

    @property
    def passed_on_retry(self) -> bool:
        """The question is then whether the parent needs a retry too, so every first attempt counts."""
        return self.first.status == "pass"

    def failures(self, lines: list[Test]) -> list[Test]:
        return [line for line in lines if line.status == "fail" or (line.failure and self.passed_on_retry)]

    def passes(self, lines: list[Test]) -> list[Test]:
        return [line for line in lines if line.status == "pass" and not (line.failure and self.passed_on_retry)]

    def witnesses(self, lines: list[Test]) -> set[str]:
        return {witness for line in self.failures(lines) for witness in witnesses_of(line)}

    @property
    def _parent_alone(self) -> list[Test]:
        return [line for line in self.every_parent if not line.in_order]

    @property
    def _patch_alone(self) -> list[Test]:
        return [line for line in self.every_patch if line.round and not line.in_order]

    @property
    def fails_alone(self) -> bool:
        return bool(self.failures(self._patch_alone))

    @property
    def _runs_alone_count(self) -> bool:
        """Not where they tell another story than the runs in order, as for want of the tests before it."""
        ordered = [line for line in self.every_parent if line.in_order]
        fails, passes = (bool(count(self._parent_alone)) for count in (self.failures, self.passes))
        if not ordered or (fails and passes):
            return True
        return fails and not self.passes(ordered) and not self.passes(self._patch_alone)

    @property
    def parent(self) -> list[Test]:
        return self._that_count(self.every_parent)

    @property
    def patch(self) -> list[Test]:
        return self._that_count(self.every_patch)

    def _that_count(self, lines: list[Test]) -> list[Test]:
        return lines if self._runs_alone_count else [line for line in lines if line.in_order or not line.round]

    @property
    def rounds_in_order(self) -> int:
        return sum(line.in_order for line in self.every_patch)

    @property
    def is_clear(self) -> bool:
        """Even alone, it has always failed on the patch and passed on the parent."""
        patch_always_fails = self.fails_alone and len(self.failures(self.every_patch)) == len(self.every_patch)
        return patch_always_fails and len(self.passes(self.every_parent)) == len(self.every_parent)

    @property
    def never_fails_again(self) -> bool:
        again = [*self.every_parent, *(line for line in self.every_patch if line.round)]
        return bool(self.rounds_in_order) and len(self.passes(again)) == len(again)

    @property
    def comes_and_goes(self) -> bool:
        ordered = [line for line in self.every_patch if line.in_order]
        return bool(self.passes(ordered) or (self.fails_alone and self.passes(self._patch_alone)))

    @property
    def shows_only_in_order(self) -> bool:
        ordered = [line for line in self.every_patch if line.in_order]
        return bool(self.passes(self._patch_alone) and self.failures(ordered)) and not self.comes_and_goes

    @property
    def may_be_excused(self) -> bool:
        return self.passed_on_retry or not self.reaches_a_change

    @property
    def says_something_else(self) -> bool:
        """Each side has one message of its own, as when a loop fails sooner at the same assertion."""
        sides = self.failures(self.parent), self.failures(self.patch)
        old, new = ({line.failure.message for line in side if line.failure} for side in sides)
        return len(old) == len(new) == 1 and old != new and min(map(len, sides)) > 1

    @property
    def reason(self) -> TestReason:
        parent, patch = self.parent, self.patch
        if not self.failures(parent):
            return "regression"
        if self.passed_on_retry:
            return "flaky"
        if self.witnesses(patch) - self.witnesses(parent):
            return "witness_mismatch"
        if not self.passes(parent):
            return "shared_variant" if self.reaches_a_change and self.says_something_else else "already_failing"
        # The first failure is why it was run again, so it is no evidence of a higher count.
        before, after = ({line.round for line in self.failures(side) if line.round} for side in (parent, patch))
        if sign_test(len(after - before), len(before - after)) < 0.05:
            return "failure_rate_increased"
        passes_in_order = all(any(line.in_order for line in self.passes(side)) for side in (parent, patch))
        return "flaky" if passes_in_order and not self.reaches_a_change else "shared_variant"

    def ways_to_learn_more(self) -> list[Way]:
        """Empty once further runs would not change the reason."""
        reason, rounds, patch_passes = self.reason, len(self.patch), bool(self.passes(self.patch))
        if reason in ("flaky", "failure_rate_increased") or len(self.every_patch) >= MAX_ROUNDS:
            return []
        if not patch_passes and not (self.passes(self.parent) and self.failures(self.parent)):
            may_be_a_flake = reason == "already_failing" and self.may_be_excused
            enough = CONVINCING_FAILURES if may_be_a_flake else STEADY_FAILURES
            return [] if rounds >= enough else ["alone"] if self._runs_alone_count else ["in_order"]
        if reason in ("regression", "witness_mismatch"):
            known = self.witnesses(self.parent)
            own = [line for line in self.failures(self.patch) if witnesses_of(line) - known]
            return [] if len(own) >= CONVINCING_FAILURES else ["alone", "in_order"]
        if rounds >= ROUNDS_TO_COMPARE_COUNTS:
            return []
        return ["alone"] if self._runs_alone_count and self.reaches_a_change else ["in_order"]

    @property
    def is_rejected(self) -> bool:
        rejects = self.reason in ("regression", "witness_mismatch", "failure_rate_increased")
        return rejects and not self.ways_to_learn_more()
