"""All the runs of a test that failed in the user's run, and what they show. Nothing here has any effect.

That failure stands. It is excused only as a flake, which means that both trees pass and fail alike, and that the test
reaches no change.

A test is run again in two ways. *Alone*, a session has only the failed tests, which is quick. *In order*, it also has
all that came before them, which is faithful. The runs alone are left out where they tell another story.

A *witness* tells one failure from another. For an exception, it is the type and a digest of where it was raised.
"""

from dataclasses import dataclass
from typing import Literal

from pytest_maremark.measuring.statistics.signs import sign_test
from pytest_maremark.record.decision import TestReason
from pytest_maremark.record.events import Test
from pytest_maremark.record.sides import witnesses_of

Way = Literal["alone", "in_order"]

_STEADY_FAILURES = 4
"""A test that always fails on the patch is settled after this many runs.

With as many passes on the parent, the chance that it is a flake which both trees share is 1 in 128.
"""

_CONVINCING_FAILURES = 7
"""This many failures do the same where the patch also passes at times, or where an old failure may be a flake."""

_ROUNDS_TO_COMPARE_COUNTS = 40
"""Where both trees fail alike at times, this many rounds are spent on seeing whether the patch fails more often."""

MAX_ROUNDS = 400
"""No test is run more often than this on a tree, even if the budget would allow it."""

_SIGNIFICANCE = 0.05
"""The patch fails more often than the parent if the sign test gives a probability below this."""


