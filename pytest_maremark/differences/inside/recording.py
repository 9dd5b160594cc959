"""The two meters that follow a test from statement to statement.

`Recording` cuts a seed wherever the test gets to changed code. `Hosting` forks at one of those places, and the fork
then runs scripts there in a sandbox (see `costs/inside/keeper.py`).

A *meter* is sent to a session, and its `reading` is entered around the test's body there (see `costs/inside/runs.py`).
A *seed* is a script as the test made it. A *target* is a function that the patch changed or affects.
"""

import ast
import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from pytest_maremark.costs.inside import keeper
from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.differences import thresholds
from pytest_maremark.session.places import function_id

# The forks find the trials imported, so that none of them imports under a test's mocks.
from . import cutting, describing, running  # noqa: F401
from .direct_calls import arguments_in, script_of_a_call
from .messages import CALL, CALL_IN_A_FIXTURE, Place, Seed
from .writing import Writer

_COMPARISONS = tuple(f".__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "contains"))
_Tracer = Callable[[FrameType, str, Any], Any]


@dataclass(eq=False)
class _Visit:
    """One running function of the tests."""

    function: str
    frame: FrameType
    body: cutting.Body
    place: Place | None = None
    earlier: list[ast.stmt] = field(default_factory=list)
    """The statements that it has run, before that of `place`."""
    with_changed_code: set[ast.stmt] = field(default_factory=set)
    """These statements got to changed code."""


class _Follower:
    """Traces a test, and tells its subclass of each statement and of each call of the project's code."""

    def __init__(self, instruments: Instruments, *, in_fixtures: bool) -> None:
        """In fixtures it follows only the calls, since a fixture's statements are no part of a test."""
        self.instruments = instruments
        self._in_fixtures = in_fixtures
        self.visits: list[_Visit] = []
        """The functions of the tests that are running, the innermost last. The project's callbacks are left out."""
        self._runs: Counter[tuple[str, int]] = Counter()
        self._steps_left = thresholds.MOST_RECORDED_STEPS

    def on_statement(self, visit: _Visit, place: Place) -> None:
        """A statement of the tests is about to run."""

    def on_target(self, frame: FrameType, place: Place) -> None:
        """A target has been called."""

    def on_other_code(self) -> None:
        """Any other function of the project has been called."""

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        previous_tracers = sys.gettrace(), threading.gettrace()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            self.stop()
            sys.settrace(previous_tracers[0])
            threading.settrace(previous_tracers[1])
            self.visits.clear()

    def stop(self) -> None:
        """Each thread ends its tracing at its next call."""
        self._steps_left = 0

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> _Tracer | None:
        self._steps_left -= 1
        if self._steps_left < 0:
            sys.settrace(None)
            return None
        code = frame.f_code
        role, path = self.instruments.places.of(code.co_filename)
        if role == "library" or (role == "spec" and self._in_fixtures):
            return None
        function = function_id(path, code)
        if role == "spec":
            return self._tracer_for(frame, f"{path}::{code.co_qualname}")
        with contextlib.suppress(Exception):  # The test must not notice a value or a source that we cannot read.
            if function in self.instruments.changed_lines:
                self.on_target(frame, self._next_place(function, CALL_IN_A_FIXTURE if self._in_fixtures else CALL))
            else:
                self.on_other_code()
        return None

    def _tracer_for(self, frame: FrameType, function: str) -> _Tracer | None:
        if frame.f_trace:  # A coroutine or a generator goes on.
            return frame.f_trace
        body = cutting.body_of(frame.f_code)
        if body is None or self.project_functions_around(frame):
            return None
        visit = _Visit(function, frame, body)

        def on_event(frame: FrameType, event: str, argument: Any) -> _Tracer:
            if event == "line" and self._steps_left > 0:
                self._steps_left -= 1
                self._on_line(visit, frame.f_lineno)
            elif event == "return" and visit in self.visits[1:]:
                self.visits.remove(visit)
            return on_event

        return on_event

    def _on_line(self, visit: _Visit, line: int) -> None:
        if visit not in self.visits:
            self.visits.append(visit)
        number = visit.body.numbers_by_line.get(line)
        if number is None or (visit.place and visit.place.statement == number):
            return
        if visit.place:
            visit.earlier.append(visit.body.statements[visit.place.statement])
        on_the_same_line = [
            other for other in visit.body.statements[:number] if other.lineno == other.end_lineno == line
        ]
        visit.earlier += on_the_same_line  # As in `cart = Cart(); cart.add(1)`, which has one event.
        visit.place = self._next_place(visit.function, number)
        with contextlib.suppress(Exception):
            self.on_statement(visit, visit.place)

    def _next_place(self, function: str, statement: int) -> Place:
        self._runs[function, statement] += 1
        return Place(function, statement, self._runs[function, statement])

    def project_functions_around(self, frame: FrameType) -> list[str]:
        """Returns the ids of the project's functions that led to this frame."""
        functions = []
        caller = frame.f_back
        while caller is not None:
            role, path = self.instruments.places.of(caller.f_code.co_filename)
            if role == "code":
                functions.append(function_id(path, caller.f_code))
            caller = caller.f_back
        return functions


class _Recorder(_Follower):
    def __init__(self, instruments: Instruments, test_module: str, *, any_code_counts: bool, in_fixtures: bool) -> None:
        super().__init__(instruments, in_fixtures=in_fixtures)
        self.seeds: list[Seed] = []
        self._test_module = test_module
        self._any_code_counts = any_code_counts
        self._cut_places: set[Place] = set()
        self._cuts: Counter[tuple[str, int]] = Counter()
        self._test_globals: dict[str, Any] = {}
        self._has_a_changed_comparison = any(target.endswith(_COMPARISONS) for target in instruments.changed_lines)
        """Otherwise each side of a comparison says more than its result."""

    def on_statement(self, visit: _Visit, place: Place) -> None:
        """An assertion may look at what changed code has done earlier, and call none itself."""
        statement = visit.body.statements[place.statement]
        if visit.with_changed_code and cutting.is_an_assertion(statement):
            behind = cutting.statements_behind(ast.Tuple(cutting.expressions_of(statement)), *_state_of(visit))
            if visit.with_changed_code.intersection(behind):
                self._cut_the_statement_of(visit)

    def on_other_code(self) -> None:
        if self._any_code_counts:
            self._note_changed_code()

    def on_target(self, frame: FrameType, place: Place) -> None:
        self._note_changed_code()
        if place.run > thresholds.MOST_RUNS_OF_A_STATEMENT:
            return
        callers = self.project_functions_around(frame)
        # Where a changed function calls it, the patch may have moved work from one to the other.
        has_a_changed_caller = not self.instruments.changed_lines.keys().isdisjoint(callers)
        if not has_a_changed_caller and (callers or not self.visits):
            self._cut_the_call_in(frame, place)

    def _note_changed_code(self) -> None:
        for visit in self.visits:
            if visit.place:
                visit.with_changed_code.add(visit.body.statements[visit.place.statement])
        if self.visits:
            self._cut_the_statement_of(self.visits[-1])

    def _cut_the_statement_of(self, visit: _Visit) -> None:
        """Adds seeds for each expression: one with the statements that lead up to it, and one with values alone."""
        place = visit.place
        if place is None or place in self._cut_places or len(self._cut_places) >= thresholds.MOST_STATEMENTS_OF_A_TEST:
            return
        # A helper that many statements of the test call stands for all of those, and not for a loop.
        self._cuts[place[:2]] += 1
        if len(self.visits) == 1 and self._cuts[place[:2]] > thresholds.MOST_RUNS_OF_A_STATEMENT:
            return
        self._cut_places.add(place)
        statement = visit.body.statements[place.statement]
        earlier, values = _state_of(visit)
        last = [statement] if cutting.changes_its_subject(statement) else []
        for expression in cutting.expressions_of(statement):
            if isinstance(expression, ast.Compare) and not self._has_a_changed_comparison:
                continue
            behind = cutting.statements_behind(expression, [*earlier, *last], values)
            forms = [behind, last] if cutting.is_short(behind) else [last]
            seeds = [self._seed_of(place, visit.frame, statements, expression, values) for statements in forms]
            # Where the statements need nothing of the test, a form that does adds nothing.
            setting = self._setting_around(behind)
            self.seeds += [seed._replace(setting=setting) for seed in seeds if seeds[0].variables or not seed.variables]

    def _setting_around(self, statements: list[ast.stmt]) -> tuple[str, ...]:
        """Returns the test's decorators and fixtures, and what it has done beside these statements."""
        setting = []
        for visit in self.visits:
            setting += visit.body.decorators
            for name, value in arguments_in(visit.frame.f_code, visit.frame.f_locals).items():
                if name == "self":
                    setting += [type(value).__qualname__] if "setUp" in vars(type(value)) else []
                elif value is None or not Writer({}, self.instruments.places).source_of(value):
                    setting.append(name)
            if any(cutting.sets_something_up(earlier) and earlier not in statements for earlier in visit.earlier):
                setting.append(visit.function)
        return tuple(setting)

    def _seed_of(
        self, place: Place, frame: FrameType, statements: list[ast.stmt], expression: ast.expr, values: dict[str, Any]
    ) -> Seed:
        writer = Writer(frame.f_globals, self.instruments.places)
        cut = cutting.script_of(statements, expression, values, frame.f_globals, writer)
        imports = writer.imports
        module = frame.f_globals["__name__"]
        if module != self._globals_of_the_test().get("__name__"):
            imports += _imports_from_a_helper(cut.source, frame.f_globals, self._globals_of_the_test())
        return Seed(place, module, imports, cut.source, cut.variables)

    def _cut_the_call_in(self, frame: FrameType, place: Place) -> None:
        test_globals = self._globals_of_the_test()
        writer = Writer(test_globals, self.instruments.places)
        arguments = arguments_in(frame.f_code, frame.f_locals)
        cut = script_of_a_call(frame.f_code, arguments, frame.f_globals, writer)
        # What goes with a parser's state or a request, such as a position, cannot be varied by itself.
        if cut and cut.variables <= {"self"}:
            module = test_globals.get("__name__", "")
            setting = self._setting_around([])
            self.seeds.append(Seed(place, module, writer.imports, cut.source, cut.variables, True, setting))

    def _globals_of_the_test(self) -> dict[str, Any]:
        """They are empty for a doctest."""
        for visit in self.visits:
            if visit.function.startswith(f"{self._test_module}::"):
                self._test_globals = visit.frame.f_globals
        return self._test_globals


def _state_of(visit: _Visit) -> tuple[list[ast.stmt], dict[str, Any]]:
    """Returns the statements that a function has run, each at its last run, and its variables."""
    latest_first = dict.fromkeys(reversed(visit.earlier))
    return list(reversed(latest_first)), _variables_of(visit.frame)


def _variables_of(frame: FrameType) -> dict[str, Any]:
    """Leaves out those that pytest adds as it rewrites assertions."""
    return {name: value for name, value in frame.f_locals.items() if name.isidentifier()}


def _imports_from_a_helper(source: str, its_globals: dict[str, Any], test_globals: dict[str, Any]) -> tuple[str, ...]:
    """Returns what a script from another module of the tests needs, so that it can be pasted into the test's."""
    imports = []
    for name in sorted(cutting.names_read_by(ast.parse(source)) & its_globals.keys()):
        value = its_globals[name]
        if test_globals.get(name) is value:
            continue
        if isinstance(value, ModuleType) and value.__name__ == name:
            imports.append(f"import {name}")
        else:
            imports.append(f"from {its_globals['__name__']} import {name}")
    return tuple(imports)


@dataclass
class Recording:
    """The meter whose reading is the seeds of a test."""

    test_module: str
    """The path of the test's file in the tree."""
    any_code_counts: bool
    """The test's body calls no target. The change may be a table, lie behind a cache, or run in a fixture."""
    functions: tuple[()] = ()
    counts_lines: bool = False
    _seeds_of_fixtures: list[Seed] = field(default_factory=list)

    @contextlib.contextmanager
    def setting_up(self, instruments: Instruments) -> Iterator[None]:
        recorder = _Recorder(instruments, self.test_module, any_code_counts=False, in_fixtures=True)
        with recorder.following() if self.any_code_counts else contextlib.nullcontext():
            yield
        self._seeds_of_fixtures = recorder.seeds

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[list[Seed]]:
        recorder = _Recorder(instruments, self.test_module, any_code_counts=self.any_code_counts, in_fixtures=False)
        recorder.seeds += self._seeds_of_fixtures
        with recorder.following():
            yield recorder.seeds


class _Host(_Follower):
    def __init__(self, instruments: Instruments, place: Place, label: object) -> None:
        super().__init__(instruments, in_fixtures=place.statement == CALL_IN_A_FIXTURE)
        self._place = place
        self._label = label
        # There is no limit on steps, since in a new session the setting up of a database may come before the place.
        self._steps_left = sys.maxsize

    def on_statement(self, visit: _Visit, place: Place) -> None:
        if place == self._place:
            self._fork_in(visit.frame)

    def on_target(self, frame: FrameType, place: Place) -> None:
        if place == self._place:
            self._fork_in(frame)

    def _fork_in(self, frame: FrameType) -> None:
        self.stop()
        sys.settrace(None)
        # Python traces nothing that a tracer calls, and the fork is to trace its scripts.
        sys.call_tracing(self._fork, (_variables_of(frame),))

    def _fork(self, variables: dict[str, Any]) -> None:
        call = Call(_no_call, code=None, arguments=variables, is_under_trio=self.instruments.steps.is_under_trio)
        keeper.keep(call, (self.instruments.places.tree, self._label), self.instruments)


def _no_call() -> None:
    """A host keeps only variables."""


class Hosting(NamedTuple):
    """The meter that forks at one place of a test. The fork calls the gate with the tree's folder and this label."""

    place: Place
    label: object
    functions: tuple[()] = ()
    counts_lines: bool = False

    def setting_up(self, instruments: Instruments) -> AbstractContextManager[None]:
        if self.place.statement != CALL_IN_A_FIXTURE:
            return contextlib.nullcontext()
        return _Host(instruments, self.place, self.label).following()

    def reading(self, instruments: Instruments) -> AbstractContextManager[None]:
        if self.place.statement == CALL_IN_A_FIXTURE:
            return contextlib.nullcontext()
        return _Host(instruments, self.place, self.label).following()
