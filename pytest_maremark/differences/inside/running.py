"""The trial that runs scripts in a sandboxed fork, and sums up what each has done.

A *trial* is an experiment that the gate sends to such a fork (see `costs/inside/kept_calls.py`). Many scripts share one
fork, so an earlier one may have left something behind. The gate believes only what a fork of its own shows too.
"""

import ast
import contextlib
import dis
import inspect
import io
import itertools
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType, TracebackType
from typing import Any, NamedTuple

import msgspec

from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.inside.weighing import seed_random_generators
from pytest_maremark.differences import thresholds
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.measuring.values.public_data import Reader
from pytest_maremark.session.codes import namespace_of

from .messages import ANSWER, RESULT, RESULT_AS_TEXT, Answer, Raised
from .set_order import reorder_sets
from .tracing import TakesTooLong, Tracer

_ERRORS_OF_THE_SANDBOX = ("OperationalError", "MemoryError", "RecursionError")
"""These come from a database that is out of reach, and from the limits of a fork that lies on top of a test's stack."""
_CANNOT_CHANGE = (type(None), bool, int, float, str, bytes, type, FunctionType, ModuleType, Iterator)
_COLLECTIONS = (list, dict, set)
_CHARACTERS_OF_A_MESSAGE = 1000
"""So much of an exception's message is compared."""


class Text(NamedTuple):
    """A script, ready to run."""

    module: str
    source: str
    variables: frozenset[str] = frozenset()
    """It names these variables of the host."""


class Outcome(NamedTuple):
    """What a script has left."""

    variables: dict[str, Any]
    """Those that it has assigned, with `ANSWER` among them unless it raised."""
    error: BaseException | None
    is_an_iterator: bool = False
    """Its value was an iterator, and `ANSWER` has the items."""