@dataclass
class Repeats:
    """The results of one failed test on the parent and on the patch. A round gives one result on each."""

    every_parent: list[Test]
    every_patch: list[Test]
    """The failure of the user's run comes first, as round 0."""
    reaches_a_change: bool

    # What counts as a pass, and what as a failure.

    @property
    def first_failure(self) -> Test:
        return self.every_patch[0]

    @property
    def passed_on_retry(self) -> bool:
        """Whether a plugin ran the test again in the user's run, and it passed then.

        The question is then whether the parent needs a retry too, so every first attempt that fails counts.
        """
        return self.first_failure.status == "pass"

    def failures(self, lines: list[Test]) -> list[Test]:
        """Returns the lines that count as failures. If `passed_on_retry`, a pass that needed a retry is one too."""
        return [line for line in lines if line.status == "fail" or self._counts_a_failed_attempt(line)]

    def passes(self, lines: list[Test]) -> list[Test]:
        """Returns the lines that passed, without those that `failures` counts."""
        return [line for line in lines if line.status == "pass" and not self._counts_a_failed_attempt(line)]

    def _counts_a_failed_attempt(self, line: Test) -> bool:
        return bool(line.failure) and self.passed_on_retry

    def witnesses(self, lines: list[Test]) -> set[str]:
        """Returns the witnesses of all the failures among these lines."""
        witnesses: set[str] = set()
        for line in self.failures(lines):
            witnesses |= witnesses_of(line)
        return witnesses

    # Which runs count.

    @property
    def _parent_alone(self) -> list[Test]:
        return [line for line in self.every_parent if not line.in_order]

    @property
    def _parent_in_order(self) -> list[Test]:
        return [line for line in self.every_parent if line.in_order]

    @property
    def _patch_alone(self) -> list[Test]:
        """The patch's runs alone. They leave out the first failure, which came after other tests."""
        return [line for line in self.every_patch if line.round and not line.in_order]

    @property
    def _patch_in_order(self) -> list[Test]:
        return [line for line in self.every_patch if line.in_order]

    @property
    def _runs_alone_count(self) -> bool:
        """Whether the runs alone are evidence.

        They are not where they may tell another story than the runs in order, as when the test fails for want of the
        tests before it.
        """
        if not self._parent_in_order:
            return True
        if not self.failures(self._parent_alone):
            return False
        is_flaky_alone = bool(self.passes(self._parent_alone))
        passes_elsewhere = bool(self.passes(self._parent_in_order) or self.passes(self._patch_alone))
        return is_flaky_alone or not passes_elsewhere

    @property
    def counted_parent(self) -> list[Test]:
        """The parent's runs that are evidence."""
        return self._counted(self.every_parent)

    @property
    def counted_patch(self) -> list[Test]:
        """The patch's runs that are evidence."""
        return self._counted(self.every_patch)

    def _counted(self, lines: list[Test]) -> list[Test]:
        if self._runs_alone_count:
            return lines
        return [line for line in lines if line.in_order or line.round == 0]

    # What the runs show.

    @property
    def rounds_in_order(self) -> int:
        return len(self._patch_in_order)

    @property
    def fails_alone(self) -> bool:
        """Whether it has failed on the patch without the tests before it."""
        return bool(self.failures(self._patch_alone))

    @property
    def is_clear(self) -> bool:
        """Whether it has always failed on the patch, even alone, and always passed on the parent."""
        patch_always_fails = len(self.failures(self.every_patch)) == len(self.every_patch)
        parent_always_passes = len(self.passes(self.every_parent)) == len(self.every_parent)
        return self.fails_alone and patch_always_fails and parent_always_passes

    @property
    def never_fails_again(self) -> bool:
        """Whether every run after the first failure has passed on both trees, and one of them was in order."""
        later_on_the_patch = [line for line in self.every_patch if line.round]
        later_runs = [*self.every_parent, *later_on_the_patch]
        return self.rounds_in_order > 0 and len(self.passes(later_runs)) == len(later_runs)

    @property
    def is_intermittent(self) -> bool:
        """Whether it has both failed and passed on the patch in the same setting. The first failure was in order."""
        passes_in_order = bool(self.passes(self._patch_in_order))
        passes_alone = bool(self.passes(self._patch_alone))
        return passes_in_order or (self.fails_alone and passes_alone)

    @property
    def fails_only_in_order(self) -> bool:
        """Whether, on the patch, it always passes alone and always fails after the tests before it."""
        passes_alone = bool(self.passes(self._patch_alone))
        fails_in_order = bool(self.failures(self._patch_in_order))
        return passes_alone and fails_in_order and not self.is_intermittent

    @property
    def may_be_excused(self) -> bool:
        """Whether further runs could ever show it to be `flaky`."""
        return self.passed_on_retry or not self.reaches_a_change

    @property
    def has_another_message(self) -> bool:
        """Whether each side repeats one message of its own, as when a loop fails sooner at the same assertion."""
        parent_failures = self.failures(self.counted_parent)
        patch_failures = self.failures(self.counted_patch)
        parent_messages = {line.failure.message for line in parent_failures if line.failure}
        patch_messages = {line.failure.message for line in patch_failures if line.failure}
        both_fail_repeatedly = len(parent_failures) > 1 and len(patch_failures) > 1
        each_has_one_message = len(parent_messages) == 1 and len(patch_messages) == 1
        return both_fail_repeatedly and each_has_one_message and parent_messages != patch_messages

    # The verdict, and whether it is final.

    @property
    def reason(self) -> TestReason:
        """The reason that the runs so far give. The first row that matches decides."""
        parent = self.counted_parent
        patch = self.counted_patch
        if not self.failures(parent):
            return "regression"
        if self.passed_on_retry:
            return "flaky"
        if self.witnesses(patch) - self.witnesses(parent):
            return "witness_mismatch"
        if not self.passes(parent):
            if self.reaches_a_change and self.has_another_message:
                return "shared_variant"
            return "already_failing"
        if self._patch_fails_more_often:
            return "failure_rate_increased"
        both_pass_in_order = self._has_a_pass_in_order(parent) and self._has_a_pass_in_order(patch)
        if both_pass_in_order and not self.reaches_a_change:
            return "flaky"
        return "shared_variant"

    @property
    def _patch_fails_more_often(self) -> bool:
        # Round 0 is left out. Its failure is why the test was run again, so it is no evidence of a higher rate.
        parent_rounds = {line.round for line in self.failures(self.counted_parent) if line.round}
        patch_rounds = {line.round for line in self.failures(self.counted_patch) if line.round}
        only_the_patch_fails = len(patch_rounds - parent_rounds)
        only_the_parent_fails = len(parent_rounds - patch_rounds)
        return sign_test(only_the_patch_fails, only_the_parent_fails) < _SIGNIFICANCE

    def _has_a_pass_in_order(self, lines: list[Test]) -> bool:
        return any(line.in_order for line in self.passes(lines))

    def ways_to_learn_more(self) -> list[Way]:
        """Returns the ways in which the test is still worth running. There are none once its reason is settled."""
        reason = self.reason
        if reason in ("flaky", "failure_rate_increased") or len(self.every_patch) >= MAX_ROUNDS:
            return []
        parent = self.counted_parent
        patch = self.counted_patch
        rounds = len(patch)

        # Neither tree has varied, so it only has to stay that way for long enough.
        parent_varies = bool(self.passes(parent) and self.failures(parent))
        if not self.passes(patch) and not parent_varies:
            may_be_a_flake = reason == "already_failing" and self.may_be_excused
            enough_rounds = _CONVINCING_FAILURES if may_be_a_flake else _STEADY_FAILURES
            if rounds >= enough_rounds:
                return []
            return ["alone"] if self._runs_alone_count else ["in_order"]

        # A tree varies, so the parent may yet show the failure that only the patch has had so far.
        if reason in ("regression", "witness_mismatch"):
            parent_witnesses = self.witnesses(parent)
            new_failures = [line for line in self.failures(patch) if witnesses_of(line) - parent_witnesses]
            if len(new_failures) >= _CONVINCING_FAILURES:
                return []
            return ["alone", "in_order"]

        # Both trees fail alike, so the question is how often. Only runs in order can still excuse the test.
        if rounds >= _ROUNDS_TO_COMPARE_COUNTS:
            return []
        return ["alone"] if self._runs_alone_count and self.reaches_a_change else ["in_order"]

    @property
    def is_rejected(self) -> bool:
        """Whether the test rejects the patch, and no further run would change that."""
        rejects = self.reason in ("regression", "witness_mismatch", "failure_rate_increased")
        return rejects and not self.ways_to_learn_more()
