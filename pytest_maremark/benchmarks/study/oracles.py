"""Deciding whether each implementation is right on one input.

There are three kinds of oracle, and their names are stored in the record:

    reference   each result must equal that of the function which the test gave as `oracle=`
    baseline    each result must equal that of the first implementation which has one
    relation    the test's `relation=` must hold for each two results

The test's `check=` replaces equality in the first two. A relation can also come on top of either of them.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_maremark.benchmarks.implementations import Implementation, Stateful, Steps
from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.measuring.timing.outcomes import Outcome
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.values.equality import difference
from pytest_maremark.measuring.values.plain_data import fresh_copy, is_array
from pytest_maremark.record.text import show, show_error

from .calling import Caller, arguments_as_result, declared_reason

_MAX_SHOWN_CHARACTERS = 200
"""A reason that quotes two results shows at most this much of each, so that it stays readable."""

Predicate = Callable[[Any, Any], object]
"""This is a test's `check=` or `relation=`."""


@dataclass
class Fault:
    """How one implementation is wrong on one input."""

    oracle: str
    """This is `reference`, `baseline` or `relation`, or empty where there was no result to compare."""
    reason: str
    outcome: Outcome
    expected: str = ""
    step: int | None = None
    """A `stateful` implementation first went wrong at this step."""
    partner: str | None = None
    """It takes this other implementation to show the fault."""

    @property
    def failure_mode(self) -> tuple[object, ...]:
        """Is equal for two faults that fail in the same way, whatever their inputs."""
        return (self.oracle, *self.outcome.way)


@dataclass
class Examination:
    """What one call of each implementation on one input has shown. The keys are the implementations' names."""

    calls: dict[str, Call] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)
    excused: dict[str, Outcome] = field(default_factory=dict)
    """These do not support the input, or differ as they have declared. They are neither wrong nor timed."""
    reference: Call | None = None
    """The others are compared with this call, of the test's oracle or of the baseline."""
    reference_name: str | None = None
    """This is set only if the reference is one of the implementations."""

    @property
    def valid(self) -> list[str]:
        return [name for name in self.calls if name not in self.faults and name not in self.excused]

    @property
    def elapsed_ns(self) -> int:
        """Says how long it takes to call each implementation once."""
        return sum(call.elapsed_ns for call in self.calls.values())


class OracleFailed(Exception):
    """The reference itself has no value for this input."""


class _Mismatch(NamedTuple):
    """Why two results differ, and at which step if the implementation is `stateful`."""

    reason: str
    step: int | None


