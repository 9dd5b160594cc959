"""One untimed call of an implementation.

The call is reduced to a `Call`. That holds its outcome, which the oracles judge, and what a runner must know to time
it: whether it must be awaited or drained, and which of its arguments it changes.

An *oracle* decides whether a result is right (see `oracles.py`), and a *runner* later times the calls. To *drain* a
generator is to read it to its end. An *outline* is a summary of a result that another process can compare with its own.
An argument is *guarded* if it is up to us, and not to the test's `Workload`, to keep one call's changes from the next.
"""

import contextlib
import inspect
import pickle
import sys
import warnings
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_maremark.benchmarks.implementations import Declaration, Implementation, Stateful, Steps
from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.benchmarks.inputs.captured import CapturedBy
from pytest_maremark.measuring.timing.outcomes import Outcome, WorkerFailed, outcome_of
from pytest_maremark.measuring.timing.streams import kept_open
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.timing.subprocesses import Child
from pytest_maremark.measuring.timing.timer import FirstCallClock
from pytest_maremark.measuring.values.lazy import Drained, is_async_lazy, is_lazy
from pytest_maremark.measuring.values.plain_data import deep_copy, deep_state, fresh_copy, shared_objects, state
from pytest_maremark.measuring.values.work import Observer, noting_code
from pytest_maremark.record.text import show_error

from .awaiting import EventLoop


class ChangesObjects(TypeError):
    """A call changed an object that all copies of its input share, so the next would start from its result."""


@dataclass
class Caller:
    """Makes the untimed calls of one benchmark."""

    loop: EventLoop
    known_endless: bool = False
    """An earlier process has found that the iterator which a call returns never ends."""
    keep_results: bool = True
    """Results will be compared, so each is copied. It may live in a buffer that the next call reuses."""
    observer: Observer | None = None
    """While this is set, it outlines the result of each call."""
    captured: dict[int, CapturedBy] = field(default_factory=dict)
    """By the id of an implementation, this has the state that it reaches without its arguments."""

    def call(self, implementation: Implementation, inputs: Inputs) -> Call:
        """Calls the implementation once, unless it declares the inputs unsupported. The call may change `inputs`."""
        reason = declared_reason(implementation.unsupported, inputs)
        if reason:
            return Call(Outcome("unsupported", detail=reason))
        captured = self.captured.get(id(implementation))
        if captured:
            captured.put_back()
        if implementation.isolation_timeout is not None:
            return self._call_in_subprocess(implementation, inputs, implementation.isolation_timeout)
        call = self.call_in_this_process(implementation, inputs)
        if captured:
            captured.note_call(has_a_result=call.outcome.value is not None)
        return call

    def _call_in_subprocess(self, implementation: Implementation, inputs: Inputs, timeout: float) -> Call:
        caller_in_subprocess = replace(self, loop=EventLoop(), captured={})
        job = _IsolatedCall(caller_in_subprocess, implementation, inputs)
        with contextlib.closing(Child(job, timeout)) as child:
            try:
                call: Call = pickle.loads(child.ask(None))
            except WorkerFailed as failure:
                return Call(failure.outcome)
            return call

    def call_in_this_process(self, implementation: Implementation, inputs: Inputs) -> Call:
        """Sets up the arguments, makes the call, resets them, and notes what the call did to them."""
        data_digests = _digests_of_guarded_data(inputs)
        shared = _objects_shared_by_copies(inputs) if self.keep_results else []
        shared_digest = deep_state(shared)

        with inputs.prepared() as values:
            values_digest = deep_state(values) if self.keep_results else None
            call = self._invoke(implementation, inputs, values)
            result = call.outcome.value
            if self.observer and call.outcome.has_value:
                args, kwargs = inputs.as_args_and_kwargs(values)
                call.outline = self.observer.result(result, implementation.function, args, kwargs, lazy=call.lazy)
            returns_its_input = any(result is value for value in (*values, *shared))
            call.works_in_place = result is None or returns_its_input
            # `Steps` are copies already. Any other result is copied here, before `reset` can undo it.
            if self.keep_results and call.outcome.has_value and not isinstance(result, Steps):
                if call.works_in_place:
                    call.changed_arguments = inputs.needs_deep_copy or deep_state(values) != values_digest
                _keep_copy_of_result(call, values)

        if call.works_in_place and call.outcome.has_value and deep_state(shared) != shared_digest:
            raise ChangesObjects(
                f"an implementation changes its {type(shared[0]).__name__} in place, so the next would start from its "
                "result, and it cannot be copied; pass a Workload with clone=, or undo the change with reset="
            )
        for position, digest in data_digests.items():
            if state(inputs.arguments[position].data) != digest:
                call.changed_data.add(position)
        return call

    def _invoke(self, implementation: Implementation, inputs: Inputs, values: list[Any]) -> Call:
        """Calls the function, and awaits or drains what it returns. An exception becomes the call's outcome."""
        function = implementation.function
        if isinstance(function, Stateful):
            function = function.call_for_validation
        args, kwargs = inputs.as_args_and_kwargs(values)
        call = Call(Outcome("value"))
        tracing = noting_code(call.ran) if self.observer and self.observer.traces else contextlib.nullcontext()
        drained = None
        clock = FirstCallClock()
        # The clock runs and the tracer listens throughout this block, so its steps are not moved into functions.
        with warnings.catch_warnings(record=True) as caught, kept_open(sys.stdout, sys.stderr), tracing, clock:
            try:
                value: Any = function(*args, **kwargs)
                if inspect.isawaitable(value):
                    value = self.loop.run(_as_coroutine(value))
                    call.awaited = True
                if is_lazy(value):
                    drained = Drained(value, self.known_endless).drain()
                elif is_async_lazy(value):
                    drained = self.loop.run(Drained(value, self.known_endless).drain_async())
                    call.lazy_async = True
                call.outcome.value = value
                call.returned = value
            except (Exception, SystemExit) as error:
                call.outcome = outcome_of(error)
        if drained:
            call.lazy = True
            call.endless = drained.endless
            call.outcome.value = drained.compared
            call.returned = drained.again()
        call.elapsed_ns = clock.elapsed_ns
        call.own_ns = clock.own_ns
        call.computed_ns = clock.computed_ns
        call.helper_ns = clock.helper_ns
        _pass_on_warnings(caught, call.outcome)
        return call


