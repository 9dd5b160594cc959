"""Spans: the stretches of time in which one of some chosen functions is the outermost of them that runs."""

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
"""It is given the function's id as a span opens, and returns what to call when that closes."""
_MOST_INNER_CALLS = 8
_NOTHING = contextlib.nullcontext()
_current: ContextVar["Span | None"] = ContextVar("maremark_span", default=None)


def span_id(path: str, code: CodeType) -> str:
    unit = function_id(path, code)
    return f"{unit}.{code.co_name}" if ".<locals>" in code.co_qualname else unit


class Spans:
    def __init__(self, places: Places) -> None:
        self.calls: dict[str, int] = defaultdict(int)
        self.lines: dict[str, int] = defaultdict(int)
        """By changed function, how often it was called, and how often it came to a changed line."""
        self.is_paused = False
        self.is_a_new_call = True
        """The span that opens now has not been open before, as a generator's has after its first step."""
        self.listener: Listener | None = None
        self.open: dict[Span, int] = {}
        self.threads: Counter[int] = Counter()
        self._places = places
        self._chosen: Collection[str] = ()
        self._counted: Mapping[str, frozenset[int]] = {}
        self._live: dict[str, weakref.WeakSet[FunctionType]] = defaultdict(weakref.WeakSet)
        self._plain: dict[FunctionType, CodeType] = {}
        self._by_name: dict[str, list[tuple[FunctionType, CodeType]]] = defaultdict(list)
        """The functions with their new code."""
        self._modules: set[str] = set()
        self.tests_thread = get_ident()
        AfterImport(lambda name: name.rpartition(".")[2] in self._modules, lambda *_: self._give_new_code())
        gc.unfreeze()

    def __reduce__(self) -> tuple[type["_Deaf"], tuple[()]]:
        """A nested function may be sent to another process with its code, as joblib does."""
        return _Deaf, ()

    def choose(self, functions: Collection[str], counted: Mapping[str, frozenset[int]]) -> None:
        """`counted` holds the changed lines of each function whose calls and lines are to be counted."""
        while self._plain:
            function, plain = self._plain.popitem()
            function.__code__ = plain
        self._chosen, self._counted = set(functions), counted
        self._by_name.clear()
        self.calls.clear()
        self.lines.clear()
        paths = {name.partition("::")[0] for name in (*functions, *counted)}
        self._modules = {path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2] for path in paths}
        if paths:
            self._give_new_code()

    def find_new_functions(self) -> None:
        """Objects that were frozen after the last search are not searched again."""
        for function, code in live_functions():
            role, path = self._places.of(code.co_filename)
            if role == "code" and not code.co_name.startswith("<"):
                self._live[function_id(path, code)].add(function)

    def _give_new_code(self) -> None:
        self.find_new_functions()
        nested = (name.rpartition(".")[0] for name in self._chosen)
        for unit in self._live.keys() & {*self._chosen, *self._counted, *nested}:
            for function in set(self._live[unit]) - self._plain.keys():
                plain = function.__code__
                name = span_id(unit.partition("::")[0], plain)
                spans = frozenset({name, *(chosen for chosen in self._chosen if chosen.startswith(f"{unit}."))})
                with contextlib.suppress(SyntaxError, ValueError, RecursionError, KeyError):
                    codes = rewritten(self, plain.co_filename, unit, plain.co_flags, spans, self._counted.get(unit))
                    if (code := codes[plain.co_qualname, plain.co_firstlineno]).co_freevars == plain.co_freevars:
                        function.__code__, self._plain[function] = code, plain
                        self._by_name[name].append((function, code))

    def function_with(self, code: CodeType) -> FunctionType | None:
        """Returns None unless there is exactly one."""
        found = [function for function in self._plain if function.__code__ is code]
        return found[0] if len(found) == 1 else None

    @contextlib.contextmanager
    def heard_by(self, listener: Listener) -> Iterator[None]:
        self.listener = listener
        try:
            yield
        finally:
            self.listener = None
            for span in list(self.open):
                span.pause()

    def give_back(self, names: Iterable[str]) -> None:
        for function, code in (pair for name in names for pair in self._by_name[name]):
            function.__code__ = code

    # The rewritten code calls the rest.

    def around(self, name: str, unit: str, *, waits: bool = False) -> "Span | contextlib.nullcontext[None]":
        if (outer := _current.get()) is None or outer not in self.open:
            return Span(self, name if name in self._chosen else unit if unit in self._chosen else "", waits=waits)
        outer.inner_calls += 1
        # These calls would be slowed, and on one tree perhaps more than on the other.
        if outer.inner_calls > _MOST_INNER_CALLS and not (outer.waits or self._counted or name in outer.made_plain):
            outer.made_plain.add(name)
            for function, _ in self._by_name[name]:
                function.__code__ = self._plain[function]
        return _NOTHING

    def waiting(self, name: str, unit: str) -> "Span | contextlib.nullcontext[None]":
        """For a coroutine or a generator. Others may want to be heard while it waits."""
        return self.around(name, unit, waits=True)


class _Deaf:
    """Stands for `Spans` in a process that nobody listens to."""

    def __init__(self) -> None:
        self.calls = self.lines = Counter[str]()

    def around(self, *_: str) -> "contextlib.nullcontext[None]":
        return _NOTHING

    waiting = around


class Span:
    """A coroutine's stays open while it waits. A generator's is closed while its consumer works."""

    def __init__(self, spans: Spans, name: str, *, waits: bool) -> None:
        self._spans, self._name, self.waits = spans, name, waits
        self._close: Callable[[], object] | None = None
        self._was_open = False
        self.inner_calls = 0
        self.made_plain: set[str] = set()
        """The functions that have their own code back while this is open."""

    def resume(self, value: Any = None) -> Any:
        spans = self._spans
        if self._name and spans.listener and not spans.is_paused and _current.get() not in spans.open:
            thread = get_ident()
            # A thread does not inherit the span of the call that set it to work, as a task does.
            if thread == spans.tests_thread or len(spans.open) == spans.threads[thread]:
                spans.open[self] = thread
                spans.threads[thread] += 1
                _current.set(self)
                spans.is_a_new_call, self._was_open = not self._was_open, True
                self._close = spans.listener(self._name)
        return value

    def pause(self, value: Any = None) -> Any:
        if close := self._close:
            self._close = None
            close()
        if (thread := self._spans.open.pop(self, None)) is not None:
            self._spans.threads[thread] -= 1
            self._spans.give_back(self.made_plain)
        return value

    def steps_of(self, iterable: Any) -> "_Steps":
        steps = _Steps(self, iterable if hasattr(iterable, "send") else iter(iterable))
        self.pause()
        return steps

    def __enter__(self) -> "Span":
        self.resume()
        return self

    def __exit__(self, *_: object) -> None:
        self.pause()


class _Steps:
    """What a generator delegates to, with its span open during each step."""

    def __init__(self, span: Span, iterator: Any) -> None:
        self._span, self._iterator = span, iterator

    def __iter__(self) -> "_Steps":
        return self

    def __next__(self) -> Any:
        with self._span:
            return next(self._iterator)

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._iterator, name)

        def step(*arguments: Any) -> Any:
            with self._span:
                return method(*arguments)

        return step
