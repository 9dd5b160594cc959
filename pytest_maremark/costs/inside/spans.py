"""Spans: the stretches of time in which one of some chosen functions is the outermost of them that runs.

`Spans.choose` finds the live function objects, and gives each the code that `rewriting.py` compiles for it. That code
has its body in a `with` block, which opens a `Span`. A meter is told of each span through the listener that it passes
to `Spans.heard_by`. A chosen function that is called inside an open span opens none of its own.

`Spans.around` and the methods of `Span` and `_Steps` run inside the code that is being timed, so they make as few calls
as they can. `keeping.py` also counts their frames, and knows `__enter__` and `__next__` by name.

A *meter* is what measures one run of a test (see `runs.py`). A *unit* is a function together with those that are nested
in it. A *counted* function also counts its calls, and how often it comes to a changed line.
"""

import contextlib
import gc
import weakref
from _thread import get_ident
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any

from pytest_maremark.session.codes import live_functions
from pytest_maremark.session.importing import AfterImport
from pytest_maremark.session.places import Places, function_id

from .rewriting import rewritten

Listener = Callable[[str], Callable[[], object] | None]
"""A listener is given the function's id as a span opens. It returns what is to be called when that span closes."""
_MOST_INNER_CALLS = 8
"""After this many calls of rewritten functions inside one span, those functions get their original code back.

The rewritten code would slow each further call, and on one tree perhaps more than on the other.
"""
_NO_SPAN = contextlib.nullcontext()
_latest_span: ContextVar["Span | None"] = ContextVar("maremark_span", default=None)
"""The span that opened last in this thread or task. It may have closed since."""


def span_id(path: str, code: CodeType) -> str:
    """Returns the function's id. For a nested function, that is the id of the outermost one and then its own name."""
    unit = function_id(path, code)
    is_nested = ".<locals>" in code.co_qualname
    return f"{unit}.{code.co_name}" if is_nested else unit


