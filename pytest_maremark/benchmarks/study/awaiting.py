"""Running the coroutines of a benchmark, from code that is not async itself.

Usually they run on an asyncio loop of ours. If the test writes `await bench(...)`, they run on the test's own loop.
The whole benchmark then runs in a greenlet, which hands each coroutine out to the test's task and waits for its
result. So the benchmark's code stays ordinary code on the test's thread, and works with any kind of loop.

asyncio and greenlet are imported only when a benchmark needs them.
"""

import contextvars
import dis
import inspect
import sys
from collections.abc import Callable, Coroutine
from types import FrameType
from typing import Any

STALL_S = 10
"""A first call that takes this many seconds, while other tasks of the test stand still, is taken to wait for one."""

_ADVICE = "write `await bench(...)`, which runs it on the test's own loop"


class EventLoop:
    """One loop for all the calls of a benchmark, opened when the first of them needs it."""

    def __init__(self) -> None:
        self._asyncio_runner: Any = None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Runs the coroutine to its end, and returns its result."""
        greenlet = sys.modules.get("greenlet")
        if greenlet and getattr(greenlet.getcurrent(), "is_awaited_benchmark", False):
            # `_run_on_callers_loop` awaits the coroutine, and switches back to here with its result.
            return greenlet.getcurrent().parent.switch(coroutine)
        trio = sys.modules.get("trio")
        if trio and _is_in_a_loop(trio.lowlevel.current_task):
            coroutine.close()
            raise RuntimeError(f"in a trio test, {_ADVICE}")
        import asyncio

        if self._asyncio_runner is None:
            self._asyncio_runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            test_has_other_tasks = _is_in_a_loop(asyncio.get_running_loop) and len(asyncio.all_tasks()) > 1
            if test_has_other_tasks:
                coroutine = _await_unless_it_stalls(coroutine)
        return _call_outside_any_loop(self._asyncio_runner.run, coroutine)

    def close(self) -> None:
        if self._asyncio_runner:
            _call_outside_any_loop(self._asyncio_runner.close)
            self._asyncio_runner = None


def _is_in_a_loop(get_current: Callable[[], object]) -> bool:
    """Asks a library for its current loop or task, which raises `RuntimeError` if its loop is not running."""
    try:
        get_current()
    except RuntimeError:
        return False
    return True


async def _await_unless_it_stalls(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Awaits with a timeout. The test's other tasks stand still meanwhile, and the call may be waiting for one."""
    import asyncio

    try:
        return await asyncio.wait_for(coroutine, STALL_S)
    except TimeoutError as error:
        raise TimeoutError(f"it may be waiting for a task of the test; {_ADVICE}") from error


def _call_outside_any_loop(function: Any, *args: Any) -> Any:
    """Calls the function on another thread if the test is async itself, since a thread runs one loop at a time."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if not _is_in_a_loop(asyncio.get_running_loop):
        return function(*args)
    with ThreadPoolExecutor(max_workers=1) as pool:
        return pool.submit(function, *args).result()


def as_the_caller_expects(caller: FrameType, job: Callable[[], Any]) -> Any:
    """Returns the job's result. If the caller is about to await that, it returns a coroutine that does the job."""
    __tracebackhide__ = True
    if _is_about_to_await(caller):
        return _run_on_callers_loop(job)
    return job()


def _is_about_to_await(frame: FrameType) -> bool:
    """Says whether the frame's next step, after the call that it is making, is an `await`."""
    is_async = frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
    if not is_async:
        return False
    # Python 3.11 may make a call from the PRECALL instruction. The CALL that follows it is then part of the same call.
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset > frame.f_lasti and instruction.opname != "CALL":
            return instruction.opname == "GET_AWAITABLE"
    return False


async def _run_on_callers_loop(job: Callable[[], Any]) -> Any:
    """Runs the job in a greenlet, and awaits each coroutine that `EventLoop.run` hands out from there."""
    __tracebackhide__ = True
    import greenlet

    job_greenlet: Any = greenlet.greenlet(job)
    job_greenlet.is_awaited_benchmark = True
    job_greenlet.gr_context = contextvars.copy_context()
    # What comes out of the greenlet is a coroutine while it lives, and the job's result when it ends.
    handed_out = job_greenlet.switch()
    while not job_greenlet.dead:
        try:
            result = await handed_out
        except BaseException as error:
            handed_out = job_greenlet.throw(error)
        else:
            handed_out = job_greenlet.switch(result)
    return handed_out
