"""The lines of the record that say whether an implementation is right, and on which input it is not.

An `Examination` holds one call of each implementation on one input (see `oracles.py`). An implementation has a *fault*
there if it is wrong, and is *excused* if it declared the input unsupported or its result expected to differ.
"""

from pytest_maremark.record import events
from pytest_maremark.record.text import clip, show

from .oracles import Examination
from .shrinking import Counterexample

_MAX_SHRINK_STEP_CHARACTERS = 200
"""A line shows at most this much of each input on the way to the smallest, since there can be many of them."""

_STATUS_OF_EXCUSED_OUTCOME: dict[str, events.ValidationStatus] = {
    "unsupported": "unsupported",
    "expected_difference": "expected_difference",
}


def validation_line(
    case: str, name: str, dataset: int, examination: Examination, oracle_kind: str
) -> events.Validation:
    """Returns the line for one implementation on one dataset, whether it is right or not."""
    outcome = examination.excused.get(name) or examination.calls[name].outcome
    fault = examination.faults.get(name)
    status: events.ValidationStatus
    if fault:
        status = "invalid"
    elif name in examination.excused:
        status = _STATUS_OF_EXCUSED_OUTCOME[outcome.kind]
    else:
        status = "valid"
    return events.Validation(
        case=case,
        implementation=name,
        dataset_id=dataset,
        status=status,
        oracle=fault.oracle if fault else oracle_kind,
        actual_kind=outcome.kind,
        reason=clip(fault.reason if fault else outcome.detail),
    )


def failure_line(case: str, name: str, dataset: int, counterexample: Counterexample) -> events.ValidationFailure:
    """Returns the line that shows the smallest input on which an implementation is wrong, and what it did there."""
    fault = counterexample.fault
    outcome = fault.outcome
    return events.ValidationFailure(
        case=case,
        implementation=name,
        dataset_id=dataset,
        oracle=fault.oracle,
        actual_kind=outcome.kind,
        reason=clip(fault.reason),
        expected=fault.expected,
        actual=show(outcome.value) if outcome.has_value else clip(outcome.detail),
        step_id=fault.step,
        exit_code=outcome.exit_code,
        signal=outcome.signal,
        stdout=outcome.stdout,
        stderr=outcome.stderr,
        original_fingerprint=counterexample.original_fingerprint,
        minimal_fingerprint=counterexample.inputs.fingerprint,
        minimal_input=clip(str(counterexample.inputs)),
        shrink_path=[clip(shown_input, _MAX_SHRINK_STEP_CHARACTERS) for shown_input in counterexample.path],
    )
