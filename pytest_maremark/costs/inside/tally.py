"""Counting the queries, requests and commands that the project's code sends, by the line that sends each.

A hook on a library calls `note` for each send. The running `Tally` then reads three things off the stack:

    the sender       the innermost frame of the project's code or templates. Failing that, it is a library's frame that
                     works for one of the project's declarations, such as a serializer
    the call         the outermost such frame, or the handler of a web request. Only sends within one call are repeats
    the statement    the statement of the test that made that call

A send with neither a sender nor a web request is the test's own, and is not counted.

All of this runs inside the project's calls, and the profiler counts its calls against the effort for a test. So each
step is one plain pass over the stack.
"""

import ast
import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from pytest_maremark.session.codes import NOT_PYTHON, file_of, read_file, syntax_of
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.places import Caller, Places, function_id, serves_a_request
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


Shape = Callable[[Iterable[str]], str]
"""Returns what is sent, without its values. It is given the string literals of the project's modules that led here."""
_Place = tuple[str, int]
"""The `function` and the `line` of a `Send`."""
_CallPath = frozenset[tuple[str, int]]
"""The file and the line of each of the project's frames that led to a send."""

MALFORMED_ARGUMENTS = (AttributeError, IndexError, TypeError, ValueError)
"""What reading a call's arguments raises when they are mocks, or such that the library will refuse them."""
_MOST_SENDS_IN_THE_USERS_RUN = 2000
"""Only so many sends of a test are examined. That tells that it repeats itself, and keeps a busy test quick."""
_NEAREST_FRAMES = 12
"""A mapper that calls its driver is this near: about seven of the frames are ours, and a few may be another tool's."""
_NO_PLACE: _Place = ("", 0)

_get_frame = sys._getframe  # it is bound here, since a test may replace it in `sys`
barrier = Barrier()
"""It stands around all counting. Nothing makes up for a missed send, since that only leaves the count one lower."""


class Send(NamedTuple):
    """One kind of query, request or command, sent from one place."""

    metric: str
    shape: str
    """What is sent, without its values."""
    may_block: bool
    """Whether repeating it can block a patch. A query that writes cannot."""
    function: str
    """The sender's id. It may also be a template's path, or a class of the project where only a library's code ran."""
    line: int
    statement: str
    """The test's statement that led to it. Only an exact tally finds that."""


class Counts(NamedTuple):
    """What the project sent under one test."""

    total: Counter[Send]
    in_one_call: Counter[Send]
    """The most that any one call from the test sent."""


