"""The one table of reasons: what each decides, what it means in plain words, and how a ticket may cover it."""

from typing import Literal, NamedTuple

from .decision import Cover, Finding, Ruling

_HEADROOM = 1.03
"""A ticket allows this much above the signed interval, so that a rerun of the same slowdown stays covered."""
_HEADROOM_OF_A_SEARCH = 4
"""The next search of costs may come upon another test or input. Its ticket is bound to all of the patch's code."""


class Reason(NamedTuple):
    ruling: Ruling | None
    """None has no effect on the decision. A kind's own table may rule otherwise for a case that it can tell apart."""
    meaning: str
    ticket: Literal["up_to_a_ratio", "same_witnesses", "if_it_asks_a_person"] = "if_it_asks_a_person"


REASONS = {
    "invalid": Reason("reject", "It failed, or gave a wrong result, so it has no time."),
    "over_max_ratio": Reason("reject", "One implementation is past the limit that the test sets for it."),
    "new_property_failed": Reason("reject", "It is new, and fails."),
    "regression": Reason("reject", "It fails on the patch, and never did on the parent."),
    "witness_mismatch": Reason(
        "reject", "Both sides fail, but the patch also fails in a way that the parent does not."
    ),
    "stable_miss": Reason("reject", "It fails on every seed, on both sides."),
    "failure_rate_increased": Reason("reject", "Both sides fail alike, and the patch more often."),
    "new_test_failed": Reason("reject", "It is new, and fails."),
    "collection_failed": Reason("reject", "The module does not load."),
    "session_failed": Reason(
        "reject",
        "No test failed but pytest did, as below a floor on coverage. If the parent does too, a person is asked.",
    ),
    "slower": Reason("reject", "It takes longer on the patch, by more than the margin.", "up_to_a_ratio"),
    "more_memory": Reason("reject", "Its peak allocation grew by more than the margin for memory.", "up_to_a_ratio"),
    "costs_more": Reason(
        "reject", "The same call costs more on the patch. A rise below the limit is only listed.", "up_to_a_ratio"
    ),
    "undecided": Reason("incomplete", "The time allowed did not rule out a large slowdown."),
    "not_compared": Reason("spec_review", "The parent gave no time that this one can be held against."),
    "benchmark_removed": Reason("spec_review", "The parent has it, and the patch does not."),
    "benchmark_skipped": Reason("spec_review", "It ran on the parent, and is skipped now."),
    "newly_unsupported": Reason("spec_review", "An implementation that ran on the parent is now excused."),
    "inputs_changed": Reason("spec_review", "The two sides give it different inputs."),
    "result_changed": Reason("spec_review", "It returns something else on the patch."),
    "spec_changed": Reason("spec_review", "The test, or something that it checks with, was edited."),
    "property_removed": Reason("spec_review", "It ran on the parent, and now it does not, or only in part."),
    "parent_collection_failed": Reason(
        "spec_review", "The module does not load on the parent, so its checks cannot be compared."
    ),
    "settings_changed": Reason("spec_review", "A setting that decides what passes was changed."),
    "pins_not_tested": Reason("spec_review", "The patch changes a pin that the gate cannot install for either side."),
    "dependency_dropped": Reason(
        "spec_review", "The patch no longer asks for this package, and its code still imports it."
    ),
    "shared_file": Reason(
        "spec_review", "The patch's code left state outside its tree, in a file or a server, and both sides read it."
    ),
    "shared_variant": Reason(
        "propose_freeze", "Both sides sometimes fail alike, and the patch may bear on it.", "same_witnesses"
    ),
    "already_failing": Reason(
        "propose_freeze",
        "It fails here, and always alike on the parent. So it cannot be judged, and a person is asked.",
        "same_witnesses",
    ),
    "faster": Reason("accept", "It takes less time on the patch, by more than the margin."),
    "equivalent": Reason("accept", "Its time moved by less than the margin, either way."),
    "not_slower": Reason("accept", "A slowdown past the margin is ruled out. It may be faster."),
    "values_kept": Reason("accept", "It is not timed, and the value that it returns did not rise by enough to block."),
    "unaffected": Reason("accept", "It passed, and provably runs or reads nothing that the patch changed."),
    "new_benchmark": Reason("accept", "It cannot run on the parent, so there is nothing to compare."),
    "both_pass": Reason("accept", "It passes on both sides."),
    "new_property": Reason("accept", "It is new, and passes."),
    "parent_fail_cleared": Reason("accept", "It fails on the parent, and passes now."),
    "passed": Reason("accept", "It passes."),
    "fails_on_parent": Reason("accept", "It passes here and fails on the parent's code, as the test of a fix should."),
    "inconclusive": Reason(None, "A large slowdown is ruled out, but one just past the margin is not."),
    "unpaired": Reason(
        None, "The two times were not taken side by side, so the machine's drift may be all that differs."
    ),
    "trade": Reason(None, "Its first call is slower, and later calls are faster."),
    "not_run": Reason(None, "It was skipped."),
    "costs_less": Reason(None, "The same call costs less on the patch."),
    "old_test_fails": Reason(
        None, "It was edited and passes. Its old version passes on the parent, and fails on the patch."
    ),
    "flaky": Reason(
        None, "It sometimes fails on both sides and runs nothing that changed, or both sides need a retry."
    ),
    "test_skipped": Reason(
        None, "It ran on the parent, and is skipped now. It needs a review unless an edit to its module explains that."
    ),
    "test_removed": Reason(None, "An edit to its module has removed it."),
}


def cover_for(finding: Finding) -> Cover | None:
    """Returns what a ticket would say of this finding, or None if no ticket may cover it."""
    cover, rule = (
        Cover(id=finding.name, reason=finding.reason, bound_to=finding.bound_to),
        REASONS[finding.reason].ticket,
    )
    if rule == "up_to_a_ratio":
        ratio = getattr(finding, "high", None) or getattr(finding, "ratio", None)
        headroom = _HEADROOM_OF_A_SEARCH if getattr(finding, "subject", "") else _HEADROOM
        cover.max_ratio = ratio and round(min(ratio * headroom, 1e30), 3)
        return cover if ratio else None
    if rule == "same_witnesses":
        cover.witnesses = getattr(finding, "witnesses", [])
    return cover if finding.decision in ("spec_review", "propose_freeze") else None
