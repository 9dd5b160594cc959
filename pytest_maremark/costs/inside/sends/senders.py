"""Reading off the stack where a query, a request or a command comes from.

    the sender       the innermost frame of the project's code or templates. Failing that, it is a library's frame that
                     works for one of the project's declarations, such as a serializer
    the call         the outermost such frame, or the handler of a web request. Only sends within one call are repeats
    the statement    the statement of the test that made that call

A send with neither a sender nor a web request is the test's own.

All of this runs for each send of the user's run, so each step is one plain pass over the stack.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Hashable
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import CodeType, FrameType
from typing import Any, NamedTuple

from pytest_maremark.session.codes import file_of
from pytest_maremark.session.places import Caller, Places, function_id, serves_a_request
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .records import TAKES_THE_ITEMS, Place

__builtins__ = REAL_BUILTINS

_NO_PLACE = Place("", 0)
_BYTES_OF_AN_INSTRUCTION = 2
_CACHED_COLUMNS = 10_000
"""A large application sends from about a thousand places, each with a few callers."""
_IS_AWAITED = CO_COROUTINE | CO_ASYNC_GENERATOR


class Origin(NamedTuple):
    path: tuple[Place, ...]
    """The project's lines within the call, from the sender outwards."""
    call: FrameType
    library_frames: list[FrameType]
    """The frames between the send and its sender."""
    files: frozenset[str]
    """The project's modules that are on the stack."""


