"""Counting the queries, requests and commands that the project's code sends, by the line that sends each."""

import ast
import contextlib
import functools
import gc
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from pytest_maremark.session.codes import NOT_PYTHON, file_of, read_file, syntax_of
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.importing import AfterImport
from pytest_maremark.session.like_importlib_bootstrap import with_a_listener
from pytest_maremark.session.places import Places, function_id, serves_a_request
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


Shape = Callable[[Iterable[str]], str]
"""Returns what is sent, without its values. It is given the strings of the project's modules that led here."""
Hooks = Mapping[str, Callable[[Any], object]]
"""By the name of a library's module, what makes that library call `note`."""
_MOST_IN_THE_USERS_RUN = 2000
"""For each test. That is enough to tell that it repeats itself, and keeps a busy test as quick as it was."""
_NEAREST_FRAMES = 12
"""A mapper that calls its driver is this near: about seven of the frames are ours, and a few may be another tool's."""
_MALFORMED = (AttributeError, IndexError, TypeError, ValueError)
"""What reading a call's arguments raises when they are mocks, or such that the library will refuse them."""
_frame = sys._getframe
barrier = Barrier()
"""Around all counting. Nobody makes up for a missed count, since that only leaves the count one lower."""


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

    def add(self, metric: str, shape: Shape, may_block: bool, counted_by: tuple[str, ...], by_way: bool) -> None:
        has_room = self._is_exact or (may_block and self._noted < _MOST_IN_THE_USERS_RUN)
        if self.is_paused or not has_room or (counted_by and _is_called_by(counted_by)):
            return
        self._noted += 1
        callers = self._places.callers()
        if counted_by and any(str(frame.f_globals.get("__name__")).startswith(counted_by) for frame, *_ in callers):
            return
        libraries = [frame for frame, role, _ in callers if role == "library"]
        own = [(frame, place) for frame, role, path in callers if (place := self._place_of(frame, role, path))]
        own = own or [(frame, place) for frame in libraries if (place := self._declaration_at_work(frame))]
        if not ((requests := list(filter(serves_a_request, libraries))) or own):
            return
        call = requests[-1] if requests else own[-1][0]
        outside = itertools.dropwhile(lambda caller: caller.frame is not call, callers if self._is_exact else ())
        statement = next((self._places.statement_at(frame) for frame, role, _ in outside if role == "spec"), "")
        way = frozenset((frame.f_code.co_filename, frame.f_lineno) for frame, role, _ in callers if role == "code")
        strings = (text for file, _ in way for text in _strings_in(file))
        send = Send(metric, _shape_or_unknown(shape, strings), may_block, *(own[0][1] if own else ("", 0)), statement)
        self._sent[send, (call if self._is_exact else id(call), by_way and way)] += 1

    def _place_of(self, frame: FrameType, role: str, path: str) -> tuple[str, int] | None:
        """In the project's code, or in one of its Jinja or Django templates."""
        if role == "code":
            if template := frame.f_globals.get("__jinja_template__"):
                return path, template.get_corresponding_lineno(frame.f_lineno)
            return function_id(path, frame.f_code), frame.f_lineno
        if frame.f_code.co_name == "render_annotated":
            node: Any = frame.f_locals.get("self")
            role, path = self._places.of(str(getattr(getattr(node, "origin", None), "name", "")))
            return (path, node.token.lineno) if role == "code" else None
        return None

    def _declaration_at_work(self, frame: FrameType) -> tuple[str, int] | None:
        """A view, a serializer or an endpoint's response may be all declarations, so only a library's code runs."""
        if frame.f_code.co_varnames[:1] != ("self",) or str(frame.f_globals.get("__name__")).startswith("django.db"):
            return None
        values = frame.f_locals
        scope = values.get("scope") if serves_a_request(frame) else None
        if code := getattr(scope.get("endpoint") if isinstance(scope, dict) else None, "__code__", None):
            role, path = self._places.of(code.co_filename)
            return (function_id(path, code), code.co_firstlineno) if role == "code" else None
        kind = type(values.get("self"))
        role, path = self._places.of(file_of(sys.modules.get(kind.__module__)) or "")
        return (f"{path}::{kind.__qualname__}", 0) if role == "code" else None


def _is_called_by(modules: tuple[str, ...]) -> bool:
    """A quick look at the nearest frames, which spares most of a mapper's queries a second walk of every stack."""
    frame: FrameType | None = _frame()
    for _ in range(_NEAREST_FRAMES):
        if frame is None:
            break
        if str(frame.f_globals.get("__name__")).startswith(modules):
            return True
        frame = frame.f_back
    return False


def _shape_or_unknown(shape: Shape, strings: Iterable[str]) -> str:
    try:
        return shape(strings)
    except _MALFORMED:  # such as an empty command, or an address that does not parse
        return "?"


@functools.cache
def _strings_in(file: str) -> list[str]:
    """Returns those of its code, without its docstrings."""
    with contextlib.suppress(*NOT_PYTHON):
        nodes = list(ast.walk(syntax_of(read_file(file))))
        prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        values = (node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in prose)
        return [value for value in values if isinstance(value, str)]
    return []


def note(
    metric: str, shape: Shape, *, may_block: bool = True, counted_by: tuple[str, ...] = (), by_way: bool = False
) -> None:
    """`counted_by` are the modules of libraries that have noted it already, if it came through one of them.

    With `by_way`, it repeats only if it comes through the same lines. That is for a shape that cannot tell kinds apart.
    """
    if tally := Tally.running:
        with barrier:
            tally.add(metric, shape, may_block, counted_by, by_way)


def listen(hooks: Hooks) -> None:
    def hook(name: str, module: ModuleType) -> None:
        with contextlib.suppress(AttributeError):  # another version, or a stand-in, may lack what we need
            hooks[name](module)

    AfterImport(hooks.__contains__, hook)
    for name in hooks:
        module = sys.modules.get(name)
        if type(module) is ModuleType:  # a lazy one would import itself at our touch
            with barrier:
                hook(name, module)


def call_before(owner: type, name: str, first: Callable[..., object]) -> None:
    """From now on, `first` gets the arguments of each call of this method.

    The method is replaced on the library's own class. So the project's objects keep their real types, and its
    subclasses and patches come on top of ours as they would on top of the library's.
    """

    def listener(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if Tally.running:
            with barrier:
                try:
                    first(*arguments, **options)
                except _MALFORMED:
                    return

    method = with_a_listener(getattr(owner, name), listener)
    try:
        setattr(owner, name, method)
    except TypeError:
        _set_on_a_compiled_class(owner, name, method)


def _set_on_a_compiled_class(owner: type, name: str, method: object) -> None:
    """Python shows such a class's namespace only through a read-only view, but the collector sees what is behind it."""
    (namespace,) = gc.get_referents(vars(owner))
    namespace[name] = method
    # The interpreter remembers where it found each method.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
