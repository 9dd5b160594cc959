"""What a timed call was given, what it gave back, and which code it ran."""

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

from pytest_maremark.record.events import AMOUNT, LAZY, Outline, Part
from pytest_maremark.session.calls import Calls
from pytest_maremark.session.codes import codes_in, namespace_of

from .outlines import Outliner
from .public_data import Reader, attributes_of


@dataclass
class Observer:
    tree: str
    is_test_code: Callable[[str], bool]
    """By file. What such a function holds is an input; what a library's function holds is its own affair."""
    is_spec: Callable[[str], bool]
    """By file. An object of a class from anywhere else in the project is the thing under test."""
    traces: bool = False
    """Whether to note the code that each call runs, too."""
    _before: Outline = field(default_factory=dict)
    _attributes_before: list[tuple[object, dict[str, object]]] = field(default_factory=list)

    def inputs(self, functions: Iterable[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outline:
        functions = list(functions)
        self._before = self._outline(functions, args, kwargs)
        inputs = self._named(functions, args, kwargs).values()
        self._attributes_before = [(value, attributes_of(value)) for value in inputs if not inspect.isclass(value)]
        return self._before

    def _outline(self, functions: Iterable[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outline:
        outliner = Outliner(Reader(self.tree, is_test_code=self.is_spec))
        for name, value in self._named(functions, args, kwargs).items():
            outliner.add(name, value)
        return outliner.outline

    def result(
        self, value: Any, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], *, lazy: bool = False
    ) -> Outline:
        """`lazy` says that the value was drained from an iterator."""
        outline = Outliner(Reader(self.tree, is_result=True)).add("result", value).outline
        if value is None:  # its result is then what it made of its inputs
            assigned = self._assigned_anew()
            for name, part in self._outline([function], args, kwargs).items():
                if not name.startswith(AMOUNT):
                    # What the call wrote is its answer, also if an earlier call had written the same.
                    own = (
                        part.own
                        and part == self._before.get(name)
                        and assigned.isdisjoint(re.findall(r"\.(\w+)", name))
                    )
                    outline[f"after the call, {name}"] = msgspec.structs.replace(part, optional=True, own=own)
        return outline | {LAZY: Part(text=LAZY, optional=True)} if lazy else outline

    def _assigned_anew(self) -> set[str]:
        both = ((before, attributes_of(value)) for value, before in self._attributes_before)
        return {name for before, after in both for name in after if before.get(name) is not after[name]}

    def _named(self, functions: Iterable[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = {f"argument {number}": value for number, value in enumerate(args, start=1)} | dict(kwargs)
        pending, seen = [*functions, *filter(inspect.isroutine, named.values())], set()
        for function in pending:
            if id(function) not in seen:
                seen.add(id(function))
                for name, value in self._held_by(function):
                    if inspect.isroutine(value) or isinstance(value, functools.partial):
                        pending.append(value)
                    else:
                        named.setdefault(name, value)
        return named

    def _held_by(self, function: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(function, functools.partial):
            yield from (("", function.func), ("partial", function.args), *function.keywords.items())
        elif not isinstance(function, types.FunctionType):
            owner = getattr(function, "__self__", None) if inspect.isroutine(function) else function
            if owner is not None:
                yield "self", owner
        elif self.is_test_code(function.__code__.co_filename):
            code = function.__code__
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # not yet assigned
                    yield name, cell.cell_contents
            yield from zip(
                code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
            )
            names = {name for one in codes_in(code) for name in one.co_names}
            for name in sorted(names & function.__globals__.keys()):
                value = function.__globals__[name]
                if isinstance(value, types.ModuleType):  # as in `lib.SAMPLE`
                    namespace = namespace_of(value)
                    for inner in sorted(names & namespace.keys()):
                        if issubclass(type(namespace[inner]), Collection):
                            yield f"{name}.{inner}", namespace[inner]
                # A number beside a function of the module is a part of its code.
                elif is_nested(code) or not isinstance(value, int | float):
                    yield name, value


def is_nested(code: types.CodeType) -> bool:
    return "<" in code.co_qualname


class Ran(NamedTuple):
    file: str
    name: str
    digest: str
    """Of its bytecode, for a lambda or a nested function, which no name in its module leads to."""


@contextlib.contextmanager
def noting_code(ran: set[Ran]) -> Iterator[None]:
    calls = Calls()
    try:
        yield
    finally:
        codes = calls.stop() or ()
        ran.update(Ran(code.co_filename, code.co_qualname, _digest(code) if is_nested(code) else "") for code in codes)


def _digest(code: types.CodeType) -> str:
    constants = [one for inner in codes_in(code) for one in inner.co_consts if not isinstance(one, types.CodeType)]
    return hashlib.sha256(
        ascii([[(one.co_code, one.co_names) for one in codes_in(code)], constants]).encode()
    ).hexdigest()
