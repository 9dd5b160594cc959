"""A smaller input that fails in the same way: by reducing a given input, or through Hypothesis."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_maremark import system
from pytest_maremark.benchmarks.inputs.arguments import Argument, Inputs
from pytest_maremark.measuring.values.plain_data import fresh_copy, is_array

from .oracles import Fault

MAX_ATTEMPTS = 2000
MAX_SECONDS = 5.0

Shrinker = Callable[[Any], Iterable[Any]]
Probe = Callable[[Inputs], Fault | None]


@dataclass
class Counterexample:
    inputs: Inputs
    fault: Fault
    original_fingerprint: str
    path: list[str] = field(default_factory=list)
    """Each smaller input that was taken, in order. Every one fails in the same way."""

    def take(self, inputs: Inputs, fault: Fault | None) -> bool:
        if fault is None or fault.way != self.fault.way:
            return False
        self.inputs, self.fault = inputs, fault
        self.path.append(str(inputs))
        return True


def shrink(inputs: Inputs, fault: Fault, probe: Probe, shrinker: Shrinker | None = None) -> Counterexample:
    smallest = Counterexample(inputs, fault, inputs.fingerprint)
    deadline, attempts = system.seconds() + MAX_SECONDS, 0
    tried = {smallest.original_fingerprint}
    while True:
        for candidate in _candidates(smallest.inputs, shrinker):
            attempts += 1
            if attempts > MAX_ATTEMPTS or system.seconds() > deadline:
                return smallest
            if (fingerprint := candidate.fingerprint) not in tried:
                tried.add(fingerprint)
                # An input that the oracle or `prepare` cannot take is no counterexample.
                with contextlib.suppress(Exception):
                    if smallest.take(candidate, probe(candidate)):
                        break
        else:
            return smallest


def _candidates(inputs: Inputs, shrinker: Shrinker | None) -> Iterator[Inputs]:
    data = inputs.data
    positions = list(range(len(data)))
    if shrinker:  # the user's is for the workloads, or for the first argument when there is none
        positions = [index for index in positions if inputs.arguments[index].workload] or positions[:1]
    for index in positions:
        for reduced in (shrinker or smaller)(data[index]):
            yield inputs.with_data([*data[:index], reduced, *data[index + 1 :]])


def smaller(value: Any) -> Iterator[Any]:
    """Reductions of plain data, boldest first."""
    kind = type(value)
    if is_array(value):
        yield from _smaller_arrays(value)
    elif kind in (str, bytes, bytearray):
        # A shortened path names another file, which the implementation might write or delete.
        if kind is bytearray or len(value) > 4096 or not os.path.lexists(value):
            yield from (value[:start] + value[stop:] for start, stop in _cuts(len(value)))
    elif kind in (list, tuple):
        yield from (value[:start] + value[stop:] for start, stop in _cuts(len(value)))
        for index, item in enumerate(value):
            yield from (value[:index] + kind([one]) + value[index + 1 :] for one in smaller(item))
    elif kind in (dict, set, frozenset):
        items = list(value.items() if kind is dict else value)
        yield from (kind(items[:start] + items[stop:]) for start, stop in _cuts(len(items)))
        if kind is dict:
            for key, item in value.items():
                yield from ({**value, key: one} for one in smaller(item))
    elif kind in (int, float) and value and abs(value) < float("inf"):
        yield from (kind(one) for one in (0, 1, int(value) // 2, int(value)) if abs(one) < abs(value))
        if kind is int:
            yield value - 1 if value > 0 else -value


def _cuts(length: int) -> Iterator[tuple[int, int]]:
    """Stretches to remove: halves, then quarters, down to single items."""
    size = (length + 1) // 2
    while size:
        yield from ((start, start + size) for start in range(0, length, size))
        size //= 2


def _smaller_arrays(array: Any) -> Iterator[Any]:
    import numpy as np

    for axis, length in enumerate(array.shape):
        if length > 1:
            for start, stop in _cuts(length):
                yield np.delete(array, slice(start, stop), axis)
    if array.dtype.kind in "biufc":
        for start, stop in _cuts(array.size):
            if array.flat[start:stop].any():
                zeroed = array.copy()
                zeroed.flat[start:stop] = 0
                yield zeroed


def search(strategy: Any, probe: Probe, seed: int, template: Inputs) -> Counterexample | None:
    """Draw argument tuples until one fails, and let Hypothesis shrink it."""
    import hypothesis

    class StillFails(Exception):
        pass

    class OutOfTime(BaseException):
        pass

    found: list[Counterexample] = []
    deadline = float("inf")
    workloads = [argument.workload for argument in template.arguments if argument.keyword is None]
    deep = any(argument.deep for argument in template.arguments)
    keywords = [argument for argument in template.arguments if argument.keyword is not None]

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
        nonlocal deadline
        if not isinstance(drawn, tuple):
            raise TypeError(f"examples= must draw tuples of arguments, as st.tuples(...) does; got {drawn!r}")
        if system.seconds() > deadline:
            raise OutOfTime
        # Drawn values stand where materialised ones would, so they are prepared and reset too.
        owners = workloads if len(workloads) == len(drawn) else [None] * len(drawn)
        inputs = Inputs(
            [*(Argument(fresh_copy(v), None, w, deep=deep) for v, w in zip(drawn, owners, strict=True)), *keywords]
        )
        fault = probe(inputs)
        if fault and not found:
            found.append(Counterexample(inputs, fault, inputs.fingerprint))
            deadline = system.seconds() + MAX_SECONDS
        elif not fault or fault.way != found[0].fault.way:
            return
        elif inputs.fingerprint != found[0].inputs.fingerprint:
            found[0].take(inputs, fault)
        raise StillFails

    with contextlib.suppress(StillFails, OutOfTime, hypothesis.errors.Flaky):
        attempt()
    return found[0] if found else None
