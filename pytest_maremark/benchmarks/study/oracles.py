"""Whether each implementation is right on one input."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_maremark.benchmarks.implementations import Implementation, Steps
from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.measuring.timing.outcomes import Outcome
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.values.equality import difference
from pytest_maremark.measuring.values.plain_data import is_array
from pytest_maremark.record.text import show, show_error

from .calling import Caller, declared


@dataclass
class Fault:
    oracle: str
    """`reference`, `baseline` or `relation`; empty where there was no result to compare."""
    reason: str
    outcome: Outcome
    expected: str = ""
    step: int | None = None
    partner: str | None = None
    """The other implementation that it takes to show the fault."""

    @property
    def way(self) -> tuple[object, ...]:
        return (self.oracle, *self.outcome.way)


@dataclass
class Examination:
    calls: dict[str, Call] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)
    excused: dict[str, Outcome] = field(default_factory=dict)
    """Unsupported, or different as expected."""
    reference: Call | None = None
    reference_name: str | None = None

    @property
    def valid(self) -> list[str]:
        return [name for name in self.calls if name not in self.faults and name not in self.excused]


class OracleFailed(Exception):
    """The reference itself has no value for this input."""


@dataclass
class Oracles:
    implementations: Mapping[str, Implementation]
    caller: Caller
    oracle: Implementation | None = None
    check: Callable[[Any, Any], object] | None = None
    relation: Callable[[Any, Any], object] | None = None

    @property
    def kind(self) -> str:
        if self.oracle:
            return "reference"
        if len(self.implementations) == 1:
            return ""
        return "relation" if self.relation and not self.check else "baseline"

    def examine(self, inputs: Inputs, only: Iterable[str | None] | None = None, *, drawn: bool = False) -> Examination:
        """On `drawn` inputs, which are never timed, raising what the reference raises is right."""
        seen = Examination()
        if self.oracle:
            seen.reference = self.caller.call(self.oracle, inputs.private_copy())
            if not seen.reference.outcome.has_value and not drawn:
                raise OracleFailed(f"the oracle has no result: {seen.reference.outcome}") from (
                    seen.reference.outcome.error
                )
        wanted = set(self.implementations if only is None else only)
        for name in filter(wanted.__contains__, self.implementations):
            call = seen.calls[name] = self.caller.call(self.implementations[name], inputs.private_copy())
            if call.outcome.kind == "unsupported":
                seen.excused[name] = call.outcome
            elif self.kind == "baseline" and seen.reference is None and _can_lead(call, drawn):
                seen.reference, seen.reference_name = call, name
            elif fault := self.fault(seen, call, drawn=drawn):
                self._blame(seen, name, fault, inputs)
        if self.relation:
            self._relate(seen, self.relation, inputs)
        return seen

    def fault(self, seen: Examination, call: Call, *, drawn: bool = False) -> Fault | None:
        """How this call differs from the reference of an examination."""
        reference, outcome = seen.reference, call.outcome
        if reference is None:
            return None if outcome.has_value else Fault("", str(outcome), outcome, step=outcome.step)
        expected = reference.outcome
        if drawn and not expected.has_value and expected.way == outcome.way:
            return None
        step, reason = outcome.step, None
        if expected.has_value and isinstance(outcome.value, Steps):
            step, reason = self._steps(reference.result, outcome.value, finished=outcome.has_value)
        elif expected.has_value and outcome.has_value:
            # An in-place function may find nothing to change.
            in_place = call.result is None and reference.result is not None and call.in_place is not None
            reason = self._differ(reference.result, call.result)
            if reason and in_place and not self._differ(reference.result, call.in_place):
                reason = None
        elif outcome.has_value:
            reason = f"expected it to fail ({expected}), got {outcome}"
        if reason is None and outcome.has_value:
            return None
        if reason is None:
            step = outcome.step
            reason = str(outcome) if step is None else f"step {step}: {outcome}"
        wanted = show(reference.result) if expected.has_value else str(expected)
        return Fault(self.kind, reason, outcome, wanted, step, seen.reference_name)

    def unrelated(self, seen: Examination, name: str, call: Call) -> Fault | None:
        """How a later call of one implementation breaks the relation with the others' first results."""
        if not self.relation:
            return None
        results = {other: seen.calls[other].result for other in seen.valid} | {name: call.result}
        for one, other in itertools.combinations(results, 2):
            if name in (one, other):
                partner = other if name == one else one
                if reason := _verdict_of(self.relation, "relation", results[one], results[other]):
                    return Fault("relation", f"with {partner}: {reason}", call.outcome, show(results[partner]))
        return None

    def _differ(self, expected: Any, actual: Any) -> str | None:
        if self.check:
            return _verdict_of(self.check, "check", expected, actual)
        try:
            return difference(expected, actual)
        except RecursionError:
            return "the results are too deep to compare, or refer to themselves; give check="

    def _steps(self, expected: Any, actual: Steps, *, finished: bool) -> tuple[int | None, str | None]:
        if not isinstance(expected, list | tuple):
            return None, "the reference must give a list with the result of each step"
        for step, (left, right) in enumerate(zip(expected, actual, strict=False)):
            if reason := self._differ(left, right):
                return step, f"step {step}: {reason}"
        if finished and len(expected) != len(actual):
            return None, f"expected {len(expected)} steps, got {len(actual)}"
        return None, None

    def _relate(self, seen: Examination, relation: Callable[[Any, Any], object], inputs: Inputs) -> None:
        answered = [name for name in seen.valid if seen.calls[name].outcome.has_value]
        baseline = next(iter(self.implementations))
        for one, other in itertools.combinations(answered, 2):
            if one in seen.faults or other in seen.faults:
                continue
            if reason := _verdict_of(relation, "relation", seen.calls[one].result, seen.calls[other].result):
                # Between two contenders nothing tells which is wrong, so neither may win.
                for name, partner in [(other, one)] if one == baseline else [(other, one), (one, other)]:
                    wanted = show(seen.calls[partner].result)
                    fault = Fault("relation", f"with {partner}: {reason}", seen.calls[name].outcome, wanted)
                    fault.partner = partner
                    self._blame(seen, name, fault, inputs)

    def _blame(self, seen: Examination, name: str, fault: Fault, inputs: Inputs) -> None:
        # Only a different value can be expected; a crash never is.
        reason = declared(self.implementations[name].expected_difference, inputs)
        if reason and fault.outcome.has_value:
            seen.excused[name] = Outcome("expected_difference", detail=f"{reason}: {fault.reason}")
        else:
            seen.faults[name] = fault


def _can_lead(call: Call, drawn: bool) -> bool:
    return call.outcome.has_value or (drawn and call.outcome.kind == "raised")


def _verdict_of(judge: Callable[[Any, Any], object], name: str, left: Any, right: Any) -> str | None:
    """It fails by raising or by returning False."""
    try:
        answer: Any = judge(left, right)
        if isinstance(answer, list | tuple | Iterator):  # one answer for each item
            answer = all(one is None or one for one in answer)
    except Exception as error:
        return f"{name} raised {show_error(error)}"
    if inspect.iscoroutine(answer):
        answer.close()
        return f"{name} is async, so it never ran; make it an ordinary function"
    if answer is None or (answer.all() if is_array(answer) else answer):
        return None
    return f"{name} is false for {show(left, 200)} and {show(right, 200)}"
