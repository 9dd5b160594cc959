"""Running a benchmark's coroutines: on a loop of ours, or on the test's own if the test awaits its benchmark."""

import contextvars
import dis
import inspect
import sys
from collections.abc import Callable, Coroutine
from types import FrameType
from typing import Any

STALL_S = 10
_AWAIT_IT = "write `await bench(...)`, which runs it on the test's own loop"


class EventLoop:
    """One loop for all the calls of a benchmark, opened when the first of them needs it."""

    def __init__(self) -> None:
        self._runner: Any = None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        greenlet = sys.modules.get("greenlet")
        if greenlet and getattr(greenlet.getcurrent(), "is_awaited_benchmark", False):
            return greenlet.getcurrent().parent.switch(coroutine)
        if (trio := sys.modules.get("trio")) and _runs(trio.lowlevel.current_task):
            coroutine.close()
            raise RuntimeError(f"in a trio test, {_AWAIT_IT}")
        import asyncio

        if self._runner is None:
            self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            if _runs(asyncio.get_running_loop) and len(asyncio.all_tasks()) > 1:
                coroutine = _unless_it_stalls(coroutine)
        return _outside_any_loop(self._runner.run, coroutine)

    def close(self) -> None:
        if self._runner:
            _outside_any_loop(self._runner.close)
            self._runner = None


def _runs(ask: Callable[[], object]) -> bool:
    try:
        ask()
    except RuntimeError:
        return False
    return True


async def _unless_it_stalls(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """The test's other tasks stand still meanwhile, and the call may be waiting for one."""
    import asyncio

    try:
        return await asyncio.wait_for(coroutine, STALL_S)
    except TimeoutError as error:
        raise TimeoutError(f"it may be waiting for a task of the test; {_AWAIT_IT}") from error


def _outside_any_loop(function: Any, *args: Any) -> Any:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if not _runs(asyncio.get_running_loop):
        return function(*args)
    with ThreadPoolExecutor(1) as pool:  # the test is async itself, and a thread runs only one loop at a time
        return pool.submit(function, *args).result()


def as_the_caller_expects(caller: FrameType, job: Callable[[], Any]) -> Any:
    """The job's result; or, where the caller's next step is `await`, a coroutine that does the job."""
    __tracebackhide__ = True
    if caller.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        later = (one.opname for one in dis.get_instructions(caller.f_code) if one.offset > caller.f_lasti)
        if next((name for name in later if name != "CALL"), "") == "GET_AWAITABLE":
            return _on_the_callers_loop(job)
    return job()


async def _on_the_callers_loop(job: Callable[[], Any]) -> Any:
    """The job stays ordinary code on this thread. It hands each coroutine out, and so works with any kind of loop."""
    __tracebackhide__ = True
    import greenlet

    inner: Any = greenlet.greenlet(job)
    inner.is_awaited_benchmark, inner.gr_context = True, contextvars.copy_context()
    handed = inner.switch()
    while not inner.dead:
        try:
            value = await handed
        except BaseException as error:
            handed = inner.throw(error)
        else:
            handed = inner.switch(value)
    return handed
