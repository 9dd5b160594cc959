"""Every use of a private name of pytest, so that a new version of pytest can break only this file. PYTEST_DONT_REWRITE

An item is typed as `Any` where a function uses attributes that pytest's own types do not declare.
"""

import argparse
import contextlib
import copy
import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytest
from _pytest import runner
from _pytest.config import ConftestImportFailure as ConftestImportFailure
from _pytest.config import default_plugins
from _pytest.mark.expression import Expression
from _pytest.unittest import TestCaseFunction

OWN_MODULES = (*(f"_pytest.{name}" for name in default_plugins), "pdb")
"""The modules that every pytest session imports."""


# Options and settings.


def parse_alone(config: pytest.Config, args: Sequence[str]) -> argparse.Namespace:
    """Parses these arguments without the configuration file's `addopts`."""
    return config._parser.parse_known_args(list(args))


def declared_flags(parser: pytest.Parser) -> set[str]:
    """Returns every flag that pytest, a plugin or a conftest.py has declared so far."""
    flags: set[str] = set()
    for group in (*parser._groups, parser._anonymous):
        for option in group.options:
            flags.update(option.names())
    return flags


def flaw_in_expression(text: str) -> str:
    """Returns what is wrong with an expression for `-k` or `-m`, or "" if nothing is."""
    try:
        Expression.compile(text)
    except Exception as error:  # its class differs between versions of pytest
        return str(getattr(error, "msg", error))
    return ""


def map_text_settings(config: pytest.Config, replace: Callable[[Any], Any]) -> None:
    """Passes each setting of the configuration that is one string through `replace`."""
    for name, (_help, kind, _default) in config._parser._inidict.items():
        if kind not in (None, "string"):
            continue
        # If a setting is wrong or deprecated, the plugin that owns it will complain.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            value = config.getini(name)
            replacement = replace(value)
            if replacement != value:
                config._inicache[name] = replacement


# Fixtures and arguments.


def argument_names(item: pytest.Function) -> Sequence[str]:
    return item._fixtureinfo.argnames


def fixture_functions(item: pytest.Function) -> Iterator[Callable[..., Any]]:
    """Yields the function of each fixture that the test uses, and of each that such a fixture overrides."""
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        for definition in definitions:
            yield definition.func


def taken_by_fixture(item: pytest.Function, name: str) -> Sequence[str] | None:
    """Returns the fixtures that the fixture of this name takes, or None if the test can see no such fixture."""
    definitions = item.session._fixturemanager.getfixturedefs(name, item)
    return definitions[-1].argnames if definitions else None


def function_fixtures(item: pytest.Function) -> list[str]:
    """Returns the test's own arguments that a fixture makes anew for it. Plain parameters are not among them."""
    parameters = _parameters_of(item)
    names = []
    for name in argument_names(item):
        definitions = item._fixtureinfo.name2fixturedefs.get(name)
        if not definitions or definitions[-1].scope != "function":  # the last definition overrides the others
            continue
        is_a_plain_parameter = name in parameters and parameters[name] is item.funcargs.get(name)
        if not is_a_plain_parameter:
            names.append(name)
    return names


def body_of(item: pytest.Item) -> Callable[[], object] | None:
    """Returns the test's function with its arguments bound, or None if a plugin has a hand in calling it."""
    if not isinstance(item, pytest.Function):
        return None
    # A plugin for coroutines only gives the function an event loop, which the caller can do too.
    if type(item) is not pytest.Function and not inspect.iscoroutinefunction(item.obj):
        return None
    arguments = {name: item.funcargs[name] for name in argument_names(item)}
    return functools.partial(item.obj, **arguments)


def _parameters_of(item: pytest.Item) -> Any:
    """Returns pytest's own dictionary of the item's parameters, or an empty one if it is not parametrized."""
    callspec = getattr(item, "callspec", None)
    return getattr(callspec, "params", {})


# Copying an item.


def renamed_copy(item: pytest.Function, name: str) -> pytest.Function:
    """Returns an item for the same test under another name, which can be selected by its node id."""
    twin: Any = copy.copy(item)
    if isinstance(item, TestCaseFunction):
        twin.__class__ = _renamable_subclass(type(item))
    _rename(twin, name, nodeid=item.nodeid.removesuffix(item.name) + name)
    _unshare_mutable_state(twin, item)
    vars(twin).pop("location", None)  # it is cached, and holds the old name
    if item.cls is not None:  # each item has an instance of its own
        _forget_instance(twin)
    twin._initrequest()
    return twin  # type: ignore[no-any-return]


def _rename(item: Any, name: str, nodeid: str) -> None:
    item.name = name
    if hasattr(item, "_id"):  # pytest 9.2 and later
        inside_the_brackets = name.partition("[")[2][:-1]
        item._id = dataclasses.replace(item._id, params=inside_the_brackets)
    else:
        item._nodeid = nodeid
    if item.nodeid != nodeid:
        raise pytest.UsageError(f"pytest {pytest.__version__} is not supported: an item cannot be renamed")


