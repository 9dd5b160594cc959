"""Finding the checks that a test's signature does not show, from what its code, helpers and fixtures refer to.

A test may apply `@given` in its body, or fetch a fixture with `getfixturevalue`. To notice that at collection, this
module reads the names and constants in the test's bytecode, looks up what the names may mean, and does the same for
each function of the project that it finds, a few levels deep. The result errs towards too much: if anything
fetches fixtures, every string that names a fixture counts as fetched.
"""

import contextlib
import functools
import inspect
import os
import sysconfig
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest

from pytest_maremark import system
from pytest_maremark.session.codes import codes_in

from . import pytest_private

_MAX_DEPTH = 4
"""How many levels of functions are read, with the test as the first. It bounds the time that collection spends here."""
_HYPOTHESIS_ENTRY_POINTS = {"given", "run_state_machine_as_test"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


class Hidden(NamedTuple):
    """What a test does as it runs that its signature does not show."""

    runs_hypothesis: bool
    """It applies `@given`, or runs a state machine."""
    fixtures: frozenset[str]
    """The fixtures that it may fetch with `getfixturevalue`, and those that they take in turn."""


class _References(NamedTuple):
    """What some code refers to. `|` joins the references of two pieces of code."""

    runs_hypothesis: bool = False
    fetches_fixtures: bool = False
    strings: frozenset[str] = frozenset()
    """The strings that could be names of fixtures."""

    def __or__(self, other: "_References") -> "_References":
        return _References(
            runs_hypothesis=self.runs_hypothesis or other.runs_hypothesis,
            fetches_fixtures=self.fetches_fixtures or other.fetches_fixtures,
            strings=self.strings | other.strings,
        )


_HIDDEN = pytest.StashKey[Hidden]()


def hidden_in(item: pytest.Function) -> Hidden:
    """Returns what the test's signature does not show. It is worked out once for each item."""
    if _HIDDEN not in item.stash:
        references = _references_of_item(item)
        fixtures = _fixtures_among(references.strings, item) if references.fetches_fixtures else frozenset()
        item.stash[_HIDDEN] = Hidden(references.runs_hypothesis, fixtures)
    return item.stash[_HIDDEN]


def _references_of_item(item: pytest.Function) -> _References:
    """Returns what the test, its fixtures and its parameters refer to."""
    callspec = getattr(item, "callspec", None)
    parameters = getattr(callspec, "params", {}).values()
    references = _References(strings=frozenset(value for value in parameters if isinstance(value, str)))
    references |= _references_of(_unbound(item.obj), item.cls, _MAX_DEPTH)
    for value in (*pytest_private.fixture_functions(item), *parameters):
        references |= _references_of(_unbound(value), item.cls, _MAX_DEPTH - 1)
    return references


def _unbound(value: object) -> object:
    """Returns the function of a bound method, and any other value as it is."""
    return getattr(value, "__func__", value)


def _fixtures_among(strings: frozenset[str], item: pytest.Function) -> frozenset[str]:
    """Returns the strings that name a fixture which the item can see, and all fixtures that those take."""
    fixtures = set()
    pending = list(strings)
    for name in pending:  # the list grows as the loop runs
        if name in fixtures:
            continue
        taken = pytest_private.taken_by_fixture(item, name)
        if taken is not None:
            fixtures.add(name)
            pending += taken
    return frozenset(fixtures)


def _references_of(value: object, test_class: type | None, depth: int) -> _References:
    """Returns what any value refers to. `depth` is how many levels of functions may still be read."""
    # Unlike `isinstance`, `type` cannot run the code of a proxy object.
    if type(value) is str:
        return _References(strings=frozenset([value])) if value.isidentifier() else _References()
    if type(value) is not types.FunctionType:
        return _References()
    is_from_hypothesis = str(value.__module__).startswith("hypothesis")
    is_an_entry_point = is_from_hypothesis and value.__name__ in _HYPOTHESIS_ENTRY_POINTS
    if "is_hypothesis_test" in vars(value) or is_an_entry_point:
        return _References(runs_hypothesis=True)
    if depth == 0:
        return _References()
    return _references_in_function(value, test_class, depth)


@functools.cache
def _references_in_function(function: types.FunctionType, test_class: type | None, depth: int) -> _References:
    """Reads a function of the project. Of a library's function, it follows only what that wraps as a decorator."""
    references = _references_of(vars(function).get("__wrapped__"), test_class, depth)
    if not _is_in_the_project(function.__code__.co_filename):
        return references
    names: set[str] = set()
    constants: list[object] = []
    for code in codes_in(function.__code__):
        names.update(code.co_names)
        constants.extend(code.co_consts)
    # An import inside the function binds no global, so only the names can give it away.
    names_hypothesis = any(name.partition(".")[0] == "hypothesis" for name in names)
    references |= _References(
        runs_hypothesis=names_hypothesis and not names.isdisjoint(_HYPOTHESIS_ENTRY_POINTS),
        fetches_fixtures="getfixturevalue" in names,
    )
    for value in (*constants, *_possible_meanings(names, function, test_class)):
        references |= _references_of(value, test_class, depth - 1)
    return references


def _is_in_the_project(file: str) -> bool:
    """Says whether a file is not an installed library's, Python's, ours, or a made-up one such as `<string>`."""
    is_installed = "-packages" + os.sep in file
    return not (is_installed or file.startswith((_STANDARD_LIBRARY, system.PACKAGE_FOLDER, "<")))


def _possible_meanings(names: set[str], function: types.FunctionType, test_class: type | None) -> Iterator[object]:
    """Yields what a function's names may mean: its globals, its closure, the test's class, and their attributes.

    None of the user's code runs for this.
    """
    pending: list[Any] = [test_class]
    pending += [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the variable is not yet assigned
            pending.append(cell.cell_contents)
    seen_ids = set()
    for value in pending:  # the list grows as the loop runs
        if id(value) in seen_ids:
            continue
        seen_ids.add(id(value))
        yield value.__func__ if type(value) in (staticmethod, classmethod) else value
        for namespace in _namespaces_of(value):
            attributes = vars(namespace)
            pending += [attributes[name] for name in names & attributes.keys()]
            # A state machine's `TestCase` is made on demand, and runs the machine.
            if "TestCase" in names and namespace.__name__ == "RuleBasedStateMachine":
                yield vars(inspect.getmodule(namespace))["run_state_machine_as_test"]


def _namespaces_of(value: Any) -> tuple[Any, ...]:
    """Returns where a module's or a class's attributes are looked up. The attributes of other values are not read."""
    if type(value) is types.ModuleType:
        return (value,)
    if issubclass(type(value), type):
        return tuple(value.__mro__)
    return ()