class Tally:
    """Counts the sends of one test at a time."""

    running: "Tally | None" = None
    """The tally that is counting, to which the hooks report."""

    def __init__(self, places: Places, *, is_exact: bool) -> None:
        """An exact tally is for weighing. Any other is for the user's run, and cuts corners to stay cheap.

        An exact one counts every send, and finds the test's statement. It also keeps the frame of each call alive,
        since the next call would get the same address.
        """
        self.is_paused = False
        """No send is counted while this is set, as it is while a fixture is set up."""
        self._places = places
        self._is_exact = is_exact
        self._sent: Counter[tuple[Send, object]] = Counter()
        """By a send and by what identifies its call, how often that call sent it."""
        self._examined_sends = 0

    @contextlib.contextmanager
    def counting(self) -> Iterator[Counts]:
        """Makes this the running tally. The counts that it yields are filled in when the context ends."""
        counts = Counts(total=Counter(), in_one_call=Counter())
        Tally.running = self
        try:
            yield counts
        finally:
            Tally.running = None
            self._examined_sends = 0
            for (send, _), count in list(self._sent.items()):  # a copy, since another thread may still be adding
                counts.total[send] += count
                counts.in_one_call[send] = max(counts.in_one_call[send], count)
            self._sent.clear()

    def add(self, metric: str, shape: Shape, may_block: bool, counted_by: tuple[str, ...], by_call_path: bool) -> None:
        """Counts one send, if it is the project's. `note` describes the parameters."""
        is_wanted = self._is_exact or (may_block and self._examined_sends < _MOST_SENDS_IN_THE_USERS_RUN)
        if self.is_paused or not is_wanted:
            return
        if counted_by and _is_called_closely_by(counted_by):
            return
        self._examined_sends += 1
        callers = self._places.callers()
        if counted_by and _has_a_frame_of(counted_by, callers):
            return

        library_frames = [caller.frame for caller in callers if caller.role == "library"]
        senders = self._places_in_the_project(callers) or self._places_of_declarations(library_frames)
        request_handlers = list(filter(serves_a_request, library_frames))
        if request_handlers:
            call = request_handlers[-1]
        elif senders:
            call, _ = senders[-1]
        else:
            return
        place = _NO_PLACE
        if senders:
            _, place = senders[0]
        function, line = place

        statement = self._statement_that_made(call, callers) if self._is_exact else ""
        project_frames = [caller.frame for caller in callers if caller.role == "code"]
        call_path = frozenset({(frame.f_code.co_filename, frame.f_lineno) for frame in project_frames})
        send = Send(metric, _shape_or_unknown(shape, _strings_along(call_path)), may_block, function, line, statement)
        call_identity = call if self._is_exact else id(call)
        repeats_within = (call_identity, call_path if by_call_path else None)
        self._sent[send, repeats_within] += 1

    def _places_in_the_project(self, callers: list[Caller]) -> list[tuple[FrameType, _Place]]:
        """Returns the frames that run the project's code or its templates, the innermost first, each with its place."""
        senders = []
        for frame, role, path in callers:
            place = self._place_of(frame, role, path)
            if place:
                senders.append((frame, place))
        return senders

    def _place_of(self, frame: FrameType, role: str, path: str) -> _Place | None:
        """Returns where a frame is in the project's code, or in one of its Jinja or Django templates, if it is."""
        if role == "code":
            jinja_template = frame.f_globals.get("__jinja_template__")
            if jinja_template:
                return path, jinja_template.get_corresponding_lineno(frame.f_lineno)
            return function_id(path, frame.f_code), frame.f_lineno
        if frame.f_code.co_name == "render_annotated":  # Django renders each node of a template with this method
            node: Any = frame.f_locals.get("self")
            origin = getattr(node, "origin", None)
            template_role, template_path = self._places.of(str(getattr(origin, "name", "")))
            if template_role == "code":
                return template_path, node.token.lineno
        return None

    def _places_of_declarations(self, library_frames: list[FrameType]) -> list[tuple[FrameType, _Place]]:
        """Returns the frames that work for one of the project's declarations, each with the place of that."""
        senders = []
        for frame in library_frames:
            place = self._declaration_behind(frame)
            if place:
                senders.append((frame, place))
        return senders

    def _declaration_behind(self, frame: FrameType) -> _Place | None:
        """Returns the project's endpoint or class for which a library's method is running, if there is one.

        A view, a serializer or an endpoint's response may be all declarations, so that only a library's code runs.
        """
        is_a_method = frame.f_code.co_varnames[:1] == ("self",)
        # A model is the project's class too, but its queries belong to whatever uses it.
        if not is_a_method or str(frame.f_globals.get("__name__")).startswith("django.db"):
            return None
        variables = frame.f_locals

        asgi_scope = variables.get("scope") if serves_a_request(frame) else None
        endpoint = asgi_scope.get("endpoint") if isinstance(asgi_scope, dict) else None
        endpoint_code = getattr(endpoint, "__code__", None)
        if endpoint_code:
            role, path = self._places.of(endpoint_code.co_filename)
            if role != "code":
                return None
            return function_id(path, endpoint_code), endpoint_code.co_firstlineno

        receiver_class = type(variables.get("self"))
        module = sys.modules.get(receiver_class.__module__)
        role, path = self._places.of(file_of(module) or "")
        if role != "code":
            return None
        return f"{path}::{receiver_class.__qualname__}", 0

    def _statement_that_made(self, call: FrameType, callers: list[Caller]) -> str:
        """Returns the text of the statement in a test file that led to this call, or "" if there is none.

        `callers` go from the innermost outwards, and those in test files have the role "spec".
        """
        has_reached_the_call = False
        for frame, role, _ in callers:
            if frame is call:
                has_reached_the_call = True
            if has_reached_the_call and role == "spec":
                return self._places.statement_at(frame)
        return ""


def note(
    metric: str, shape: Shape, *, may_block: bool = True, counted_by: tuple[str, ...] = (), by_call_path: bool = False
) -> None:
    """Reports one send to the running tally, if there is one.

    `counted_by` has the starts of the names of modules whose own hooks have noted the send, if it came through them.
    With `by_call_path`, sends are repeats only if they come through the same lines of the project. That is for a
    shape that cannot tell their kinds apart.
    """
    tally = Tally.running
    if tally:
        with barrier:
            tally.add(metric, shape, may_block, counted_by, by_call_path)


def _is_called_closely_by(module_prefixes: tuple[str, ...]) -> bool:
    """Whether one of the nearest frames is in one of these modules.

    This quick test spares most of a mapper's queries a second walk of every stack.
    """
    frame: FrameType | None = _get_frame()
    for _ in range(_NEAREST_FRAMES):
        if frame is None:
            break
        if str(frame.f_globals.get("__name__")).startswith(module_prefixes):
            return True
        frame = frame.f_back
    return False


def _has_a_frame_of(module_prefixes: tuple[str, ...], callers: list[Caller]) -> bool:
    """Whether any of the callers is in one of these modules."""
    for caller in callers:
        module_name = str(caller.frame.f_globals.get("__name__"))
        if module_name.startswith(module_prefixes):
            return True
    return False


def _shape_or_unknown(shape: Shape, strings: Iterable[str]) -> str:
    try:
        return shape(strings)
    except MALFORMED_ARGUMENTS:  # such as an empty command, or an address that does not parse
        return "?"


def _strings_along(call_path: _CallPath) -> Iterator[str]:
    """Yields the string literals of the files on a call path. It is lazy, since the shape of a query needs none."""
    for file, _ in call_path:
        yield from _strings_in(file)


@functools.cache
def _strings_in(file: str) -> list[str]:
    """Returns a file's string literals, without its docstrings. A file that is not Python has none."""
    with contextlib.suppress(*NOT_PYTHON):
        nodes = list(ast.walk(syntax_of(read_file(file))))
        docstring_ids = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        constants = [node for node in nodes if isinstance(node, ast.Constant)]
        values = [constant.value for constant in constants if id(constant) not in docstring_ids]
        return [value for value in values if isinstance(value, str)]
    return []
