"""The one table of reasons: what each decides, what it means in plain words, and how a ticket may cover it.

docs/reasons.md is made from this table, with `python -m pytest_maremark.report.reasons_page`.

A *finding* is one judgement in a decision, and a *ticket* is a person's signed acceptance of findings that would block
(`decision.py`). A *witness* tells one failure from another (`runner/items/witness.py`).
"""

from typing import Literal, NamedTuple

from .decision import Cover, Finding, Ruling

_HEADROOM = 1.03
"""A ticket allows this factor above the signed interval, so that a rerun of the same slowdown stays covered."""

_HEADROOM_OF_A_SEARCH = 4
"""A ticket for what the search of costs found allows this factor, since the next may come upon another test or input.

Such a ticket is bound to all of the patch's code.
"""

_MAX_COVERED_RATIO = 1e30
"""A ticket with a larger `max_ratio` could not be read back."""

_RATIO_DECIMALS = 3
"""A ticket's `max_ratio` is rounded to this many places, since people read it."""


class Reason(NamedTuple):
    """One row of the table."""

    ruling: Ruling | None
    """None has no effect on the decision. The table of a kind of check may rule otherwise in a case that it knows."""
    meaning: str
    ticket: Literal["up_to_a_ratio", "same_witnesses", "if_it_asks_a_person", "always"] = "if_it_asks_a_person"
    """How a ticket may cover a finding with this reason.

    up_to_a_ratio          whatever its ruling, for as long as the rise stays within the ratio that was signed
    always                 whatever its ruling
    if_it_asks_a_person    only if its ruling is `spec_review` or `propose_freeze`
    same_witnesses         likewise, and only for as long as the check fails in the ways that were signed
    """


REASONS = {
    # These reasons reject the patch.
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
    "behaviour_changed": Reason(
        "reject", "The patch was declared a refactoring, and answers this call differently.", "always"
    ),
    # This reason leaves the decision incomplete.
    "undecided": Reason("incomplete", "The time allowed did not rule out a large slowdown."),
    # These reasons ask a person to review the patch.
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
    # These reasons ask a person to accept a failure that both sides have.
    "shared_variant": Reason(
        "propose_freeze", "Both sides sometimes fail alike, and the patch may bear on it.", "same_witnesses"
    ),
    "already_failing": Reason(
        "propose_freeze",
        "It fails here, and always alike on the parent. So it cannot be judged, and a person is asked.",
        "same_witnesses",
    ),
    # These reasons accept the patch.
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
    # These reasons are only listed.
    "inconclusive": Reason(None, "A large slowdown is ruled out, but one just past the margin is not."),
    "unpaired": Reason(
        None, "The two times were not taken side by side, so the machine's drift may be all that differs."
    ),
    "trade": Reason(None, "Its first call is slower, and later calls are faster."),
    "not_run": Reason(None, "It was skipped."),
    "costs_less": Reason(None, "The same call costs less on the patch."),
    "behaviour_differs": Reason(None, "The patch answers this call differently. That may well be meant."),
    "old_test_fails": Reason(
        None,
        "It was edited, removed or skipped. Its old version passes on the parent, and fails on the patch. "
        "That rejects a refactoring. Under --maremark-strict it needs a review if nothing tests the change now.",
        "always",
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
    cover = Cover(id=finding.name, reason=finding.reason, bound_to=finding.bound_to)
    rule = REASONS[finding.reason].ticket
    if rule == "up_to_a_ratio":
        cover.max_ratio = _ratio_to_allow(finding)
        return None if cover.max_ratio is None else cover
    if rule == "same_witnesses":
        cover.witnesses = getattr(finding, "witnesses", [])
    asks_a_person = finding.decision in ("spec_review", "propose_freeze")
    return cover if asks_a_person or rule == "always" else None


def _ratio_to_allow(finding: Finding) -> float | None:
    """Returns the upper end of the finding's interval, or else its ratio, with headroom. It is None without either."""
    measured_ratio: float | None = getattr(finding, "high", None) or getattr(finding, "ratio", None)
    if not measured_ratio:
        return None
    comes_from_the_search_of_costs = bool(getattr(finding, "subject", ""))
    headroom = _HEADROOM_OF_A_SEARCH if comes_from_the_search_of_costs else _HEADROOM
    return round(min(measured_ratio * headroom, _MAX_COVERED_RATIO), _RATIO_DECIMALS)