class Spans:
    """Knows which functions of this process are rewritten, and which of their spans are open."""

    def __init__(self, places: Places) -> None:
        self.calls: dict[str, int] = defaultdict(int)
        """By counted function, how often it was called. The rewritten code adds to this."""
        self.lines: dict[str, int] = defaultdict(int)
        """By counted function, how often it came to a changed line. The rewritten code adds to this."""
        self.listener: Listener | None = None
        self.is_paused = False
        """No span opens while this is set, as it is while a fixture is set up."""
        self.is_a_new_call = True
        """Tells the listener that the span which is opening has not been open before, as a generator's may have."""
        self.open_spans: dict[Span, int] = {}
        """Each open span, with the thread in which it opened."""
        self.open_spans_by_thread: Counter[int] = Counter()
        self.tests_thread = get_ident()

        self._places = places
        self._chosen: Collection[str] = ()
        self._counted: Mapping[str, frozenset[int]] = {}
        self._chosen_module_names: set[str] = set()
        """The last part of the name of each module that has a chosen or counted function."""
        self._functions_by_unit: dict[str, weakref.WeakSet[FunctionType]] = defaultdict(weakref.WeakSet)
        """All of the project's functions that have been found. A nested one is under the id of the outermost."""
        self._original_code: dict[FunctionType, CodeType] = {}
        """By each function that has been rewritten, the code that it had before."""
        self._rewritten: dict[str, list[tuple[FunctionType, CodeType]]] = defaultdict(list)
        """By the id of their span, the functions that have been rewritten, each with its new code."""

        # A test may be the first to import the module of a chosen function.
        AfterImport(self._may_have_chosen_functions, lambda *_: self._rewrite_chosen_functions())
        gc.unfreeze()  # so that the first search finds every function

    def __reduce__(self) -> tuple[type["_NoSpans"], tuple[()]]:
        """Pickles as a stand-in. A nested function may be sent to another process with its code, as joblib does."""
        return _NoSpans, ()

    def choose(self, functions: Collection[str], counted: Mapping[str, frozenset[int]]) -> None:
        """Undoes the last choice, and rewrites the functions with these ids so that they have spans.

        `counted` holds the changed lines of each function whose calls and lines are to be counted.
        """
        while self._original_code:
            function, original_code = self._original_code.popitem()
            function.__code__ = original_code
        self._chosen = set(functions)
        self._counted = counted
        self._rewritten.clear()
        self.calls.clear()
        self.lines.clear()
        paths = {name.partition("::")[0] for name in (*functions, *counted)}
        self._chosen_module_names = {_last_part_of_module_name(path) for path in paths}
        if paths:
            self._rewrite_chosen_functions()

    def find_new_functions(self) -> None:
        """Notes the project's named functions among all objects that the garbage collector tracks.

        The search leaves out frozen objects, so `gc.freeze()` after it makes the next one quick.
        """
        for function, code in live_functions():
            role, path = self._places.of(code.co_filename)
            if role == "code" and not code.co_name.startswith("<"):
                self._functions_by_unit[function_id(path, code)].add(function)

    def functions_of(self, units: Iterable[str]) -> list[FunctionType]:
        """Returns the live functions of these units that have been found."""
        return [function for unit in units for function in self._functions_by_unit.get(unit, ())]

    def function_with(self, code: CodeType) -> FunctionType | None:
        """Returns the rewritten function that has this code, or None unless there is exactly one."""
        functions = [function for function in self._original_code if function.__code__ is code]
        return functions[0] if len(functions) == 1 else None

    @contextlib.contextmanager
    def heard_by(self, listener: Listener) -> Iterator[None]:
        """Tells the listener of each span that opens in this context, and closes those that are open at its end."""
        self.listener = listener
        try:
            yield
        finally:
            self.listener = None
            for span in list(self.open_spans):
                span.pause()

    def abandon_open_spans(self) -> None:
        """Forgets the listener and the open spans without closing them. A fork that was made inside one needs this."""
        self.listener = None
        self.open_spans.clear()
        self.open_spans_by_thread.clear()

    def restore_rewritten_code(self, span_ids: Iterable[str]) -> None:
        """Gives these functions their rewritten code again, after `around` has taken it from them."""
        for name in span_ids:
            for function, rewritten_code in self._rewritten[name]:
                function.__code__ = rewritten_code

    def _may_have_chosen_functions(self, module_name: str) -> bool:
        return module_name.rpartition(".")[2] in self._chosen_module_names

    def _rewrite_chosen_functions(self) -> None:
        """Rewrites each live function of a chosen or counted unit that still has its original code."""
        self.find_new_functions()
        # If a chosen id is that of a nested function, its unit is what comes before the last dot.
        enclosing_units = {name.rpartition(".")[0] for name in self._chosen}
        wanted_units = {*self._chosen, *self._counted, *enclosing_units}
        for unit in self._functions_by_unit.keys() & wanted_units:
            for function in set(self._functions_by_unit[unit]) - self._original_code.keys():
                self._rewrite(function, unit)

    def _rewrite(self, function: FunctionType, unit: str) -> None:
        """Gives a function its rewritten code. It is left as it is if its file yields no code that fits it."""
        original_code = function.__code__
        path = unit.partition("::")[0]
        name = span_id(path, original_code)
        chosen_inside = [chosen for chosen in self._chosen if chosen.startswith(f"{unit}.")]
        span_ids = frozenset({name, *chosen_inside})
        counted_lines = self._counted.get(unit)
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, KeyError):
            codes = rewritten(self, original_code.co_filename, unit, original_code.co_flags, span_ids, counted_lines)
            new_code = codes[original_code.co_qualname, original_code.co_firstlineno]
            fits_the_closure = new_code.co_freevars == original_code.co_freevars
            if fits_the_closure:
                function.__code__ = new_code
                self._original_code[function] = original_code
                self._rewritten[name].append((function, new_code))

    # The rewritten code calls the two methods below.

    def around(self, name: str, unit: str, *, can_wait: bool = False) -> "Span | contextlib.nullcontext[None]":
        """Returns the context for one call of a rewritten function. Inside an open span, that context does nothing."""
        outer = _latest_span.get()
        if outer is None or outer not in self.open_spans:
            if name in self._chosen:
                return Span(self, name, can_wait=can_wait)
            if unit in self._chosen:  # a nested function that runs by itself counts for the one around it
                return Span(self, unit, can_wait=can_wait)
            return Span(self, "", can_wait=can_wait)

        outer.inner_calls += 1
        if outer.inner_calls > _MOST_INNER_CALLS:
            # The rewritten code must stay if it counts, or if others may need it while the outer span waits.
            needs_rewritten_code = outer.can_wait or self._counted
            if not needs_rewritten_code and name not in outer.with_original_code:
                outer.with_original_code.add(name)
                for function, _ in self._rewritten[name]:
                    function.__code__ = self._original_code[function]
        return _NO_SPAN

    def waiting(self, name: str, unit: str) -> "Span | contextlib.nullcontext[None]":
        """Returns the context for a call of a coroutine or a generator. Other calls may need spans while it waits."""
        return self.around(name, unit, can_wait=True)


