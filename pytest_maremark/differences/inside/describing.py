"""The trials that tell the gate more about a script than its answer: what else it could pass, and how to show it."""

import ast
import contextlib
import enum
import inspect
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import pytest

from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.differences import thresholds
from pytest_maremark.record.text import show, show_error
from pytest_maremark.session.codes import file_of

from .direct_calls import script_of_a_call
from .messages import ANSWER, ARGUMENT, CALL, Description, Parameter, Place, Seed, Shown
from .running import Interpreter, Text
from .writing import Writer

_NOTE = "_maremark_note"
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_CHARACTERS_OF_A_TEXT = 20_000
"""So much of a text is sent, so that the gate can show the place at which two of them part."""


class Describing(NamedTuple):
    """A trial that runs scripts, and notes the signature of whatever they call and the enums that they name."""

    scripts: Sequence[Text]
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Description:
        description = Description({}, {})

        def note(name: str, value: Any) -> Any:
            with contextlib.suppress(Exception):
                _describe(description, name, value, instruments)
            return value

        interpreter = Interpreter(call, instruments)
        for text in self.scripts:
            interpreter.tracer.begin()
            noting = ast.unparse(_Noting().visit(ast.parse(text.source)))
            interpreter.run(text._replace(source=noting), extra_names={_NOTE: note})
        return description


class _Noting(ast.NodeTransformer):
    """Passes each callee, and each attribute that may be a member of an enum, through the function `_NOTE`."""

    def visit_Call(self, call: ast.Call) -> ast.AST:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        self.generic_visit(call)
        if name != "super":
            call.func = _noted(name, call.func)
        return call

    def visit_Attribute(self, attribute: ast.Attribute) -> ast.AST:
        if attribute.attr[0].isupper() and isinstance(attribute.ctx, ast.Load):
            return _noted(ast.unparse(attribute), attribute)
        return self.generic_visit(attribute)


def _noted(name: str, expression: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(_NOTE), [ast.Constant(name), expression], [])


def _describe(description: Description, name: str, value: Any, instruments: Instruments) -> None:
    if isinstance(value, enum.Enum):
        holder, _, _ = name.rpartition(".")
        description.members[name] = [f"{holder}.{member}" for member in type(value).__members__]
        return
    if name in description.parameters or not name.isidentifier() or not callable(value):
        return
    role, _ = instruments.places.of(file_of(sys.modules.get(value.__module__)) or "")
    if role != "library":
        description.parameters[name] = _parameters_of(value, Writer({}, instruments.places))


def _parameters_of(function: Any, writer: Writer) -> list[Parameter]:
    parameters = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_private = parameter.name.startswith("_") and parameter.default is not parameter.empty
        if parameter.kind in _VARIADIC or is_private:
            continue
        is_required = parameter.default is parameter.empty
        annotation = parameter.annotation
        if not isinstance(annotation, str):
            annotation = "" if annotation is parameter.empty else inspect.formatannotation(annotation)
        parameters.append(
            Parameter(
                name=parameter.name,
                position=None if parameter.kind is parameter.KEYWORD_ONLY else position,
                takes_a_keyword=parameter.kind is not parameter.POSITIONAL_ONLY,
                is_required=is_required,
                default="" if is_required else writer.source_of(parameter.default) or "",
                annotation=annotation,
            )
        )
    return parameters


class Showing(NamedTuple):
    """A trial that runs one script, and puts its answer into words and into source."""

    script: Text
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Shown:
        interpreter = Interpreter(call, instruments)
        outcome = interpreter.run(self.script)
        # A class or a function is shown by a name that holds it, and ours mean nothing to the user.
        variables = {name: held for name, held in outcome.variables.items() if not name.startswith((ANSWER, ARGUMENT))}
        writer = Writer(interpreter.namespace_for(self.script) | variables, instruments.places)
        if outcome.error:
            text = interpreter.reader.steady(show_error(outcome.error, thresholds.LONGEST_ANSWER))
            source = writer.source_of(type(outcome.error)) or ""
            module = writer.source_of(pytest)
            return Shown(text, source=source if module else "", imports=writer.imports, raises=f"{module}.raises")
        value: Any = outcome.variables.get(ANSWER)
        source = writer.source_of(value) or ""
        text = repr(value[:_CHARACTERS_OF_A_TEXT]) if type(value) in (str, bytes) else source or show(value)
        return Shown(interpreter.reader.steady(text), outcome.is_an_iterator, source, writer.imports)


class Seeding(NamedTuple):
    """A trial that makes a seed of the call that was kept, for a test that will not run again."""

    function: str
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Seed | None:
        assert call.code is not None
        writer = Writer({}, instruments.places)
        cut = script_of_a_call(call.code, call.arguments, call.function.__globals__, writer)
        if cut is None:
            return None
        return Seed(Place(self.function, CALL, 1), "", writer.imports, cut.source, cut.variables, is_direct=True)