class Senders:
    def __init__(self, places: Places) -> None:
        self._places = places

    def origin_of(self, callers: list[Caller]) -> Origin | None:
        """Returns None for a send of the test's own. `callers` go from the innermost outwards."""
        frames = [caller.frame for caller in callers]
        handlers = [caller.frame for caller in callers if caller.role == "library" and serves_a_request(caller.frame)]
        if handlers:
            within_the_call = callers[: frames.index(handlers[-1]) + 1]
            senders = self._senders_in_a_request(within_the_call, frames.index(handlers[0]))
            call = handlers[-1]
        else:
            senders = self._places_in_the_project(callers) or self._places_of_declarations(callers)
            if not senders:
                return None
            call, _ = senders[-1]

        sender = senders[0][0] if senders else call
        path = tuple(dict.fromkeys(place for _, place in senders))
        files = frozenset(caller.frame.f_code.co_filename for caller in callers if caller.role == "code")
        return Origin(path or (_NO_PLACE,), call, frames[: frames.index(sender)], files)

    def _senders_in_a_request(self, callers: list[Caller], innermost_handler: int) -> list[tuple[FrameType, Place]]:
        """A middleware of the project only passes a request on, so a declaration further in says more than it does."""
        end_of_the_view = innermost_handler
        for position, caller in enumerate(callers[:innermost_handler]):
            if caller.frame.f_code.co_qualname.startswith("BaseHandler._get_response"):
                end_of_the_view = position
                break
        view = callers[: end_of_the_view + 1]
        middleware = callers[end_of_the_view + 1 :]
        in_the_view = self._places_in_the_project(view) or self._places_of_declarations(view)
        if in_the_view and "::" not in in_the_view[-1][1].function:
            in_the_view += self._view_that_has_returned(view[-1].frame)
        return in_the_view + self._places_in_the_project(middleware)

    def _view_that_has_returned(self, handler: FrameType) -> list[tuple[FrameType, Place]]:
        """Django renders the template of a class-based view only afterwards, so that view is no longer on the stack."""
        view_class = getattr(handler.f_locals.get("callback"), "view_class", None)
        place = self._place_of_a_class(view_class) if view_class else None
        return [(handler, place)] if place else []

    def _places_in_the_project(self, callers: list[Caller]) -> list[tuple[FrameType, Place]]:
        """Returns the frames that run the project's code or its templates, the innermost first, each with its place."""
        senders = []
        for frame, role, path in callers:
            if role == "code" or frame.f_code.co_name == "render_annotated":
                place = self._place_of(frame, role, path)
                if place:
                    senders.append((frame, place))
        return senders

    def _place_of(self, frame: FrameType, role: str, path: str) -> Place | None:
        """Returns where a frame is in the project's code, or in one of its Jinja or Django templates, if it is."""
        if role == "code":
            jinja_template = frame.f_globals.get("__jinja_template__")
            if jinja_template:
                return Place(path, jinja_template.get_corresponding_lineno(frame.f_lineno))
            return Place(function_id(path, frame.f_code), frame.f_lineno or 0, _column_of(frame.f_code, frame.f_lasti))
        # Django renders each node of a template with the method `render_annotated`.
        node: Any = frame.f_locals.get("self")
        origin = getattr(node, "origin", None)
        template_role, template_path = self._places.of(str(getattr(origin, "name", "")))
        if template_role == "code":
            return Place(template_path, node.token.lineno)
        return None

    def _places_of_declarations(self, callers: list[Caller]) -> list[tuple[FrameType, Place]]:
        """Returns the frames that work for one of the project's declarations, each with the place of that."""
        senders = []
        for frame, role, _ in callers:
            place = self._declaration_behind(frame) if role == "library" else None
            if place:
                senders.append((frame, place))
        return senders

    def _declaration_behind(self, frame: FrameType) -> Place | None:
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
            return Place(function_id(path, endpoint_code), endpoint_code.co_firstlineno)

        return self._place_of_a_class(type(variables.get("self")))

    def _place_of_a_class(self, declared: type) -> Place | None:
        module = sys.modules.get(declared.__module__)
        role, path = self._places.of(file_of(module) or "")
        if role != "code":
            return None
        return Place(f"{path}::{declared.__qualname__}", 0)

    def is_the_projects(self, frame: FrameType) -> bool:
        role, _ = self._places.of(frame.f_code.co_filename)
        return role == "code"

    def statement_that_made(self, call: FrameType, callers: list[Caller]) -> str:
        """Returns the text of the statement in a test file that led to this call, or "" if there is none."""
        has_reached_the_call = False
        for frame, role, _ in callers:
            if frame is call:
                has_reached_the_call = True
            if has_reached_the_call and role == "spec":
                return self._places.statement_at(frame)
        return ""

    def path_that_holds_a_loop(self, innermost: FrameType | None) -> tuple[Place, ...]:
        """Returns the project's lines on this stack, if a coroutine runs them and so an event loop waits for them.

        It returns none for what an asynchronous library does itself, for a test's own coroutine that calls plain code,
        for a test's fake, and for an import, which happens only once.
        """
        path: list[Place] = []
        has_met_a_coroutine = False
        frame = innermost
        while frame is not None:
            code = frame.f_code
            role, file = self._places.of(code.co_filename)
            is_the_first_coroutine = code.co_flags & _IS_AWAITED and not has_met_a_coroutine
            if role == "spec" or code.co_name == "<module>":
                break
            if role == "code":
                path.append(self._place_of(frame, role, file) or _NO_PLACE)
            if is_the_first_coroutine and not path:
                break
            if is_the_first_coroutine:
                has_met_a_coroutine = True
            frame = frame.f_back
        return tuple(dict.fromkeys(path)) if has_met_a_coroutine else ()


@functools.lru_cache(maxsize=_CACHED_COLUMNS)
def _column_of(code: CodeType, offset: int) -> int:
    if dis.opname[code.co_code[offset]] in ("GET_ITER", "FOR_ITER"):
        return TAKES_THE_ITEMS
    positions = itertools.islice(code.co_positions(), offset // _BYTES_OF_AN_INSTRUCTION, None)
    _line, _end_line, column, _end_column = next(positions)
    return column or 0


class _Mark:
    """It stands in a frame's slot for a trace function, and does nothing if a tracer ever calls it."""

    def __call__(self, *_: object) -> None:
        return None


def identity_of(call: FrameType) -> Hashable:
    """Returns what tells a call from every other.

    A frame has no weak references, and its address is used again. Keeping the frame would keep its variables alive,
    such as a cursor that locks its table, so that is done only where a tracer has taken the slot for our mark.
    """
    if call.f_trace is None:
        call.f_trace = _Mark()
    return call.f_trace if isinstance(call.f_trace, _Mark) else call


def guess_at_the_call(call: FrameType, callers: list[Caller]) -> Hashable:
    """Returns what tells a call from most others, without keeping its frame and so its variables alive.

    The next call may get the same address. It is then told apart by where the test stands, unless that is in a loop.
    """
    return id(call), tuple(caller.frame.f_lasti for caller in callers if caller.role == "spec")
