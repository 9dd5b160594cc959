"""The words and the evidence in the finding on a property. Nothing here changes a reason or a ruling.

A *witness* tells one failure from another. For an exception, it is the type and a digest of where it was raised.

An `OldSpec` says how the parent's version of a property fares on the patch's code (`review.py`). A *predicate* is a
function of the code whose result a property asserts (`predicates.py`).
"""

from typing import NamedTuple

from pytest_maremark.record.decision import PropertyFinding
from pytest_maremark.record.events import Example, OldSpec, Property
from pytest_maremark.record.sides import PropertyRun, in_words, remark_on_a_fix, witnesses_of

from .differences import changed_helpers, failed_seeds, lost_assertion, lost_subtests, seeds_drawn_differently

_MAX_NAMED_FUNCTIONS = 3
"""A remark names at most this many functions that no longer run, so that it stays short."""

_MAX_CHOICES_IN_A_COMMAND = 400
"""A command holds a failing input of up to this many characters. With more, it would bury the rest of the verdict."""

_MAX_NAMED_HELPERS = 5
"""A remark names at most this many changed helpers, for the same reason."""


class TellingFailure(NamedTuple):
    """The result of one failing seed, and the one of its witnesses that is to be shown."""

    line: Property
    witness: str


def telling_failure(parent: PropertyRun | None, patch: PropertyRun) -> TellingFailure:
    """Returns the failure of the patch that is most clearly its own, with the witness that shows it.

    A witness that the parent lacks counts most, and then a seed on which the parent does not fail.
    """
    parent_witnesses = parent.witnesses if parent else set()
    parent_seeds = failed_seeds(parent) if parent else set()

    def rank_of_failure(line: Property) -> tuple[bool, bool]:
        return witnesses_of(line) <= parent_witnesses, line.seed in parent_seeds

    failure = min(patch.failures, key=rank_of_failure)

    def rank_of_witness(witness: str) -> tuple[bool, bool, str]:
        # The line's main witness is preferred, since the message and the traceback belong to it.
        return witness in parent_witnesses, witness != failure.witness, witness

    return TellingFailure(failure, min(witnesses_of(failure), key=rank_of_witness))


def explain(
    finding: PropertyFinding, parent: PropertyRun, patch: PropertyRun, old_spec: OldSpec | None, other_inputs: str
) -> None:
    """Fills in why the finding has its reason. `other_inputs` says how the draws differ, if that is the reason."""
    if other_inputs:
        finding.detail = f"the same spec is given other inputs: {other_inputs}"
        return
    if finding.reason in ("both_pass", "unaffected"):
        if old_spec:
            finding.detail = "its spec only asks for more"
        return

    remarks = []
    if patch.failures:
        remarks += _add_failures(finding, parent, patch)
    elif patch.skips:
        first_skip = min(patch.skips, key=lambda line: line.seed)
        remarks.append(f"{first_skip.kind} on {len(patch.skips)} seeds: {first_skip.reason}".removesuffix(": "))
    elif finding.reason == "parent_fail_cleared":
        remarks.append("take a second look: did the patch mean to fix this?")
    elif finding.reason == "property_removed":
        remarks.append(lost_subtests(parent, patch) or lost_assertion(parent, patch))

    helpers = changed_helpers(parent.plan, patch.plan)
    if finding.reason == "spec_changed" and helpers:
        remarks.append(f"what it checks with has changed: {', '.join(helpers[:_MAX_NAMED_HELPERS])}")
    elif old_spec is not None:
        remarks.append(_remark_on_the_old_version(old_spec))
    finding.detail = _joined(*remarks)


def _add_failures(finding: PropertyFinding, parent: PropertyRun, patch: PropertyRun) -> list[str]:
    """Puts the evidence of the patch's failures into the finding, and returns the remarks on them."""
    parent_seeds = failed_seeds(parent)
    finding.witnesses = sorted(patch.witnesses)
    finding.patch_only_seeds = [line.seed for line in patch.failures if line.seed not in parent_seeds]
    shown, witness = telling_failure(parent, patch)
    if shown.failure:
        finding.reproduce = [shown.failure.replay_command, *shown.failure.replay_arguments]
        finding.account = shown.failure.account

    # A line has the place and the message of its main witness only.
    failure_of_the_witness = shown.failure if witness == shown.witness else None
    remarks = [in_words(witness, failure_of_the_witness)]
    if finding.reason == "stable_miss":
        remarks.append("it was already failing, so mend it, or mark it xfail")
    if finding.reason == "regression" and failed_seeds(patch).intersection(seeds_drawn_differently(parent, patch)):
        remarks.append("the two sides drew different inputs, so the bug may be older than the patch")
    return remarks


def _remark_on_the_old_version(old_spec: OldSpec) -> str:
    """Says how the parent's version of the property, or of its predicates, fares on the patch's code."""
    seeds = old_spec.passed + old_spec.failed
    if old_spec.predicates:
        if seeds:
            outcome = f"fails on {old_spec.failed} of {seeds} seeds: {old_spec.detail}"
        else:
            outcome = f"does not run: {old_spec.detail}"
        return f"with the parent's {', '.join(old_spec.predicates)}, it {outcome.removesuffix(': ')}"
    if old_spec.failed:
        return f"the old version fails on the patch's code, on {old_spec.failed} of {seeds} seeds: {old_spec.detail}"
    if old_spec.passed:
        return "the old version still passes on the patch's code, on every seed"
    return f"the old version cannot run on the patch's code: {old_spec.detail}"


def add_example(finding: PropertyFinding, example: Example) -> None:
    """Adds the smallest input that fails, and how it fared when it was run again."""
    finding.example = example.input
    finding.paste = example.paste
    first_line_of_the_message = example.message.partition("\n")[0]
    finding.assertion = _joined(example.assertion, first_line_of_the_message, separator="\n")
    if example.repeats:
        always_fails = example.failed_on_patch == example.repeats
        behaviour = "follows the input" if always_fails else "comes and goes"
        finding.repeats = (
            f"the failure {behaviour}: {example.failed_on_patch} of {example.repeats} repeats fail on the patch, "
            f"{example.failed_on_parent} on the parent"
        )
        if always_fails and 0 < len(example.choices) <= _MAX_CHOICES_IN_A_COMMAND:
            finding.reproduce = _with_the_input(finding.reproduce, example.choices)


def _with_the_input(command: list[str], choices: str) -> list[str]:
    """Returns the command with the failing input in place of the pool of literals that it was drawn from.

    The pool is named by commits or by a file, which only the machine that ran the gate may have.
    """
    return [f"--maremark-input={choices}" if word.startswith("--maremark-constants=") else word for word in command]


def add_credit_for_a_fix(finding: PropertyFinding, cause_on_the_parent: str) -> None:
    """Says first of all that the property, which passes, fails on the parent's code."""
    finding.detail = _joined(remark_on_a_fix(cause_on_the_parent), finding.detail)


def add_lost_functions(finding: PropertyFinding, functions: list[str]) -> None:
    """Adds the functions that the property ran on the parent, and no longer runs."""
    finding.no_longer_runs = functions
    remark = f"it no longer runs {', '.join(functions[:_MAX_NAMED_FUNCTIONS])}"
    if len(functions) > _MAX_NAMED_FUNCTIONS:
        remark += " and more"
    finding.detail = _joined(finding.detail, remark)


def _joined(*texts: str, separator: str = "; ") -> str:
    return separator.join(text for text in texts if text)
