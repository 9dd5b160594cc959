"""Which items are benchmarks and which are properties, and the options of each."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

from pytest_maremark.record.events import CheckKind
from pytest_maremark.record.protocol import PROTOCOLS
from pytest_maremark.settings import parse_margin

from .context import context_of
from .references import hidden_in
from .replay import Seeded

COMPAT_NAMES = ("benchmark", "codspeed_benchmark")


SEEDED = pytest.StashKey[Seeded]()


def takes(item: pytest.Item, *fixtures: str) -> bool:
    """As an argument, through another fixture, or at run time."""
    if any(name in getattr(item, "fixturenames", ()) for name in fixtures):
        return True
    return isinstance(item, pytest.Function) and not hidden_in(item).fixtures.isdisjoint(fixtures)


def is_compat(item: pytest.Item) -> bool:
    """Written for pytest-benchmark or CodSpeed."""
    if takes(item, "bench") or not isinstance(item, pytest.Function):
        return False
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    fixtures = [name for name in COMPAT_NAMES if name not in parameters]
    return takes(item, *fixtures) or any(map(item.get_closest_marker, COMPAT_NAMES))


def is_benchmark(item: pytest.Item) -> bool:
    return takes(item, "bench") or is_compat(item)


def is_hypothesis(item: pytest.Item) -> bool:
    return getattr(getattr(item, "obj", None), "is_hypothesis_test", False) is True


def is_property(item: pytest.Item) -> bool:
    if not isinstance(item, pytest.Function) or is_benchmark(item):
        return False
    is_marked = takes(item, "maremark_seed") or item.get_closest_marker("maremark") is not None
    return is_hypothesis(item) or is_marked or hidden_in(item).runs_hypothesis


def seed_of(item: pytest.Item) -> int:
    return item.stash[SEEDED].seed if SEEDED in item.stash else context_of(item.config).settings.seeds[0]


class Options(NamedTuple):
    margin: float | None = None
    protocol: str | None = None
    scale: str | None = None
    timer: Callable[[], float] | None = None
    memory: bool = False


def options_of(item: pytest.Item) -> Options:
    """From its `maremark` markers; the closest wins."""
    given: dict[str, Any] = {}
    for marker in item.iter_markers("maremark"):
        if marker.args or (unknown := marker.kwargs.keys() - set(Options._fields)):
            got = repr(marker.args[0]) if marker.args else min(unknown)
            raise TypeError(f"the maremark marker takes only margin=, protocol=, scale=, timer= and memory=; got {got}")
        given = {**marker.kwargs, **given}
    if given.get("protocol") not in (None, *PROTOCOLS):
        raise ValueError(f"the maremark marker: protocol is one of {', '.join(PROTOCOLS)}; got {given['protocol']!r}")
    if given.get("margin") is not None:
        try:
            given["margin"] = parse_margin(given["margin"])
        except ValueError as error:
            raise ValueError(f"the maremark marker: margin: {error}; got {given['margin']!r}") from None
    return Options(**given)


def timer_of(item: pytest.Item) -> Callable[[], float] | None:
    """From our marker, pytest-benchmark's, or `--benchmark-timer`. None for the wall clock, which is our own."""
    marked = (marker.kwargs.get("timer") for name in COMPAT_NAMES for marker in item.iter_markers(name))
    timer = options_of(item).timer or next(filter(None, marked), None) or item.config.getoption("benchmark_timer", None)
    if timer is not None and type(timer).__name__ in ("str", "NameWrapper"):
        timer = getattr(timer, "target", None) or pkgutil.resolve_name(str(timer))
    if timer is not None and not callable(timer):
        raise TypeError(f"timer is a function that returns seconds; got {timer!r}")
    return None if getattr(timer, "__name__", "") in ("perf_counter", "fake_perf_counter") else timer  # type: ignore[no-any-return, unused-ignore]


def kind_of(item: pytest.Item) -> CheckKind:
    return "property" if SEEDED in item.stash else "benchmark" if is_benchmark(item) else "test"
