"""Counting the queries, requests and commands that the project's code sends, by the line that sends each."""

import contextlib
import re
import sys
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

from .codes import file_of, read_file
from .importing import AfterImport
from .places import Places, function_id

Shape = Callable[[Container[str]], str]
"""Returns what is sent, without its values. It is given the words of the project's source that led here."""
Hooks = Mapping[str, Callable[[Any], object]]
"""By the name of a library's module, what makes that library call `note`."""
_MOST_IN_THE_USERS_RUN = 500
"""For each test. That is enough to tell that it repeats itself, and keeps a busy test as quick as it was."""
_HANDLERS = {"get_response", "get_response_async", "__call__"}


class Send(NamedTuple):
    metric: str
    shape: str
    may_block: bool
    function: str
    """A template's path stands for it, or a class of the project where only a library's code ran."""
    line: int
    statement: str
    """The test's, which led to it."""


class Counts(NamedTuple):
    total: Counter[Send]
    in_one_call: Counter[Send]
    """The most that any one call from the test sent."""


class Tally:
    running: "Tally | None" = None

    def __init__(self, places: Places, *, is_exact: bool) -> None:
        """An exact one keeps the frame of each call alive, since the next call would get the same address."""
        self.is_paused = False
        self._places, self._is_exact = places, is_exact
        self._sent: Counter[tuple[Send, object]] = Counter()
        self._words: dict[str, set[str]] = {}
        self._noted = 0

    @contextlib.contextmanager
    def counting(self) -> Iterator[Counts]:
        counts, Tally.running = Counts(Counter(), Counter()), self
        try:
            yield counts
        finally:
            Tally.running, self._noted = None, 0
            for (send, _), count in list(self._sent.items()):
                counts.total[send] += count
                counts.in_one_call[send] = max(counts.in_one_call[send], count)
            self._sent.clear()

    def add(self, metric: str, shape: Shape, may_block: bool, counted_by: tuple[str, ...]) -> None:
        self._noted += may_block
        if self.is_paused or not (self._is_exact or (may_block and self._noted <= _MOST_IN_THE_USERS_RUN)):
            return
        callers = list(self._places.callers())
        if counted_by and any(str(frame.f_globals.get("__name__")).startswith(counted_by) for frame, *_ in callers):
            return
        statement = self._places.statement_at(callers[-1][0]) if self._is_exact and callers[-1][1] == "spec" else ""
        libraries = [frame for frame, role, _ in callers if role == "library"]
        own = [(frame, place) for frame, role, path in callers if (place := self._place_of(frame, role, path))]
        own = own or [(frame, place) for frame in libraries if (place := self._class_at_work(frame))]
        requests = [frame for frame in libraries if _serves_a_request(frame)]
        if own or requests:
            call = requests[-1] if requests else own[-1][0]
            words = _Words(self._words, [frame.f_code.co_filename for frame, role, _ in callers if role == "code"])
            send = Send(metric, shape(words), may_block, *(own[0][1] if own else ("", 0)), statement)
            self._sent[send, call if self._is_exact else id(call)] += 1

    def _place_of(self, frame: FrameType, role: str, path: str) -> tuple[str, int] | None:
        """In the project's code, or in one of its Jinja or Django templates."""
        if role == "code":
            if template := frame.f_globals.get("__jinja_template__"):
                return path, template.get_corresponding_lineno(frame.f_lineno)
            return function_id(path, frame.f_code), frame.f_lineno
        if frame.f_code.co_name == "render_annotated":
            node = frame.f_locals["self"]
            role, path = self._places.of(str(getattr(getattr(node, "origin", None), "name", "")))
            return (path, node.token.lineno) if role == "code" else None
        return None

    def _class_at_work(self, frame: FrameType) -> tuple[str, int] | None:
        """A view or a serializer may be all declarations, so that only its base class's code runs."""
        if frame.f_code.co_varnames[:1] != ("self",) or str(frame.f_globals.get("__name__")).startswith("django.db"):
            return None
        kind = type(frame.f_locals.get("self"))
        role, path = self._places.of(file_of(sys.modules.get(kind.__module__)) or "")
        return (f"{path}::{kind.__qualname__}", 0) if role == "code" else None


def _serves_a_request(frame: FrameType) -> bool:
    """All that an application does for one request of a test client is one call."""
    code = frame.f_code
    if code.co_name not in _HANDLERS:
        return False
    is_djangos = code.co_qualname.startswith("BaseHandler.")
    return is_djangos or code.co_varnames[1:3] in (("environ", "start_response"), ("scope", "receive"))


@dataclass
class _Words:
    by_file: dict[str, set[str]]
    files: list[str]

    def __contains__(self, word: object) -> bool:
        for file in set(self.files) - self.by_file.keys():
            self.by_file[file] = set(re.findall(r"\w+", read_file(file).decode(errors="replace")))
        return any(word in self.by_file[file] for file in self.files)


def note(metric: str, shape: Shape, *, may_block: bool = True, counted_by: tuple[str, ...] = ()) -> None:
    """`counted_by` are the modules of libraries that have noted it already, if it came through one of them."""
    if tally := Tally.running:
        with contextlib.suppress(Exception):  # counting must not change a test's outcome
            tally.add(metric, shape, may_block, counted_by)


def listen(hooks: Hooks) -> None:
    def hook(module: Any) -> None:
        with contextlib.suppress(Exception):  # another version, or a stand-in, may lack what we need
            hooks[module.__name__](module)

    AfterImport(hooks.__contains__, hook)
    for name in hooks.keys() & sys.modules.keys():
        hook(sys.modules[name])


def call_before(owner: Any, name: str, first: Callable[..., object]) -> None:
    """From now on, `first` gets the arguments of each call of this method."""
    import functools
    import inspect

    method = getattr(owner, name)

    def before(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if Tally.running:
            with contextlib.suppress(Exception):
                first(*arguments, **options)

    def plain(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        before(arguments, options)
        return method(*arguments, **options)

    async def awaited(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        before(arguments, options)
        return await method(*arguments, **options)

    setattr(owner, name, functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else plain))


class InPlaceOf:
    """Stands for a built-in function, which does not become a method when a class holds it."""

    def __init__(self, function: Callable[..., Any], call: Callable[..., Any]) -> None:
        self.__wrapped__, self._call = function, call

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return self._call(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)
