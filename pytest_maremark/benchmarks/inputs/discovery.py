"""Finding the values that a function can reach without its arguments.

A function captures values in its closure, its defaults, a partial, its object, and the globals that its code names.
If such a value is a function too, we follow it. Globals are followed only from the test's code, so those of the
project's modules are left alone unless the test names them.
"""

import contextlib
import dis
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_maremark.benchmarks.implementations import Implementation, Stateful
from pytest_maremark.session.codes import codes_in

from .plain_parts import Variable

IsTestCode = Callable[[str], bool]
"""This says of a file's path whether the file holds the test's code."""

_FUNCTION_TYPES = (
    types.FunctionType,
    types.MethodType,
    types.BuiltinMethodType,
    functools.partial,
    Implementation,
    Stateful,
)

_IGNORED_MEMBER_PREFIXES = ("__", "test", "pytestmark")
"""The members of a test's class with such names are Python's, or they are tests and their marks."""

_ADDING_METHODS = ("append", "extend", "add")


class Capture(NamedTuple):
    """One value or variable that a function can reach."""

    key: object
    """Two functions that capture the same thing get equal keys for it."""
    name: str
    """An error message shows this to the user."""
    target: object
    """This is a `Variable` where a call could assign another value to it, and else the value itself."""

    def current_value(self) -> Any:
        if type(self.target) is Variable:
            return self.target.read()
        return self.target

    @property
    def may_be_read(self) -> bool:
        """Is false only for a variable that the function is seen to do nothing with but add to it."""
        return not (type(self.target) is Variable and self.target.is_only_added_to)


def captures_of(timed_function: object, arguments: Sequence[Any], is_test_code: IsTestCode) -> Iterator[Capture]:
    """Yields the data that the function captures, and that of the functions which it captures or gets as arguments."""
    functions = [timed_function]
    functions.extend(argument for argument in arguments if _is_function(argument))
    seen_ids = set()
    for function in functions:  # The list grows as more functions are found.
        if id(function) in seen_ids:
            continue
        seen_ids.add(id(function))
        for capture in _direct_captures(function, is_test_code):
            value = capture.current_value()
            if _is_function(value):
                functions.append(value)
                continue
            yield capture
            for name, member in _members_of_test_class(value, is_test_code):
                if _is_function(member):
                    functions.append(member)
                else:
                    yield _capture_of_value(name, member)


def file_of_class(cls: type) -> str:
    """Returns the path of the module that defines the class, or an empty text if it has none."""
    module = sys.modules.get(cls.__module__)
    return getattr(module, "__file__", None) or ""


def _is_function(value: object) -> bool:
    return issubclass(type(value), _FUNCTION_TYPES)


def _capture_of_value(name: str, value: object) -> Capture:
    return Capture(id(value), name, value)


def _captures_of_values(names_and_values: Iterable[tuple[str, object]]) -> list[Capture]:
    return [_capture_of_value(name, value) for name, value in names_and_values]


def _members_of_test_class(value: object, is_test_code: IsTestCode) -> Iterator[tuple[str, object]]:
    """Yields the data and the methods of a class that the test's code defines. `value` is that class or its object."""
    cls = value if type(value) is type else type(value)
    for base in cls.__mro__:
        if not is_test_code(file_of_class(base)):
            continue
        for name, member in vars(base).items():
            if name == "__call__" or not name.startswith(_IGNORED_MEMBER_PREFIXES):
                yield name, member


def _direct_captures(function: Any, is_test_code: IsTestCode) -> Iterator[Capture]:
    """Yields what one callable holds, without following the functions among that."""
    if isinstance(function, functools.partial):
        positional = [_capture_of_value("an argument of a partial", value) for value in (function.func, *function.args)]
        yield from positional + _captures_of_values(function.keywords.items())
    elif isinstance(function, Implementation | Stateful):
        yield from _captures_of_values(vars(function).items())
    elif isinstance(function, types.MethodType):
        yield _capture_of_value("self", function.__self__)
        yield _capture_of_value("", function.__func__)
    elif isinstance(function, types.BuiltinMethodType | types.MethodWrapperType):
        yield _capture_of_value("self", function.__self__)
    elif isinstance(function, types.FunctionType):
        yield from _captures_of_python_function(function, is_test_code)
    else:
        yield _capture_of_value("self", function)  # It is an object with a `__call__`.


def _captures_of_python_function(function: types.FunctionType, is_test_code: IsTestCode) -> Iterator[Capture]:
    if is_test_code(function.__code__.co_filename):
        keyword_defaults = function.__kwdefaults__ or {}
        yield from _closure_variables(function)
        yield from _named_globals(function)
        yield from _positional_defaults(function)
        yield from _captures_of_values(keyword_defaults.items())
    elif hasattr(function, "__wrapped__"):
        # A decorator's own state, such as a cache, is not the test's input.
        yield _capture_of_value("", function.__wrapped__)
    elif "<locals>" in function.__qualname__:
        # The function was made for this test, as by `make_sorter(items)`.
        yield from _closure_variables(function)
        yield from _positional_defaults(function)


def _positional_defaults(function: types.FunctionType) -> list[Capture]:
    defaults = function.__defaults__ or ()
    return [_capture_of_value("a default argument", value) for value in defaults]


def _closure_variables(function: types.FunctionType) -> Iterator[Capture]:
    code = function.__code__
    cells = function.__closure__ or ()
    for name, cell in zip(code.co_freevars, cells, strict=True):
        variable = Variable(cell, name, is_only_added_to=_only_adds_to(code, name))
        yield Capture(id(cell), name, variable)


def _named_globals(function: types.FunctionType) -> Iterator[Capture]:
    """Yields the globals that the function's code names, and the data that it names in a module or a class."""
    names_in_code: set[str] = set()
    for code in codes_in(function.__code__):
        names_in_code.update(code.co_names)
    namespace = function.__globals__
    for name in sorted(names_in_code & namespace.keys()):
        variable = Variable(namespace, name, is_only_added_to=_only_adds_to(function.__code__, name))
        yield Capture((id(namespace), name), name, variable)
        value = namespace[name]
        is_module_or_class = issubclass(type(value), types.ModuleType | type)
        if is_module_or_class and name not in sys.stdlib_module_names:
            yield from _named_data_in(value, name, names_in_code)


def _named_data_in(owner: object, owner_name: str, names_in_code: set[str]) -> Iterator[Capture]:
    """Yields the data of a module or a class that the code may name, as in `lib.SAMPLE`."""
    with contextlib.suppress(TypeError):  # A module of cffi's has no `__dict__`.
        for name in sorted(names_in_code & vars(owner).keys()):
            value = vars(owner)[name]
            if not _is_function(value):
                yield _capture_of_value(f"{owner_name}.{name}", value)


def _only_adds_to(function_code: types.CodeType, name: str) -> bool:
    """Says whether each use of the variable in a function is like `name.append(...)`."""
    for code in codes_in(function_code):
        for instruction, following in itertools.pairwise(dis.get_instructions(code)):
            is_a_use = instruction.opname in ("LOAD_DEREF", "LOAD_GLOBAL") and instruction.argval == name
            if is_a_use and following.argval not in _ADDING_METHODS:
                return False
    return True