def _last_part_of_module_name(path: str) -> str:
    """Returns `cart` for `shop/cart.py`, and for `shop/cart/__init__.py`."""
    module_path = path.removesuffix(".py").removesuffix("/__init__")
    return module_path.rpartition("/")[2]


class _NoSpans:
    """Stands for `Spans` in a process to which rewritten code was sent, and in which nothing listens."""

    def __init__(self) -> None:
        self.calls = self.lines = Counter[str]()

    def around(self, *_: str) -> "contextlib.nullcontext[None]":
        return _NO_SPAN

    waiting = around


class Span:
    """The span of one call. A coroutine's stays open while it waits. A generator's is closed while its consumer works.

    `pause` and `resume` return their argument, so that the rewritten code can put them inside a `yield` expression.
    """

    def __init__(self, spans: Spans, name: str, *, can_wait: bool) -> None:
        self._spans = spans
        self._name = name
        """The id that the listener is given. It is empty if the function is only counted, and the span never opens."""
        self.can_wait = can_wait
        """Whether the function is a coroutine or a generator."""
        self._on_close: Callable[[], object] | None = None
        self._has_been_open = False
        self.inner_calls = 0
        """How often rewritten functions were called inside this span."""
        self.with_original_code: set[str] = set()
        """The ids of the functions that have their original code back while this span is open."""

    def resume(self, value: Any = None) -> Any:
        """Opens the span and tells the listener, unless nothing listens or the call is part of another span."""
        spans = self._spans
        if not self._name or not spans.listener or spans.is_paused:
            return value
        if _latest_span.get() in spans.open_spans:
            return value
        thread = get_ident()
        # A thread does not inherit the span of the call that set it to work, as a task does. So any thread but the
        # test's is taken to work for a span that is open in another.
        if thread != spans.tests_thread and len(spans.open_spans) != spans.open_spans_by_thread[thread]:
            return value
        spans.open_spans[self] = thread
        spans.open_spans_by_thread[thread] += 1
        _latest_span.set(self)
        spans.is_a_new_call = not self._has_been_open
        self._has_been_open = True
        self._on_close = spans.listener(self._name)
        return value

    def pause(self, value: Any = None) -> Any:
        """Closes the span, if it is open. The listener is told first, so that it does not time the rest."""
        on_close = self._on_close
        if on_close:
            self._on_close = None
            on_close()
        thread = self._spans.open_spans.pop(self, None)
        if thread is not None:
            self._spans.open_spans_by_thread[thread] -= 1
            self._spans.restore_rewritten_code(self.with_original_code)
        return value

    def steps_of(self, iterable: Any) -> "_Steps":
        """Closes the span for a `yield from`, and returns an iterator that opens it again for each step."""
        iterator = iterable if hasattr(iterable, "send") else iter(iterable)
        steps = _Steps(self, iterator)
        self.pause()
        return steps

    def __enter__(self) -> "Span":
        self.resume()
        return self

    def __exit__(self, *_: object) -> None:
        self.pause()


class _Steps:
    """Wraps the iterator to which a generator delegates, and has that generator's span open during each step."""

    def __init__(self, span: Span, iterator: Any) -> None:
        self._span = span
        self._iterator = iterator

    def __iter__(self) -> "_Steps":
        return self

    def __next__(self) -> Any:
        with self._span:
            return next(self._iterator)

    def __getattr__(self, name: str) -> Any:
        """Offers `send`, `throw` and `close` only if the iterator has them, since `yield from` asks whether it does."""
        method = getattr(self._iterator, name)

        def step(*arguments: Any) -> Any:
            with self._span:
                return method(*arguments)

        return step
