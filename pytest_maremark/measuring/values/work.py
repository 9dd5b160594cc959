"""What a timed call was given, what it gave back, and which code it ran.

Two times compare only if both sides did the same work. So an `Observer` outlines a call's inputs before the call, and
its result afterwards. The inputs are its arguments and its captured input, which is what the test's functions reach
without arguments.

An *outline* is a small summary of a value, which another process can compare with its own (see `outlines.py`). It has
a *part* for each place in the value. A part is `own` if it lies in an object of the project's, and may then differ.
The *spec* is the project's tests, with their helpers, fixtures and data.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from pytest_maremark.record.events import AMOUNT_PREFIX, LAZY, Outline, Part
from pytest_maremark.session.calls import Calls
from pytest_maremark.session.codes import codes_in, namespace_of

from .attributes import attributes_of
from .outlines import Outliner
from .public_data import Reader

_ATTRIBUTE_IN_A_NAME = re.compile(r"\.(\w+)")
"""Finds each attribute in the name of a part of an outline, such as `self.rows[0].total`."""


@dataclass
class Observer:
    """Outlines the work of one call after another. `inputs` comes before each call, and `result` after it."""

    tree: str
    is_test_code: Callable[[str], bool]
    """Tells the test's code by its file. What such a function captures is an input, unlike a library's state."""
    is_spec: Callable[[str], bool]
    """Tells the spec by its file. An object of a class from anywhere else in the project is the thing under test."""
    traces: bool = False
    """Whether the code that each call runs is to be noted too."""
    _outline_before: Outline = field(default_factory=dict)
    _attributes_before: list[tuple[object, dict[str, object]]] = field(default_factory=list)
    """Each input with its public attributes, as they were before the call."""

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process has copies of the inputs, so it could not tell their attributes by identity."""
        return {**vars(self), "_attributes_before": []}

    def inputs(self, functions: Iterable[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outline:
        """Returns an outline of the arguments and of all that these functions capture, and remembers their state."""
        functions = list(functions)
        self._outline_before = self._outline_inputs(functions, args, kwargs)
        values = self._inputs_by_name(functions, args, kwargs).values()
        self._attributes_before = [(value, attributes_of(value)) for value in values if not inspect.isclass(value)]
        return self._outline_before

    def result(
        self, value: Any, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], *, lazy: bool = False
    ) -> Outline:
        """Returns an outline of a call's result. `lazy` says that the value was drained from an iterator.

        If the call returned None, its result includes what it made of its inputs.
        """
        outline = Outliner(Reader(self.tree, is_result=True)).add("result", value).outline
        if value is None:
            outline |= self._outline_inputs_after_call(function, args, kwargs)
        if lazy:
            outline[LAZY] = Part(text=LAZY, optional=True)
        return outline

    def _outline_inputs_after_call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outline:
        assigned = self._attributes_assigned_by_call()
        outline = {}
        for name, part in self._outline_inputs([function], args, kwargs).items():
            if name.startswith(AMOUNT_PREFIX):
                continue
            # A part of the thing under test may differ between the sides, but not if the call wrote it: then it is the
            # call's answer. That holds also if an earlier call had written the same value.
            is_unchanged = part == self._outline_before.get(name)
            may_differ = part.own and is_unchanged and assigned.isdisjoint(_ATTRIBUTE_IN_A_NAME.findall(name))
            outline[f"after the call, {name}"] = msgspec.structs.replace(part, optional=True, own=may_differ)
        return outline

    def _attributes_assigned_by_call(self) -> set[str]:
        """Returns the names of the inputs' attributes that hold another object than before the call."""
        assigned = set()
        for value, attributes_before in self._attributes_before:
            for name, attribute in attributes_of(value).items():
                if attributes_before.get(name) is not attribute:
                    assigned.add(name)
        return assigned

    def _outline_inputs(self, functions: Iterable[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outline:
        outliner = Outliner(Reader(self.tree, is_test_code=self.is_spec))
        for name, value in self._inputs_by_name(functions, args, kwargs).items():
            outliner.add(name, value)
        return outliner.outline

    def _inputs_by_name(
        self, functions: Iterable[Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Returns the arguments, and what is captured by the functions or by any function that they lead to.

        Of several inputs with one name, the first counts.
        """
        inputs = {f"argument {number}": value for number, value in enumerate(args, start=1)}
        inputs.update(kwargs)

        pending = list(functions)
        pending += [value for value in inputs.values() if inspect.isroutine(value)]
        seen = set()
        for function in pending:  # The list grows as it is walked.
            if id(function) in seen:
                continue
            seen.add(id(function))
            for name, value in self._captured_by(function):
                if inspect.isroutine(value) or isinstance(value, functools.partial):
                    pending.append(value)
                else:
                    inputs.setdefault(name, value)
        return inputs

    def _captured_by(self, function: Any) -> Iterator[tuple[str, Any]]:
        """Yields the name and value of each thing that a callable reaches without being passed it."""
        if isinstance(function, functools.partial):
            yield "", function.func
            yield "partial", function.args
            yield from function.keywords.items()
        elif not isinstance(function, types.FunctionType):
            # A method has its instance, and any other callable object is its own.
            instance = getattr(function, "__self__", None) if inspect.isroutine(function) else function
            if instance is not None:
                yield "self", instance
        elif self.is_test_code(function.__code__.co_filename):
            yield from _closure_of(function)
            yield from _defaults_of(function)
            yield from _globals_named_by(function)


def _closure_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    cells = function.__closure__ or ()
    for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
        try:
            value = cell.cell_contents
        except ValueError:  # The variable is not assigned yet.
            continue
        yield name, value


def _defaults_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Pairs the positional parameters with their defaults, from the last one backwards."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount]
    defaults = function.__defaults__ or ()
    return zip(reversed(parameters), reversed(defaults), strict=False)


def _globals_named_by(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields the globals that a function's code names, and the collections that it names in a module: `lib.SAMPLE`."""
    names: set[str] = set()
    for code in codes_in(function.__code__):
        names.update(code.co_names)

    for name in sorted(names & function.__globals__.keys()):
        value = function.__globals__[name]
        if isinstance(value, types.ModuleType):
            namespace = namespace_of(value)
            for member in sorted(names & namespace.keys()):
                if issubclass(type(namespace[member]), Collection):
                    yield f"{name}.{member}", namespace[member]
            continue
        # A number that stands beside a function at the top of a module is a part of that function's code.
        is_part_of_the_code = not _is_nested(function.__code__) and isinstance(value, int | float)
        if not is_part_of_the_code:
            yield name, value


def _is_nested(code: types.CodeType) -> bool:
    """Whether this is a lambda or lies inside a function, so that no name in its module leads to it."""
    return "<" in code.co_qualname


class Ran(NamedTuple):
    """One function that a call ran."""

    file: str
    name: str
    digest: str
    """For a lambda or a nested function, which cannot be looked up by its name, a digest of its bytecode."""


@contextlib.contextmanager
def noting_code(ran: set[Ran]) -> Iterator[None]:
    """Adds each function that runs in the block to `ran`. It adds none if another tool kept it from noting them."""
    calls = Calls()
    try:
        yield
    finally:
        for code in calls.stop() or ():
            digest = _digest_of_code(code) if _is_nested(code) else ""
            ran.add(Ran(code.co_filename, code.co_qualname, digest))


def _digest_of_code(code: types.CodeType) -> str:
    """Returns a digest of what this code and all inside it does, which does not depend on its place in the file."""
    instructions = []
    constants = []
    for inner in codes_in(code):
        instructions.append((inner.co_code, inner.co_names))
        constants += [constant for constant in inner.co_consts if not isinstance(constant, types.CodeType)]
    return hashlib.sha256(ascii([instructions, constants]).encode()).hexdigest()