class Interpreter:
    """Runs scripts among the variables of a kept call."""

    def __init__(self, call: Call, instruments: Instruments) -> None:
        self._call = call
        self._instruments = instruments
        self.reader = Reader(instruments.places.tree, is_result=True)
        self.tracer = Tracer(instruments)
        self.further_frames = 0
        """So many frames are put between this object's and a script's, which shows if an answer is read from those."""
        instruments.spans.choose((), {})  # The functions get their own code back, whose lines the tracer follows.
        if sys.platform != "win32":
            signal.signal(signal.SIGVTALRM, _end_the_script)

    def namespace_for(self, text: Text) -> dict[str, Any]:
        variables = {name: value for name, value in self._call.arguments.items() if name in text.variables}
        return {**namespace_of(sys.modules.get(text.module)), **variables}

    def run(self, text: Text, *, random_seed: int = 0, extra_names: dict[str, Any] | None = None) -> Outcome:
        given = self.namespace_for(text) | (extra_names or {})
        namespace = dict(given)
        error = None
        is_an_iterator = False
        seed_random_generators(random_seed)
        try:
            code = compile(text.source, "<script>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            execute = self._ready(code, namespace)
            with self.within_limits():
                _call_under_frames(execute, self.further_frames)
                value = namespace.get(ANSWER)
                is_an_iterator = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
                if is_an_iterator:
                    namespace[ANSWER] = list(itertools.islice(namespace[ANSWER], thresholds.MOST_ITEMS_OF_AN_ITERATOR))
        except BaseException as raised:
            error = raised
        variables = {name: value for name, value in namespace.items() if given.get(name, given) is not value}
        variables.pop("__builtins__", None)
        return Outcome(variables, error, is_an_iterator)

    def _ready(self, code: CodeType, namespace: dict[str, Any]) -> Any:
        function = FunctionType(code, namespace)  # The code of a module stores its variables among its globals.
        if not code.co_flags & inspect.CO_COROUTINE:
            return function
        return Call(function, None, {}, is_under_trio=self._call.is_under_trio).ready({})

    @contextlib.contextmanager
    def within_limits(self) -> Iterator[None]:
        _set_the_alarm(thresholds.PROCESSOR_SECONDS_OF_A_SCRIPT)
        sys.settrace(self.tracer.on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            _set_the_alarm(0)

    def answer_of(self, outcome: Outcome) -> Answer:
        tracer = self.tracer
        answer = Answer(
            steps=tracer.steps + thresholds.STEPS_OF_A_SCRIPT,
            has_run_the_project=tracer.has_run_the_project,
            branches=frozenset(tracer.branches),
            repeated_branches=frozenset(
                (branch, min(count, 3)) for branch, count in tracer.branches.items() if count > 1
            ),
            returns=tuple(tracer.returns.items()),
            noted_values=tuple(tracer.noted_values),
        )
        if isinstance(outcome.error, TakesTooLong) or tracer.has_ended_the_script:
            return answer._replace(is_void=True, steps=tracer.most_steps)
        if outcome.error and _comes_from_the_sandbox(outcome.error):
            return answer._replace(is_void=True)
        if outcome.error:
            return answer._replace(raised=self._as_raised(outcome.error))

        results = Outliner(self.reader, thresholds.MOST_VALUES_OF_AN_ANSWER)
        variables = Outliner(self.reader, thresholds.MOST_VALUES_OF_THE_VARIABLES)
        value = outcome.variables.get(ANSWER)
        if callable(value) and not isinstance(value, type):
            value = callable  # A closure, a partial and an object with `__call__` are all the same to their callers.
        try:
            _set_the_alarm(thresholds.PROCESSOR_SECONDS_OF_A_SCRIPT)
            if self._has_its_own_text(value):
                with contextlib.suppress(Exception):
                    results.add(RESULT_AS_TEXT, str(value))
            results.add(RESULT, value)
            # Plain collections come first, so that a large object does not use up the room.
            for name, variable in sorted(outcome.variables.items(), key=lambda item: type(item[1]) not in _COLLECTIONS):
                if name != ANSWER and variable is not value and not isinstance(variable, _CANNOT_CHANGE):
                    variables.add(name, variable)
        except (Exception, TakesTooLong):
            return answer._replace(is_void=True)
        finally:
            _set_the_alarm(0)
        values_read = thresholds.MOST_VALUES_OF_AN_ANSWER - results.room
        values_read += thresholds.MOST_VALUES_OF_THE_VARIABLES - variables.room
        return answer._replace(
            steps=answer.steps + values_read * thresholds.STEPS_OF_A_VALUE,
            result=msgspec.msgpack.encode(results.outline),
            variables=msgspec.msgpack.encode(variables.outline),
        )

    def _has_its_own_text(self, value: object) -> bool:
        """Whether the project says how this object prints, as it does for a document or a tree of tokens."""
        code = getattr(type(value).__str__, "__code__", None)
        return code is not None and self._is_the_projects(code)

    def _is_the_projects(self, code: CodeType) -> bool:
        role, _ = self._instruments.places.of(code.co_filename)
        return role == "code"

    def _as_raised(self, error: BaseException) -> Raised:
        innermost = _innermost(error.__traceback__)
        is_deliberate = False
        if innermost and self._is_the_projects(innermost.tb_frame.f_code):
            is_deliberate = dis.opname[innermost.tb_frame.f_code.co_code[innermost.tb_lasti]] == "RAISE_VARARGS"
        message = ""
        with contextlib.suppress(Exception):
            message = self.reader.steady(str(error))[:_CHARACTERS_OF_A_MESSAGE]
        return Raised(type(error).__name__, message, is_deliberate)


def _call_under_frames(function: Callable[[], object], frames: int) -> None:
    if frames:
        _call_under_frames(function, frames - 1)
    else:
        function()


def _end_the_script(*_: object) -> None:
    raise TakesTooLong


def _set_the_alarm(processor_seconds: float) -> None:
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_VIRTUAL, processor_seconds)


def _innermost(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return traceback


def _comes_from_the_sandbox(error: BaseException) -> bool:
    """A warning is raised only under the test's filters, and an error with a number comes from the system."""
    causes = (error, error.__cause__, error.__context__)
    is_from_the_system = any(isinstance(cause, OSError) and cause.errno for cause in causes)
    return is_from_the_system or isinstance(error, Warning) or type(error).__name__ in _ERRORS_OF_THE_SANDBOX


def _charged_for_compiled_code(answer: Answer, microseconds: float) -> Answer:
    """Compiled code takes no steps. So a script that is far slower than its steps is charged by its time, roughly."""
    if microseconds < thresholds.MICROSECONDS_OF_A_SLOW_SCRIPT + thresholds.MOST_MICROSECONDS_OF_A_STEP * answer.steps:
        return answer
    return answer._replace(steps=1 << (int(microseconds).bit_length() - 1))


class Running(NamedTuple):
    """The trial whose result is an answer for each script."""

    scripts: Sequence[Text]
    random_seed: int = 0
    notes_values: bool = False
    is_displaced: bool = False
    """The scripts run with every set in another order, and under other frames. Neither is the patch's doing."""
    most_steps: int = thresholds.MOST_STEPS_OF_A_SCRIPT
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> list[Answer]:
        interpreter = Interpreter(call, instruments)
        if self.is_displaced:
            reorder_sets(instruments)
            interpreter.further_frames = thresholds.FURTHER_FRAMES
        answers = []
        for text in self.scripts:
            interpreter.tracer.begin(notes_values=self.notes_values, most_steps=self.most_steps)
            began = instruments.clock.start()
            answer = interpreter.answer_of(interpreter.run(text, random_seed=self.random_seed))
            answers.append(_charged_for_compiled_code(answer, instruments.clock.stop() - began))
        return answers