@dataclass
class Oracles:
    """Calls the implementations of one benchmark, and judges them by what the test gave to judge them with."""

    implementations: Mapping[str, Implementation]
    caller: Caller
    oracle: Implementation | None = None
    check: Predicate | None = None
    relation: Predicate | None = None

    @property
    def kind(self) -> str:
        """Names the kind of oracle. It is empty for a single implementation with nothing to compare it with."""
        if self.oracle:
            return "reference"
        if len(self.implementations) == 1:
            return ""
        if self.relation and not self.check:
            return "relation"
        return "baseline"

    def examine(self, inputs: Inputs, only: Iterable[str | None] | None = None, *, drawn: bool = False) -> Examination:
        """Calls each implementation, or those named in `only`, on its own copy of the inputs, and judges the calls.

        `drawn` says that Hypothesis drew the inputs. Those are never timed, so on them it is right to raise what the
        reference raises.
        """
        examination = Examination()
        if self.oracle:
            examination.reference = self.caller.call(self.oracle, inputs.private_copy())
            outcome = examination.reference.outcome
            if not outcome.has_value and not drawn:
                raise OracleFailed(f"the oracle has no result: {outcome}") from outcome.error
        wanted_names = set(self.implementations if only is None else only)
        for name, implementation in self.implementations.items():
            if name in wanted_names:
                call = self.caller.call(implementation, inputs.private_copy())
                self._add_call(examination, name, call, inputs, drawn=drawn)
        if self.relation:
            self._check_relation(examination, self.relation, inputs)
        return examination

    def _add_call(self, examination: Examination, name: str, call: Call, inputs: Inputs, *, drawn: bool) -> None:
        """Excuses the call, or makes it the baseline, or judges it."""
        examination.calls[name] = call
        if call.outcome.kind == "unsupported":
            examination.excused[name] = call.outcome
            return
        lacks_a_baseline = self.kind == "baseline" and examination.reference is None
        if lacks_a_baseline and _can_be_baseline(call, drawn):
            examination.reference = call
            examination.reference_name = name
            return
        fault = self.fault_against_reference(examination, call, drawn=drawn)
        if fault:
            self._blame_or_excuse(examination, name, fault, inputs)

    def fault_against_reference(self, examination: Examination, call: Call, *, drawn: bool = False) -> Fault | None:
        """Returns how the call differs from the examination's reference. Without one, only a failure is a fault."""
        reference = examination.reference
        outcome = call.outcome
        if reference is None:
            if outcome.has_value:
                return None
            return Fault("", str(outcome), outcome, step=outcome.step)
        fails_like_reference = not reference.outcome.has_value and reference.outcome.way == outcome.way
        if drawn and fails_like_reference:
            return None
        mismatch = self._mismatch_of_results(reference, call)
        if mismatch is None:
            if outcome.has_value:
                return None
            reason = str(outcome) if outcome.step is None else f"step {outcome.step}: {outcome}"
            mismatch = _Mismatch(reason, outcome.step)
        expected = show(reference.result) if reference.outcome.has_value else str(reference.outcome)
        return Fault(self.kind, mismatch.reason, outcome, expected, mismatch.step, partner=examination.reference_name)

    def fault_of_later_call(self, examination: Examination, name: str, call: Call) -> Fault | None:
        """Judges a further call of one implementation, by the reference and by the others' first results."""
        fault = self.fault_against_reference(examination, call)
        return fault or self._fault_against_relation(examination, name, call)

    def fault_of_timed_output(
        self, examination: Examination, name: str, output: Any, values: list[Any]
    ) -> Fault | None:
        """Judges what a timed call returned. `values` are its arguments, as it left them."""
        first_call = examination.calls[name]
        if isinstance(self.implementations[name].function, Stateful):
            output = Steps(output)
        call = Call(Outcome("value", output), changed_arguments=first_call.changed_arguments)
        if output is None:
            call.in_place = fresh_copy(arguments_as_result(values))
        return self.fault_of_later_call(examination, name, call)

    def _mismatch_of_results(self, reference: Call, call: Call) -> _Mismatch | None:
        """Compares whatever results the call has with the reference's. A call that has none shows no mismatch."""
        outcome = call.outcome
        if not reference.outcome.has_value:
            if outcome.has_value:
                return _Mismatch(f"expected it to fail ({reference.outcome}), got {outcome}", outcome.step)
            return None
        if isinstance(outcome.value, Steps):  # A call that failed has the steps before its failure.
            return self._mismatch_of_steps(reference.result, outcome.value, has_finished=outcome.has_value)
        if not outcome.has_value:
            return None
        reason = self._difference(reference.result, call.result)
        if reason is None:
            return None
        # A function that works in place may find nothing to change. Its arguments are its result all the same.
        may_work_in_place = call.result is None and reference.result is not None and call.in_place is not None
        if may_work_in_place and not self._difference(reference.result, call.in_place):
            return None
        return _Mismatch(reason, outcome.step)

    def _mismatch_of_steps(self, expected: Any, actual: Steps, *, has_finished: bool) -> _Mismatch | None:
        if not isinstance(expected, list | tuple):
            return _Mismatch("the reference must give a list with the result of each step", step=None)
        for step, (expected_result, actual_result) in enumerate(zip(expected, actual, strict=False)):
            reason = self._difference(expected_result, actual_result)
            if reason:
                return _Mismatch(f"step {step}: {reason}", step)
        if has_finished and len(expected) != len(actual):
            return _Mismatch(f"expected {len(expected)} steps, got {len(actual)}", step=None)
        return None

    def _difference(self, expected: Any, actual: Any) -> str | None:
        """Returns why two results do not agree, or None if they do."""
        if self.check:
            return _objection_of(self.check, "check", expected, actual)
        try:
            return difference(expected, actual)
        except RecursionError:
            return "the results are too deep to compare, or refer to themselves; give check="

    def _check_relation(self, examination: Examination, relation: Predicate, inputs: Inputs) -> None:
        """Applies the relation to each two results that are valid so far, and adds the faults to the examination."""
        calls = examination.calls
        names_with_results = [name for name in examination.valid if calls[name].outcome.has_value]
        baseline = next(iter(self.implementations))

        def blame(name: str, partner: str, reason: str) -> None:
            expected = show(calls[partner].result)
            fault = Fault("relation", f"with {partner}: {reason}", calls[name].outcome, expected, partner=partner)
            self._blame_or_excuse(examination, name, fault, inputs)

        for earlier, later in itertools.combinations(names_with_results, 2):
            if earlier in examination.faults or later in examination.faults:
                continue
            reason = _objection_of(relation, "relation", calls[earlier].result, calls[later].result)
            if not reason:
                continue
            blame(later, earlier, reason)
            if earlier != baseline:
                # Between two contenders nothing tells which is wrong, so neither may win.
                blame(earlier, later, reason)

    def _fault_against_relation(self, examination: Examination, name: str, call: Call) -> Fault | None:
        """Returns how a later call of one implementation breaks the relation with the others' first results."""
        if not self.relation:
            return None
        results = {valid_name: examination.calls[valid_name].result for valid_name in examination.valid}
        results[name] = call.result
        for earlier, later in itertools.combinations(results, 2):
            if name not in (earlier, later):
                continue
            reason = _objection_of(self.relation, "relation", results[earlier], results[later])
            if reason:
                partner = later if name == earlier else earlier
                return Fault("relation", f"with {partner}: {reason}", call.outcome, show(results[partner]))
        return None

    def _blame_or_excuse(self, examination: Examination, name: str, fault: Fault, inputs: Inputs) -> None:
        """Adds the fault, unless the implementation has declared a difference. A crash is never an expected one."""
        excuse = declared_reason(self.implementations[name].expected_difference, inputs)
        if excuse and fault.outcome.has_value:
            examination.excused[name] = Outcome("expected_difference", detail=f"{excuse}: {fault.reason}")
        else:
            examination.faults[name] = fault


def _can_be_baseline(call: Call, drawn: bool) -> bool:
    """Says whether others can be compared with this call. On drawn inputs, an exception is an answer too."""
    return call.outcome.has_value or (drawn and call.outcome.kind == "raised")


def _objection_of(predicate: Predicate, option_name: str, left: Any, right: Any) -> str | None:
    """Returns why the test's predicate rejects two results, or None if it accepts them.

    It rejects them by raising or by giving a false answer. None is no false answer, so it may just assert.
    """
    try:
        answer: Any = predicate(left, right)
        if isinstance(answer, list | tuple | Iterator):  # It gave one answer for each item.
            answer = all(item_answer is None or item_answer for item_answer in answer)
    except Exception as error:
        return f"{option_name} raised {show_error(error)}"
    if inspect.iscoroutine(answer):
        answer.close()
        return f"{option_name} is async, so it never ran; make it an ordinary function"
    if answer is None:
        return None
    accepts = answer.all() if is_array(answer) else answer
    if accepts:
        return None
    return f"{option_name} is false for {show(left, _MAX_SHOWN_CHARACTERS)} and {show(right, _MAX_SHOWN_CHARACTERS)}"
