"""Every use of a private pytest name. PYTEST_DONT_REWRITE"""

import argparse
import contextlib
import copy
import dataclasses
import functools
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
"""What every pytest session imports."""


def parse_alone(config: pytest.Config, args: Sequence[str]) -> argparse.Namespace:
    """These arguments without the configuration file's `addopts`."""
    return config._parser.parse_known_args(list(args))


def flaw_in_expression(text: str) -> str:
    try:
        Expression.compile(text)
    except Exception as error:  # its class differs between versions of pytest
        return str(getattr(error, "msg", error))
    return ""


def tear_down(session: pytest.Session, *, keeping_for: pytest.Item | None) -> None:
    with contextlib.suppress(Exception, BaseExceptionGroup, pytest.fail.Exception):
        session._setupstate.teardown_exact(keeping_for)


def map_text_settings(config: pytest.Config, replace: Callable[[Any], Any]) -> None:
    """Passes each setting of the configuration that is one string through `replace`."""
    for name, (_, kind, _) in config._parser._inidict.items():
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # its owner will complain
            if kind in (None, "string") and (own := replace(value := config.getini(name))) != value:
                config._inicache[name] = own


def is_raised_by_a_marker(skip: BaseException) -> bool:
    return bool(getattr(skip, "_use_item_location", False))


def declared_flags(parser: pytest.Parser) -> set[str]:
    return {name for group in (*parser._groups, parser._anonymous) for one in group.options for name in one.names()}


def renamed_copy(item: pytest.Function, name: str) -> pytest.Function:
    """An item for the same test under another name, which can be selected by node id."""
    twin: Any = copy.copy(item)
    if isinstance(item, TestCaseFunction):
        twin.__class__ = _renamable(type(item))
    twin.name = name
    nodeid = item.nodeid.removesuffix(item.name) + name
    if hasattr(twin, "_id"):  # pytest 9.2 and later
        twin._id = dataclasses.replace(twin._id, params=name.partition("[")[2][:-1])
    else:
        twin._nodeid = nodeid
    if twin.nodeid != nodeid:
        raise pytest.UsageError(f"pytest {pytest.__version__} is not supported: an item cannot be renamed")
    twin.stash = twin._store = pytest.Stash()
    twin.stash._storage.update(item.stash._storage)
    twin.own_markers, twin.user_properties = list(item.own_markers), list(item.user_properties)
    twin.extra_keyword_matches, twin._report_sections = set(item.extra_keyword_matches), []
    twin.keywords = type(item.keywords)(twin)  # type: ignore[call-arg]
    twin.keywords.update(item.keywords._markers)  # type: ignore[attr-defined]
    vars(twin).pop("location", None)
    if item.cls is not None:  # each item has an instance of its own
        _forget_instance(twin)
    twin._initrequest()
    return twin  # type: ignore[no-any-return]


def _forget_instance(item: Any) -> None:
    item._obj = None
    vars(item).pop("_instance", None)


_RENAMABLE: dict[type, type] = {}


def _renamable(base: type) -> type:
    """unittest finds a test's method by the item's name, so it must see the original one."""

    def under_original_name(method: str) -> Callable[[Any], Any]:
        def call(self: Any) -> Any:
            __tracebackhide__ = True
            name, self.name = self.name, self.originalname
            try:
                return getattr(base, method)(self)
            finally:
                self.name = name

        return call

    if base not in _RENAMABLE:
        methods = {name: under_original_name(name) for name in ("_getinstance", "runtest")}
        _RENAMABLE[base] = type(base)(base.__name__, (base,), methods)
    return _RENAMABLE[base]


def fixture_functions(item: pytest.Function) -> Iterator[Callable[..., Any]]:
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        yield from (definition.func for definition in definitions)


def taken_by_fixture(item: pytest.Function, name: str) -> Sequence[str] | None:
    """The fixtures that this one takes; None if the test can see no fixture of that name."""
    definitions = item.session._fixturemanager.getfixturedefs(name, item)
    return definitions[-1].argnames if definitions else None


def function_fixtures(item: pytest.Function) -> list[str]:
    """The test's own arguments that are made anew for it, other than plain parameters."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return [
        name
        for name in argument_names(item)
        if any(one.scope == "function" for one in item._fixtureinfo.name2fixturedefs.get(name, ())[-1:])
        and not (name in parameters and parameters[name] is item.funcargs.get(name))
    ]


def argument_names(item: pytest.Function) -> Sequence[str]:
    return item._fixtureinfo.argnames


def run_once(item: pytest.Item, following: pytest.Item | None) -> None:
    runner.runtestprotocol(item, nextitem=following)


def run_with_repeats(
    item: Any, following: pytest.Item | None, after_call: Callable[[], pytest.TestReport | None]
) -> None:
    """As `run_once`, but `after_call` may `repeat` a test that passed, and replace its report."""
    if not item._request:
        item._initrequest()
    try:
        if runner.call_and_report(item, "setup").passed:
            report = runner.call_and_report(item, "call", log=False)
            item.ihook.pytest_runtest_logreport(report=(after_call() if report.passed else None) or report)
        stopping = item.session.shouldfail or item.session.shouldstop
        runner.call_and_report(item, "teardown", nextitem=None if stopping else following)
    finally:
        item._request, item.funcargs = False, None


def repeat(item: Any) -> pytest.TestReport:
    """Tear the test down, keeping wider fixtures, and run it again unlogged. Returns the last phase's report."""
    sections = list(item._report_sections)
    report = runner.call_and_report(item, "teardown", log=False, nextitem=item.parent)
    if item.cls is not None:
        _forget_instance(item)
    item._initrequest()
    setup = runner.call_and_report(item, "setup", log=False)
    if report.passed:
        report = runner.call_and_report(item, "call", log=False) if setup.passed else setup
    item._report_sections[:] = sections
    return report


@contextlib.contextmanager
def able_to_run_again(item: Any) -> Iterator[None]:
    """Around one run of it. pytest keeps a class's instance and the parameters, and empties a doctest's names."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    unchanged = {name: copy.copy(value) for name, value in parameters.items() if type(value) in (list, dict, set)}
    names = dict(item.dtest.globs) if hasattr(item, "dtest") else None
    yield
    item._report_sections.clear()
    parameters.update({name: value for name, value in unchanged.items() if _is_changed(parameters[name], value)})
    if names is not None:
        item.dtest.globs.update(names)
    elif getattr(item, "cls", None) is not None:
        _forget_instance(item)


def _is_changed(container: Any, earlier: Any) -> bool:
    def identities(of: Any) -> list[int]:
        return [*map(id, of), *map(id, of.values() if isinstance(of, dict) else ())]

    return identities(container) != identities(earlier)


def body_of(item: pytest.Item) -> Callable[[], object] | None:
    """Returns the test's function with its arguments, unless a plugin has a hand in calling it."""
    if type(item) is not pytest.Function:
        return None
    return functools.partial(item.obj, **{name: item.funcargs[name] for name in argument_names(item)})
