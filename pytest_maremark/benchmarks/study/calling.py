"""One untimed call of an implementation, reduced to an outcome and to what the timer must know."""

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
    """The next implementation would start from this one's result."""


@dataclass
class Caller:
    loop: EventLoop
    known_endless: bool = False
    keep_results: bool = True
    """Copy each result, which may live in a buffer that the next call reuses."""
    observer: Observer | None = None
    held: dict[int, CapturedBy] = field(default_factory=dict)
    """By the id of an implementation, the state that it reaches without its arguments."""

    def call(self, implementation: Implementation, inputs: Inputs) -> Call:
        """The call may change `inputs`."""
        if reason := declared(implementation.unsupported, inputs):
            return Call(Outcome("unsupported", detail=reason))
        held = self.held.get(id(implementation))
        if held:
            held.put_back()
        if implementation.isolation_timeout is None:
            call = self._here(implementation, inputs)
            if held:
                held.note_call(has_a_result=call.outcome.value is not None)
            return call
        job = _IsolatedCall(replace(self, loop=EventLoop(), held={}), implementation, inputs)
        with contextlib.closing(Child(job, implementation.isolation_timeout)) as child:
            try:
                return pickle.loads(child.ask(None))  # type: ignore[no-any-return]
            except WorkerFailed as failure:
                return Call(failure.outcome)

    def _here(self, implementation: Implementation, inputs: Inputs) -> Call:
        guarded = {i: state(one.data) for i, one in enumerate(inputs.arguments) if one.needs_guard}
        unprotected = [inputs.arguments[index] for index in guarded if self.keep_results]
        shared = shared_objects([argument.data for argument in unprotected if not argument.deep])
        shared_before = deep_state(shared)
        with inputs.prepared() as values:
            before = deep_state(values) if self.keep_results else None
            call = self._invoke(implementation, inputs, values)
            result = call.outcome.value
            if self.observer and call.outcome.has_value:
                given = inputs.split(values)
                call.outline = self.observer.result(result, implementation.function, *given, lazy=call.lazy)
            call.works_in_place = result is None or any(result is value for value in (*values, *shared))
            if self.keep_results and call.outcome.has_value and not isinstance(result, Steps):
                is_deep = any(argument.deep for argument in inputs.arguments)
                call.changed_arguments = call.works_in_place and (is_deep or deep_state(values) != before)
                keep = deep_copy if call.changed_arguments else fresh_copy
                call.outcome.value = keep(result)
                call.returned = call.returned if call.lazy else call.outcome.value
                call.in_place = keep(arguments_as_result(values)) if result is None else None
        if call.works_in_place and call.outcome.has_value and deep_state(shared) != shared_before:
            raise ChangesObjects(
                f"an implementation changes its {type(shared[0]).__name__} in place, so the next would start from its "
                "result, and it cannot be copied; pass a Workload with clone=, or undo the change with reset="
            )
        call.changed_data = {i for i, digest in guarded.items() if state(inputs.arguments[i].data) != digest}
        return call

    def _invoke(self, implementation: Implementation, inputs: Inputs, values: list[Any]) -> Call:
        function = implementation.function
        args, kwargs = inputs.split(values)
        call = Call(Outcome("value"))
        tracing = noting_code(call.ran) if self.observer and self.observer.traces else contextlib.nullcontext()
        drained, clock = None, FirstCallClock()
        with warnings.catch_warnings(record=True) as caught, kept_open(sys.stdout, sys.stderr), tracing, clock:
            try:
                value: Any = (function.traced if isinstance(function, Stateful) else function)(*args, **kwargs)
                if inspect.isawaitable(value):
                    call.awaited, value = True, self.loop.run(_wait_for(value))
                if is_lazy(value):
                    drained = Drained(value, self.known_endless).drain()
                elif is_async_lazy(value):
                    call.lazy_async, drained = True, self.loop.run(Drained(value, self.known_endless).drain_async())
                call.outcome.value = call.returned = value
            except (Exception, SystemExit) as error:
                call.outcome = outcome_of(error)
        if drained:
            call.lazy, call.endless = True, drained.endless
            call.outcome.value, call.returned = drained.compared, drained.again()
        call.elapsed_ns, call.own_ns = clock.elapsed_ns, clock.own_ns
        call.computed_ns, call.helper_ns = clock.computed_ns, clock.helper_ns
        for warning in caught:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        if caught and call.outcome.has_value:
            call.outcome.kind, call.outcome.detail = "flagged", show_error(caught[0].message)  # type: ignore[arg-type]
        return call


@dataclass
class _IsolatedCall:
    caller: Caller
    implementation: Implementation
    inputs: Inputs

    def __call__(self, _: None) -> bytes:
        call = self.caller._here(self.implementation, self.inputs)
        call.outcome.error, call.returned = None, iter(call.outcome.value) if call.lazy else call.outcome.value
        try:
            return pickle.dumps(call)
        except Exception as error:
            detail = f"its result cannot leave the subprocess: {show_error(error)}"
            return pickle.dumps(Call(Outcome("parse_failure", detail=detail)))


def declared(declaration: Declaration, inputs: Inputs) -> str:
    """The reason, if the declaration applies to these inputs."""
    if not callable(declaration):
        return declaration or ""
    args, kwargs = inputs.split(inputs.data)
    answer = declaration(*args, **kwargs)
    return answer if isinstance(answer, str) else "declared for this input" if answer else ""


def arguments_as_result(values: Sequence[Any]) -> Any:
    """What an in-place function produced: its one mutable argument, or else all of them."""
    mutable = [value for value in values if not isinstance(value, int | float | str | bytes | None)]
    return mutable[0] if len(mutable) == 1 else list(values)


async def _wait_for(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
