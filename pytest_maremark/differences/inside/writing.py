"""Turning a value back into source, without running any of the project's code.

An object is written as a call of its class, if it stores each parameter under that parameter's name. That holds for
dataclasses, named tuples, attrs and pydantic models, and for many plain classes. The source need not give the very same
object: both trees run the same text, so any that is valid will do.
"""

import contextlib
import datetime
import decimal
import enum
import fractions
import inspect
import math
import sys
from collections import OrderedDict, deque
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from pytest_maremark.differences import thresholds
from pytest_maremark.measuring.values.attributes import attributes_of
from pytest_maremark.session.codes import file_of, namespace_of
from pytest_maremark.session.places import Places

_ATOMS = (type(None), bool, int, str, bytes)
_BRACKETS: dict[type, str] = {list: "[{}]", tuple: "({},)", set: "{{{}}}"}
_WRAPPED_COLLECTIONS: dict[type, type] = {frozenset: set, deque: list, OrderedDict: dict, bytearray: bytes}
"""A value of such a type is written as a call of the type, on the same items in the other."""
_WRITTEN_AS_THEIR_REPR = (decimal.Decimal, fractions.Fraction, datetime.date, datetime.timedelta, range)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_SECONDS_SINCE_1970 = (1.7e9, 1e10)
"""A float in this range is taken for a reading of the clock, which would be another one in the next run."""


class _NoSource(Exception):
    pass


class Writer:
    """Writes values for one namespace, and notes the imports that its texts need there."""

    def __init__(self, namespace: Mapping[str, object], places: Places) -> None:
        self._namespace = namespace
        self._places = places
        self._imported: dict[str, tuple[str, object]] = {}
        """By each name that the namespace lacks, its import and what that gives."""

    @property
    def imports(self) -> tuple[str, ...]:
        return tuple(sorted(statement for statement, _ in self._imported.values()))

    def source_of(self, value: object) -> str | None:
        """Returns an expression for the value, or None if it has none, or only a very long one."""
        imported_before = dict(self._imported)
        with contextlib.suppress(_NoSource, ValueError, TypeError):
            source = self._write(value, depth=0)
            if len(source) <= thresholds.MOST_CHARACTERS_OF_A_VALUE:
                return source
        self._imported = imported_before
        return None

    def _write(self, value: Any, depth: int) -> str:
        kind = type(value)
        if depth > thresholds.MOST_LEVELS_OF_A_VALUE:
            raise _NoSource
        if kind in _ATOMS:
            return repr(value)
        if kind is float:
            return _write_float(value)
        if kind in _BRACKETS or kind is dict:
            return self._write_collection(value, depth)
        if kind in _WRAPPED_COLLECTIONS:
            return f"{self._name_of(kind)}({self._write(_WRAPPED_COLLECTIONS[kind](value), depth)})"
        if kind in _WRITTEN_AS_THEIR_REPR:
            _, _, arguments = repr(value).partition("(")
            return f"{self._name_of(kind)}({arguments}"
        if kind in (datetime.datetime, datetime.time):
            return self._write_time(value)
        if issubclass(kind, enum.Enum) and str(value.name).isidentifier():
            return f"{self._name_of(kind)}.{value.name}"
        if issubclass(kind, type) or kind in (FunctionType, BuiltinFunctionType, ModuleType):
            return self._name_of(value)
        return self._write_object(value, depth)

    def _write_collection(self, collection: Any, depth: int) -> str:
        kind = type(collection)
        if len(collection) > thresholds.MOST_ITEMS_OF_A_VALUE:
            raise _NoSource
        if not collection:
            return repr(collection)
        if kind is dict:
            pairs = [
                f"{self._write(key, depth + 1)}: {self._write(item, depth + 1)}" for key, item in collection.items()
            ]
            return "{" + ", ".join(pairs) + "}"
        items = [self._write(item, depth + 1) for item in collection]
        if kind is set:
            items.sort()
        return _BRACKETS[kind].format(", ".join(items))

    def _write_time(self, time: datetime.datetime | datetime.time) -> str:
        if time.microsecond or time.tzinfo not in (None, datetime.UTC):  # The first is a reading of the clock.
            raise _NoSource
        _, _, numbers = repr(time.replace(tzinfo=None)).removesuffix(")").partition("(")
        zone = f", tzinfo={self._name_of(datetime.timezone)}.utc" if time.tzinfo else ""
        return f"{self._name_of(type(time))}({numbers}{zone})"

    def _write_object(self, value: Any, depth: int) -> str:
        """Returns a call of the class of one of the project's objects, or of one that a test defines."""
        kind = type(value)
        role, _ = self._places.of(file_of(sys.modules.get(kind.__module__)) or "")
        if role == "library":
            raise _NoSource
        stored = attributes_of(value, public=False)
        if issubclass(kind, tuple):
            stored |= dict(zip(getattr(kind, "_fields", ()), tuple.__iter__(value), strict=False))

        arguments = []
        for name, parameter in inspect.signature(kind).parameters.items():
            if parameter.kind in _VARIADIC:
                raise _NoSource
            stored_name = name if name in stored else f"_{name}"
            if stored_name not in stored:
                raise _NoSource
            argument = stored.pop(stored_name)
            is_private = name.startswith("_") and parameter.default is not parameter.empty
            if argument is parameter.default or is_private:
                continue
            keyword = "" if parameter.kind is parameter.POSITIONAL_ONLY else f"{name}="
            arguments.append(keyword + self._write(argument, depth + 1))
        if _has_been_filled(stored):
            raise _NoSource
        return f"{self._name_of(kind)}({', '.join(arguments)})"

    def _name_of(self, thing: Any) -> str:
        """Returns a name for a module, a class or a function. One that the namespace has already is preferred."""
        for name, value in self._namespace.items():
            if value is thing and name.isidentifier() and not name.startswith("__"):
                return name
        if isinstance(thing, ModuleType):
            return self._import(thing.__name__, f"import {thing.__name__}", thing)

        outermost, dot, inner = thing.__qualname__.partition(".")
        module = sys.modules.get(thing.__module__)
        holder = namespace_of(module).get(outermost)
        if holder is None or "<" in thing.__qualname__:
            raise _NoSource
        if thing.__module__ == "builtins" and outermost not in self._namespace:
            return str(thing.__qualname__)
        for name, value in self._namespace.items():
            if not name.isidentifier():
                continue
            if value is holder:
                return f"{name}{dot}{inner}"
            if type(value) is ModuleType and namespace_of(value).get(outermost) is holder:
                return f"{name}.{thing.__qualname__}"
        return self._import(outermost, f"from {thing.__module__} import {outermost}", holder) + f"{dot}{inner}"

    def _import(self, name: str, statement: str, thing: object) -> str:
        _, earlier_thing = self._imported.get(name, ("", thing))
        if name in self._namespace or earlier_thing is not thing:
            raise _NoSource
        self._imported[name] = (statement, thing)
        return name


def _write_float(number: float) -> str:
    earliest, latest = _SECONDS_SINCE_1970
    if earliest < number < latest and not number.is_integer():
        raise _NoSource
    return repr(number) if math.isfinite(number) else f"float('{number}')"


def _has_been_filled(attributes: Mapping[str, object]) -> bool:
    """Whether an object holds items that no parameter gave it. A new object of its class would lack them."""
    return any(
        type(value) in (list, dict, set, deque) and value and not name.startswith("__")
        for name, value in attributes.items()
    )
