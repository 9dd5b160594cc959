"""What a test's code, its helpers and its fixtures refer to, for checks that its signature does not show."""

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

_HELPER_DEPTH = 4
_RUNS_HYPOTHESIS = {"given", "run_state_machine_as_test"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


class References(NamedTuple):
    runs_hypothesis: bool = False
    fetches_fixtures: bool = False
    strings: frozenset[str] = frozenset()

    def __or__(self, other: "References") -> "References":
        return References(
            self.runs_hypothesis or other.runs_hypothesis,
            self.fetches_fixtures or other.fetches_fixtures,
            self.strings | other.strings,
        )


class Hidden(NamedTuple):
    runs_hypothesis: bool
    """It applies `@given`, or runs a state machine, as it goes."""
    fixtures: frozenset[str]
    """Those that it may fetch with `getfixturevalue`, and what they take in turn."""


_HIDDEN = pytest.StashKey[Hidden]()


def hidden_in(item: pytest.Function) -> Hidden:
    if _HIDDEN not in item.stash:
        parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
        found = References(strings=frozenset(one for one in parameters if isinstance(one, str)))
        found |= _of(getattr(item.obj, "__func__", item.obj), item.cls, _HELPER_DEPTH)
        for function in (*pytest_private.fixture_functions(item), *parameters):
            found |= _of(getattr(function, "__func__", function), item.cls, _HELPER_DEPTH - 1)
        fixtures: set[str] = set()
        pending = list(found.strings) if found.fetches_fixtures else []
        for name in pending:
            if name not in fixtures and (taken := pytest_private.taken_by_fixture(item, name)) is not None:
                fixtures.add(name)
                pending += taken
        item.stash[_HIDDEN] = Hidden(found.runs_hypothesis, frozenset(fixtures))
    return item.stash[_HIDDEN]


def _of(value: object, owner: type | None, depth: int) -> References:
    if type(value) is str:
        return References(strings=frozenset([value] if value.isidentifier() else []))
    if type(value) is not types.FunctionType:
        return References()
    from_hypothesis = str(value.__module__).startswith("hypothesis")
    if "is_hypothesis_test" in vars(value) or (from_hypothesis and value.__name__ in _RUNS_HYPOTHESIS):
        return References(runs_hypothesis=True)
    return _in_function(value, owner, depth) if depth else References()


@functools.cache
def _in_function(function: types.FunctionType, owner: type | None, depth: int) -> References:
    found = _of(vars(function).get("__wrapped__"), owner, depth)
    file = function.__code__.co_filename
    if "-packages" + os.sep in file or file.startswith((_STANDARD_LIBRARY, system.PACKAGE_FOLDER, "<")):
        return found
    codes = list(codes_in(function.__code__))
    names = {name for code in codes for name in code.co_names}
    imports_it = any(name.partition(".")[0] == "hypothesis" for name in names) and bool(names & _RUNS_HYPOTHESIS)
    found |= References(imports_it, "getfixturevalue" in names)
    for value in (*(one for code in codes for one in code.co_consts), *_named(function, owner, names)):
        found |= _of(value, owner, depth - 1)
    return found


def _named(function: types.FunctionType, owner: type | None, names: set[str]) -> Iterator[object]:
    """What these names may mean, as globals, and as attributes of those. No user's code runs."""
    pending: list[Any] = [owner, *(function.__globals__.get(name) for name in names)]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            pending.append(cell.cell_contents)
    seen = set()
    for value in pending:
        if id(value) not in seen:
            seen.add(id(value))
            yield value.__func__ if type(value) in (staticmethod, classmethod) else value
            if type(value) is types.ModuleType or issubclass(type(value), type):
                for holder in [value] if type(value) is types.ModuleType else value.__mro__:
                    pending += (vars(holder)[name] for name in names & vars(holder).keys())
                    if "TestCase" in names and holder.__name__ == "RuleBasedStateMachine":
                        yield vars(inspect.getmodule(holder))["run_state_machine_as_test"]
