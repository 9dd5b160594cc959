"""Finding a small input on which an implementation is wrong.

`shrink` starts from an input that is known to fail, and reduces it. `search_examples` has Hypothesis draw inputs until
one fails, and shrink that. Both take a smaller input only if it fails in the same way, so that the fault which is
reported is the one that was found.

A `Fault` says how an implementation is wrong on one input (see `oracles.py`). A *fingerprint* is a short digest that
identifies an input. A *workload* is an argument that the test has made from a seed, and may prepare for each call.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_maremark import system
from pytest_maremark.benchmarks.inputs.arguments import Argument, Inputs
from pytest_maremark.measuring.values.plain_data import fresh_copy
from pytest_maremark.measuring.values.reductions import reductions_of

from .oracles import Fault

MAX_ATTEMPTS = 2000
"""`shrink` looks at no more than this many smaller inputs, which bounds its work where the calls are quick."""

MAX_SECONDS = 5.0
"""Shrinking stops after this many seconds, since the test has failed whatever it finds."""

Shrinker = Callable[[Any], Iterable[Any]]
"""A shrinker yields smaller values to try in place of one argument."""

FindFault = Callable[[Inputs], Fault | None]
"""This tries the implementation in question on an input."""


@dataclass
class Counterexample:
    """The smallest input so far on which an implementation is wrong."""

    inputs: Inputs
    fault: Fault
    original_fingerprint: str
    path: list[str] = field(default_factory=list)
    """This shows each smaller input that was taken, in order. Every one fails in the same way."""

    @classmethod
    def starting_at(cls, inputs: Inputs, fault: Fault) -> "Counterexample":
        return cls(inputs, fault, inputs.fingerprint)

    def take_if_same_failure(self, inputs: Inputs, fault: Fault | None) -> bool:
        """Moves on to a smaller input if it fails in the same way, and returns whether it did."""
        if fault is None or fault.failure_mode != self.fault.failure_mode:
            return False
        self.inputs = inputs
        self.fault = fault
        self.path.append(str(inputs))
        return True


def shrink(inputs: Inputs, fault: Fault, find_fault: FindFault, shrinker: Shrinker | None = None) -> Counterexample:
    """Takes the first smaller input that still fails, again and again, until none does or a limit is reached."""
    smallest = Counterexample.starting_at(inputs, fault)
    deadline = system.seconds() + MAX_SECONDS
    attempts = 0
    tried_fingerprints = {smallest.original_fingerprint}
    has_shrunk = True
    while has_shrunk:
        has_shrunk = False
        for candidate in _smaller_inputs(smallest.inputs, shrinker):
            attempts += 1
            if attempts > MAX_ATTEMPTS or system.seconds() > deadline:
                return smallest
            fingerprint = candidate.fingerprint
            if fingerprint in tried_fingerprints:
                continue
            tried_fingerprints.add(fingerprint)
            # An input that the oracle or `prepare` cannot take is no counterexample.
            with contextlib.suppress(Exception):
                has_shrunk = smallest.take_if_same_failure(candidate, find_fault(candidate))
            if has_shrunk:
                break
    return smallest


def _smaller_inputs(inputs: Inputs, shrinker: Shrinker | None) -> Iterator[Inputs]:
    """Yields the inputs with one argument reduced, by the test's shrinker if it has one."""
    data = inputs.data
    positions = list(range(len(data)))
    if shrinker:
        # The test's shrinker is for the workloads, or for the first argument if there is no workload.
        workload_positions = [position for position in positions if inputs.arguments[position].workload]
        positions = workload_positions or positions[:1]
    smaller_values_of = shrinker or reductions_of
    for position in positions:
        for smaller_value in smaller_values_of(data[position]):
            smaller_data = list(data)
            smaller_data[position] = smaller_value
            yield inputs.with_data(smaller_data)


def search_examples(strategy: Any, find_fault: FindFault, seed: int, template: Inputs) -> Counterexample | None:
    """Draws tuples of positional arguments until one fails, and lets Hypothesis shrink it.

    `template` is the benchmark's first dataset, which says how the drawn arguments are to be set up.
    """
    import hypothesis

    class StillFails(Exception):
        """This tells Hypothesis that the example fails in the way that is being shrunk."""

    class OutOfTime(BaseException):
        """This ends the search. Hypothesis would take an ordinary exception for another failure."""

    smallest: Counterexample | None = None
    deadline = float("inf")  # Only the shrinking has a deadline, so it is set at the first failure.

    @hypothesis.seed(seed)
    @hypothesis.settings(
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def attempt(drawn: Any) -> None:
        nonlocal smallest, deadline
        if not isinstance(drawn, tuple):
            raise TypeError(f"examples= must draw tuples of arguments, as st.tuples(...) does; got {drawn!r}")
        if system.seconds() > deadline:
            raise OutOfTime
        inputs = _inputs_from_drawn(drawn, template)
        fault = find_fault(inputs)
        if fault is None:
            return
        if smallest is None:
            smallest = Counterexample.starting_at(inputs, fault)
            deadline = system.seconds() + MAX_SECONDS
        elif fault.failure_mode != smallest.fault.failure_mode:
            return
        elif inputs.fingerprint != smallest.inputs.fingerprint:
            smallest.take_if_same_failure(inputs, fault)
        raise StillFails

    with contextlib.suppress(StillFails, OutOfTime, hypothesis.errors.Flaky):
        attempt()
    return smallest


def _inputs_from_drawn(drawn: tuple[Any, ...], template: Inputs) -> Inputs:
    """Returns the template with drawn values as its positional arguments.

    If their number fits, they stand where materialised data would, so the workloads prepare and reset them too.
    """
    workloads = [argument.workload for argument in template.arguments if argument.keyword is None]
    if len(workloads) != len(drawn):
        workloads = [None] * len(drawn)
    positional = []
    for value, workload in zip(drawn, workloads, strict=True):
        positional.append(Argument(fresh_copy(value), workload=workload, needs_deep_copy=template.needs_deep_copy))
    with_keywords = [argument for argument in template.arguments if argument.keyword is not None]
    return Inputs(positional + with_keywords)
