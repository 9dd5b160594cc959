"""The first calls of a benchmark, which show whether its arguments need deep copies.

Each implementation gets its own copy of the containers and arrays in the input, but they all share its ordinary
objects. If the first calls change such an object, every later call gets a deep copy of it as it was before.

To *examine* is to call each implementation once and judge the results (see `oracles.py`). A *pristine* copy is one from
before any call.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.benchmarks.inputs.objects import ObjectGuard

from .calling import ChangesObjects
from .oracles import Examination, Oracles


class ExaminedInputs(NamedTuple):
    """The inputs of one dataset, with what one call of each implementation has shown on them."""

    inputs: Inputs
    """Later calls must use these, which may differ from the inputs that were given to be examined."""
    examination: Examination


@dataclass
class FirstCalls:
    """Examines the implementations of a benchmark on its first dataset."""

    oracles: Oracles
    is_lone: bool
    """The benchmark is `bench(fn)`, whose first call is the test's own, on the very arguments that it gave."""

    def examine(self, inputs: Inputs, only: Sequence[str] | None = None) -> ExaminedInputs:
        """Calls each implementation once, or those named in `only`, without watching the ordinary objects."""
        if self.is_lone:
            return self._make_lone_call(inputs)
        return ExaminedInputs(inputs, self.oracles.examine(inputs, only))

    def examine_guarding_objects(self, inputs: Inputs) -> ExaminedInputs:
        """Calls each implementation, and arranges deep copies of the arguments whose objects the calls change."""
        guard = ObjectGuard(inputs)
        try:
            examined = self.examine(inputs)
        except ChangesObjects:
            pristine = guard.pristine_copies_of_changed(works_in_place=True)
            if not pristine:
                raise
            return self.examine(inputs.with_deep_copies_of(pristine))

        works_in_place = any(call.works_in_place for call in examined.examination.calls.values())
        pristine = guard.pristine_copies_of_changed(works_in_place=works_in_place)
        if not pristine:
            return examined
        copied_inputs = examined.inputs.with_deep_copies_of(pristine)
        if not self.is_lone:
            # Each implementation but the first has started from the changes of another, so all are examined again.
            return self.examine(copied_inputs)
        if examined.examination.valid and self._lone_function_accepts(copied_inputs):
            return ExaminedInputs(copied_inputs, examined.examination)
        return examined

    def _lone_function_accepts(self, copied_inputs: Inputs) -> bool:
        """Tries a call on the copies, since a copy cannot stand in for an object that is known by its identity."""
        implementation = next(iter(self.oracles.implementations.values()))
        return self.oracles.caller.call(implementation, copied_inputs).outcome.has_value

    def _make_lone_call(self, inputs: Inputs) -> ExaminedInputs:
        """Calls the function on the test's own arguments, and keeps copies of those that it changes."""
        ((name, implementation),) = self.oracles.implementations.items()
        copies = inputs.private_copy().data
        call = self.oracles.caller.call(implementation, inputs)

        examination = Examination(calls={name: call})
        if call.outcome.kind == "unsupported":
            examination.excused[name] = call.outcome
        else:
            fault = self.oracles.fault_against_reference(examination, call)
            if fault:
                examination.faults[name] = fault

        # The originals are kept wherever they are intact, since a copy has another place in memory, and other strides.
        kept_data = []
        for position, argument in enumerate(inputs.arguments):
            is_known_intact = argument.needs_guard and position not in call.changed_data
            kept_data.append(argument.data if is_known_intact else copies[position])
        return ExaminedInputs(inputs.with_data(kept_data), examination)
