"""The tracer under which a script runs. It counts steps, and notes the branches that the targets take.

A *target* is a function that the patch changed or affects. A *step* is a call of any Python function, or a line of a
target. Steps repeat exactly, so they bound a script and the whole search in a way that no clock can.
"""

import re
from collections.abc import Callable, Mapping
from types import CodeType, FrameType
from typing import Any

from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.differences import thresholds
from pytest_maremark.session.places import function_id

from .messages import Branch

_Tracer = Callable[[FrameType, str, Any], Any]
_UNCHANGED = "a module of the project without targets"
_COLLECTIONS = (list, tuple, set, frozenset, dict)


class TakesTooLong(BaseException):
    """The project's `except Exception` does not stop it."""


class Tracer:
    def __init__(self, instruments: Instruments) -> None:
        self._places = instruments.places
        self._changed_lines = instruments.changed_lines
        self._changed_paths = {function.partition("::")[0] for function in self._changed_lines}
        self._paths_by_globals: dict[int, str] = {}
        """The path of a module of the project, by the identity of its globals. Reading a frame's code costs more."""
        self._targets_by_code: dict[CodeType, str] = {}
        self.begin()

    def begin(self, *, notes_values: bool = False, most_steps: int = thresholds.MOST_STEPS_OF_A_SCRIPT) -> None:
        """Starts afresh, for the next script."""
        self.steps = 0
        self.has_run_the_project = False
        self.most_steps = most_steps
        self.branches: dict[Branch, int] = {}
        """How often each was taken."""
        self.returns: dict[str, int] = {}
        self.noted_values: dict[str | int | float, None] = {}
        self._notes_values = notes_values

    @property
    def has_ended_the_script(self) -> bool:
        return self.steps > self.most_steps

    def on_call(self, frame: FrameType, event: str, argument: Any) -> _Tracer | None:
        self.steps += 1
        if self.steps > self.most_steps:
            raise TakesTooLong
        path = self._paths_by_globals.get(id(frame.f_globals))
        if path is None:
            path = self._path_of_the_module(frame)
        if not path:
            return None
        self.has_run_the_project = True
        if path is _UNCHANGED:
            return None
        code = frame.f_code
        target = self._targets_by_code.get(code)
        if target is None:
            function = function_id(path, code)
            target = self._targets_by_code[code] = function if function in self._changed_lines else ""
        return self._tracer_of_lines(target) if target else None

    def _path_of_the_module(self, frame: FrameType) -> str:
        module_globals = frame.f_globals
        role, path = self._places.of(str(module_globals.get("__file__")))
        if role == "spec":  # A script has globals of its own, whose identity another object will get.
            return ""
        self._paths_by_globals[id(module_globals)] = (
            _UNCHANGED if role == "code" and path not in self._changed_paths else path
        )
        return self._paths_by_globals[id(module_globals)]

    def _tracer_of_lines(self, target: str) -> _Tracer:
        previous_line = 0
        changed_lines = self._changed_lines[target]

        def on_event(frame: FrameType, event: str, argument: Any) -> _Tracer:
            nonlocal previous_line
            self.steps += 1
            if self.steps > self.most_steps:
                raise TakesTooLong
            if event == "line":
                line = frame.f_lineno
                branch = (target, previous_line, line)
                if self._notes_values and line in changed_lines and branch not in self.branches:
                    self._note_values_in(frame)
                self.branches[branch] = self.branches.get(branch, 0) + 1
                previous_line = line
            elif event == "return":
                self.branches[target, previous_line, _word_for(argument)] = 1
                self.returns[target] = hash((self.returns.get(target, 0), _summary_of(argument)))
            return on_event

        return on_event

    def _note_values_in(self, frame: FrameType) -> None:
        """Notes what a changed line may compare its input with: globals that it names, attributes, and variables."""
        names = frame.f_code.co_names
        variables = frame.f_locals
        holders: list[Mapping[str, Any]] = [frame.f_globals]
        if "self" in variables:
            holders += [vars(type(variables["self"])), getattr(variables["self"], "__dict__", {})]
        values = [holder[name] for holder in holders for name in names if name in holder]
        for value in (*values, *variables.values()):
            self._note(value, depth=0)

    def _note(self, value: Any, depth: int) -> None:
        kind = type(value)
        if len(self.noted_values) >= thresholds.MOST_NOTED_VALUES:
            return
        if kind in (int, float) or (kind is str and len(value) <= thresholds.LONGEST_NOTED_TEXT):
            self.noted_values[value] = None
        elif kind is re.Pattern and isinstance(value.pattern, str):
            self.noted_values[value.pattern] = None
        elif kind in _COLLECTIONS and depth < 2 and len(value) <= thresholds.MOST_NOTED_VALUES:
            items = sorted(value, key=repr) if kind in (set, frozenset) else value
            for item in items:
                self._note(item, depth + 1)


def _summary_of(returned: Any) -> object:
    """It runs none of the project's code, and has the same hash on both trees for the same plain value."""
    kind = type(returned)
    if kind in (bool, int, str, bytes):
        return returned
    if kind is float:
        return repr(returned)
    return len(returned) if kind in _COLLECTIONS else kind.__name__


def _word_for(returned: object) -> str:
    """Tells the results of a condition apart, since `return total >= limit` has no line for either."""
    return repr(returned) if type(returned) is bool else type(returned).__name__