def _unshare_mutable_state(twin: Any, original: Any) -> None:
    """Gives a shallow copy of an item its own stash, markers, properties, output and keywords."""
    twin.stash = twin._store = pytest.Stash()
    twin.stash._storage.update(original.stash._storage)
    twin.own_markers = list(original.own_markers)
    twin.user_properties = list(original.user_properties)
    twin.extra_keyword_matches = set(original.extra_keyword_matches)
    twin._report_sections = []
    twin.keywords = type(original.keywords)(twin)
    twin.keywords.update(original.keywords._markers)


def _forget_instance(item: Any) -> None:
    """Has pytest make a new instance of the test's class when it next needs one."""
    item._obj = None
    vars(item).pop("_instance", None)


_RENAMABLE_SUBCLASSES: dict[type, type] = {}


def _renamable_subclass(base: type) -> type:
    """Returns a subclass of a class of unittest items, whose items still run after they have been renamed.

    unittest finds a test's method by the item's name, so it must see the original one.
    """

    def under_original_name(method: str) -> Callable[[Any], Any]:
        def call(self: Any) -> Any:
            __tracebackhide__ = True
            new_name = self.name
            self.name = self.originalname
            try:
                return getattr(base, method)(self)
            finally:
                self.name = new_name

        return call

    if base not in _RENAMABLE_SUBCLASSES:
        methods = {name: under_original_name(name) for name in ("_getinstance", "runtest")}
        metaclass = type(base)
        _RENAMABLE_SUBCLASSES[base] = metaclass(base.__name__, (base,), methods)
    return _RENAMABLE_SUBCLASSES[base]


# Running an item.


def run_once(item: pytest.Item, following: pytest.Item | None) -> None:
    """Sets an item up, calls it, and tears down the fixtures that `following` does not share."""
    runner.runtestprotocol(item, nextitem=following)


def run_with_repeats(
    item: Any, following: pytest.Item | None, after_call: Callable[[], pytest.TestReport | None]
) -> None:
    """Does what `run_once` does, and calls `after_call` between a call that passed and its teardown.

    `after_call` may `repeat` the test, and may return a report to be logged in place of the call's own.
    """
    if not item._request:
        item._initrequest()
    try:
        setup_report = runner.call_and_report(item, "setup")
        if setup_report.passed:
            report = runner.call_and_report(item, "call", log=False)
            if report.passed:
                report = after_call() or report
            item.ihook.pytest_runtest_logreport(report=report)
        is_stopping = item.session.shouldfail or item.session.shouldstop
        runner.call_and_report(item, "teardown", nextitem=None if is_stopping else following)
    finally:
        item._request = False
        item.funcargs = None


def repeat(item: Any) -> pytest.TestReport:
    """Tears a test down, keeping the fixtures of wider scopes, and runs it again without logging any of that.

    It returns the report of the first phase that did not pass, or else that of the call.
    """
    captured_output = list(item._report_sections)
    teardown_report = runner.call_and_report(item, "teardown", log=False, nextitem=item.parent)
    if item.cls is not None:
        _forget_instance(item)
    item._initrequest()
    setup_report = runner.call_and_report(item, "setup", log=False)
    if not teardown_report.passed:
        report = teardown_report
    elif not setup_report.passed:
        report = setup_report
    else:
        report = runner.call_and_report(item, "call", log=False)
    item._report_sections[:] = captured_output
    return report


@contextlib.contextmanager
def able_to_run_again(item: Any) -> Iterator[None]:
    """Wraps one run of an item, and afterwards undoes what would make a second run differ.

    pytest keeps a class's instance and the parameters, which the test may have changed, and empties a doctest's names.
    """
    parameters = _parameters_of(item)
    snapshots = {name: copy.copy(value) for name, value in parameters.items() if type(value) in (list, dict, set)}
    doctest_names = dict(item.dtest.globs) if hasattr(item, "dtest") else None
    yield
    item._report_sections.clear()
    for name, snapshot in snapshots.items():
        if _member_ids(parameters[name]) != _member_ids(snapshot):
            parameters[name] = snapshot
    if doctest_names is not None:
        item.dtest.globs.update(doctest_names)
    elif getattr(item, "cls", None) is not None:
        _forget_instance(item)


def _member_ids(container: Any) -> list[int]:
    """Returns the identities of a container's members, and of a dictionary's values. No member's `__eq__` runs."""
    ids = [id(member) for member in container]
    if isinstance(container, dict):
        ids += [id(value) for value in container.values()]
    return ids


def tear_down(session: pytest.Session, *, keeping_for: pytest.Item | None) -> None:
    """Tears down all fixtures but those that an item needs, and ignores any error in that."""
    with contextlib.suppress(Exception, BaseExceptionGroup, pytest.fail.Exception):
        session._setupstate.teardown_exact(keeping_for)


def is_raised_by_a_marker(skip: BaseException) -> bool:
    """Says whether a skip comes from a marker, as opposed to a call of `pytest.skip`."""
    return bool(getattr(skip, "_use_item_location", False))
