"""One untimed call of an implementation, reduced to an outcome and to what the timer must know."""

import contextlib
import inspect
import itertools
import pickle
import warnings
from collections.abc import Awaitable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .. import system
from ..record.events import Outline
from ..record.text import show_error
from .implementations import Declaration, Implementation, Stateful, Steps
from .inputs import Inputs
from .outcomes import Outcome, WorkerFailed, outcome_of
from .snapshot import deep_copy, deep_state, fresh_copy, shared_objects, state
from .subprocesses import Child
from .work import Observer, Ran, noting_code

MAX_LAZY_ITEMS = 10_000_000


class EventLoop:
    """One loop for all the calls of a benchmark, opened when the first of them needs it."""

    def __init__(self) -> None:
        self._runner: Any = None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        return _outside_any_loop(self._runner.run, coroutine)

    def close(self) -> None:
        if self._runner:
            _outside_any_loop(self._runner.close)
            self._runner = None


def _outside_any_loop(function: Any, *args: Any) -> Any:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # the test is async itself, and a thread runs only one loop at a time
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *args).result()
    return function(*args)


@dataclass
class Call:
    outcome: Outcome
    awaited: bool = False
    lazy: bool = False
    """It returned a generator, whose work is done only when it is drained."""
    in_place: Any = None
    """The arguments as the call left them, when it returned None."""
    changed_arguments: bool = False
    changed_data: set[int] = field(default_factory=set)
    """The arguments whose data is still changed after `reset`."""
    elapsed_ns: int = 0
    helper_ns: int = 0
    """CPU time that other threads and child processes spent on it."""
    ran: set[Ran] = field(default_factory=set)
    outline: Outline = field(default_factory=dict)
    """Of its result. This and `ran` need an observer."""

    @property
    def result(self) -> Any:
        """For a function that works in place, its result is what it made of its arguments."""
        return self.in_place if self.outcome.value is None and self.changed_arguments else self.outcome.value


@dataclass
class Caller:
    loop: EventLoop
    drain: bool = True
    keep_results: bool = True
    """Copy each result, which may live in a buffer that the next call reuses."""
    observer: Observer | None = None

    def call(self, implementation: Implementation, inputs: Inputs) -> Call:
        """The call may change `inputs`."""
        if reason := declared(implementation.unsupported, inputs):
            return Call(Outcome("unsupported", detail=reason))
        if implementation.isolation_timeout is None:
            return self._here(implementation, inputs)
        job = _IsolatedCall(replace(self, loop=EventLoop()), implementation, inputs)
        with contextlib.closing(Child(job, implementation.isolation_timeout)) as child:
            try:
                return pickle.loads(child.ask(None))  # type: ignore[no-any-return]
            except WorkerFailed as failure:
                return Call(failure.outcome)

    def _here(self, implementation: Implementation, inputs: Inputs) -> Call:
        guarded = {i: state(one.data) for i, one in enumerate(inputs.arguments) if one.needs_guard}
        shared = shared_objects([inputs.arguments[index].data for index in guarded if self.keep_results])
        shared_before, works_in_place = deep_state(shared), False
        with inputs.prepared() as values:
            before = deep_state(values) if self.keep_results else None
            call = self._invoke(implementation, inputs, values)
            result = call.outcome.value
            if self.observer and call.outcome.has_value:
                given = inputs.split(values)
                call.outline = self.observer.result(result, implementation.function, *given, lazy=call.lazy)
            if self.keep_results and call.outcome.has_value and not isinstance(result, Steps):
                works_in_place = result is None or any(result is value for value in (*values, *shared))
                call.changed_arguments = works_in_place and deep_state(values) != before
                keep = deep_copy if call.changed_arguments else fresh_copy
                call.outcome.value = keep(result)
                call.in_place = keep(arguments_as_result(values)) if result is None else None
        if works_in_place and deep_state(shared) != shared_before:
            raise TypeError(
                f"an implementation changes its {type(shared[0]).__name__} in place, so the next would start from its "
                "result; pass Workload(materialize=..., clone=copy.deepcopy), or undo the change with reset="
            )
        call.changed_data = {i for i, digest in guarded.items() if state(inputs.arguments[i].data) != digest}
        return call

    def _invoke(self, implementation: Implementation, inputs: Inputs, values: list[Any]) -> Call:
        function = implementation.function
        args, kwargs = inputs.split(values)
        call = Call(Outcome("value"))
        helpers, start = system.helper_cpu_ns(), system.Clocks.wall_ns()
        tracing = noting_code(call.ran) if self.observer and self.observer.traces else contextlib.nullcontext()
        with warnings.catch_warnings(record=True) as caught, tracing:
            try:
                value: Any = (function.traced if isinstance(function, Stateful) else function)(*args, **kwargs)
                if inspect.isawaitable(value):
                    call.awaited, value = True, self.loop.run(_wait_for(value))
                if self.drain and is_lazy(value):
                    call.lazy, value = True, _drain(value)
                call.outcome.value = value
            except (Exception, SystemExit) as error:
                call.outcome = outcome_of(error)
        call.elapsed_ns, call.helper_ns = system.Clocks.wall_ns() - start, system.helper_cpu_ns() - helpers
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
        call.outcome.error = None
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


def is_lazy(value: object) -> bool:
    """Generators, `map` and the like; not files or cursors, which are useful unread."""
    return isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")


def _drain(iterator: Iterator[Any]) -> list[Any]:
    items = list(itertools.islice(iterator, MAX_LAZY_ITEMS + 1))
    if len(items) > MAX_LAZY_ITEMS:
        raise ValueError(f"it returned an iterator of more than {MAX_LAZY_ITEMS:,} items")
    return items


async def _wait_for(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