@dataclass
class _IsolatedCall:
    """The job of a subprocess that makes one call, and answers with the pickled `Call`."""

    caller: Caller
    implementation: Implementation
    inputs: Inputs

    def __call__(self, _request: None) -> bytes:
        call = self.caller.call_in_this_process(self.implementation, self.inputs)
        # An exception or a generator may not survive pickling.
        call.outcome.error = None
        call.returned = iter(call.outcome.value) if call.lazy else call.outcome.value
        try:
            return pickle.dumps(call)
        except Exception as error:
            detail = f"its result cannot leave the subprocess: {show_error(error)}"
            return pickle.dumps(Call(Outcome("parse_failure", detail=detail)))


def _digests_of_guarded_data(inputs: Inputs) -> dict[int, bytes]:
    """Returns, by position, a digest of each argument that no workload protects from a call's changes."""
    digests = {}
    for position, argument in enumerate(inputs.arguments):
        if argument.needs_guard:
            digests[position] = state(argument.data)
    return digests


def _objects_shared_by_copies(inputs: Inputs) -> list[Any]:
    """Returns the ordinary objects in the arguments that neither a workload nor a deep copy protects."""
    unprotected_data = []
    for argument in inputs.arguments:
        if argument.needs_guard and not argument.needs_deep_copy:
            unprotected_data.append(argument.data)
    return shared_objects(unprotected_data)


def _keep_copy_of_result(call: Call, values: list[Any]) -> None:
    """Replaces the call's result by a copy. If the result is None, it also copies the arguments, which stand for it."""
    make_copy = deep_copy if call.changed_arguments else fresh_copy
    result = call.outcome.value
    call.outcome.value = make_copy(result)
    if not call.lazy:
        call.returned = call.outcome.value
    if result is None:
        call.in_place = make_copy(arguments_as_result(values))


def _pass_on_warnings(caught: list[warnings.WarningMessage], outcome: Outcome) -> None:
    """Issues a call's warnings again, so that pytest sees them, and flags its result with the first."""
    for warning in caught:
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
    if caught and outcome.has_value:
        outcome.kind = "flagged"
        outcome.detail = show_error(caught[0].message)  # type: ignore[arg-type]


def declared_reason(declaration: Declaration, inputs: Inputs) -> str:
    """Returns the declaration's reason if it applies to these inputs, and else an empty text."""
    if not callable(declaration):
        return declaration or ""
    args, kwargs = inputs.as_args_and_kwargs(inputs.data)
    answer = declaration(*args, **kwargs)
    if isinstance(answer, str):
        return answer
    return "declared for this input" if answer else ""


def arguments_as_result(values: Sequence[Any]) -> Any:
    """Returns what a function that works in place has produced: its one mutable argument, or else all of them."""
    mutable = [value for value in values if not isinstance(value, int | float | str | bytes | None)]
    return mutable[0] if len(mutable) == 1 else list(values)


async def _as_coroutine(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
