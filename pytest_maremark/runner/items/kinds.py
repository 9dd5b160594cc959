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
"""The names of the fixtures, and of the markers, of pytest-benchmark and CodSpeed."""
SEEDED = pytest.StashKey[Seeded]()
"""Is set in the stash of each item that stands for one seed of a property."""

_WALL_CLOCKS = ("perf_counter", "fake_perf_counter")
"""The names of timers that are the clock which we use anyway. The second is freezegun's stand-in for the first."""


def takes(item: pytest.Item, *fixtures: str) -> bool:
    """Says whether an item uses one of these fixtures: as an argument, through another fixture, or at run time."""
    declared = getattr(item, "fixturenames", ())
    if any(name in declared for name in fixtures):
        return True
    if not isinstance(item, pytest.Function):
        return False
    return not hidden_in(item).fixtures.isdisjoint(fixtures)


def is_compat(item: pytest.Item) -> bool:
    """Says whether an item is a benchmark that was written for pytest-benchmark or CodSpeed."""
    if takes(item, "bench") or not isinstance(item, pytest.Function):
        return False
    # pytest lists a parameter among the fixtures, but one that happens to be called `benchmark` makes no benchmark.
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    fixtures = [name for name in COMPAT_NAMES if name not in parameters]
    return takes(item, *fixtures) or any(item.get_closest_marker(name) for name in COMPAT_NAMES)


def is_benchmark(item: pytest.Item) -> bool:
    return takes(item, "bench") or is_compat(item)


def is_hypothesis(item: pytest.Item) -> bool:
    """Says whether the item's own function is a Hypothesis test."""
    function = getattr(item, "obj", None)
    return getattr(function, "is_hypothesis_test", False) is True


def is_property(item: pytest.Item) -> bool:
    """Says whether an item is to run once for each seed: it is no benchmark, and it uses Hypothesis or opts in."""
    if not isinstance(item, pytest.Function) or is_benchmark(item):
        return False
    opts_in = takes(item, "maremark_seed") or item.get_closest_marker("maremark") is not None
    return is_hypothesis(item) or opts_in or hidden_in(item).runs_hypothesis


def kind_of(item: pytest.Item) -> CheckKind:
    """Returns the kind of check that an item is, once each property has been replaced by items for its seeds."""
    if SEEDED in item.stash:
        return "property"
    if is_benchmark(item):
        return "benchmark"
    return "test"


def seed_of(item: pytest.Item) -> int:
    """Returns the seed that an item stands for, or else the first seed of the run."""
    if SEEDED in item.stash:
        return item.stash[SEEDED].seed
    return context_of(item.config).settings.seeds[0]


class Options(NamedTuple):
    """The keywords of the `maremark` marker."""

    margin: float | None = None
    protocol: str | None = None
    scale: str | None = None
    timer: Callable[[], float] | None = None
    memory: bool = False


def options_of(item: pytest.Item) -> Options:
    """Returns the options of an item's `maremark` markers. Raises TypeError or ValueError if one is misused."""
    given: dict[str, Any] = {}
    for marker in item.iter_markers("maremark"):
        _require_known_keywords(marker)
        given = {**marker.kwargs, **given}  # the closest marker comes first, and wins
    protocol = given.get("protocol")
    if protocol not in (None, *PROTOCOLS):
        raise ValueError(f"the maremark marker: protocol is one of {', '.join(PROTOCOLS)}; got {protocol!r}")
    margin = given.get("margin")
    if margin is not None:
        try:
            given["margin"] = parse_margin(margin)
        except ValueError as error:
            raise ValueError(f"the maremark marker: margin: {error}; got {margin!r}") from None
    return Options(**given)


def _require_known_keywords(marker: pytest.Mark) -> None:
    unknown_keywords = marker.kwargs.keys() - set(Options._fields)
    if marker.args or unknown_keywords:
        got = repr(marker.args[0]) if marker.args else min(unknown_keywords)
        raise TypeError(f"the maremark marker takes only margin=, protocol=, scale=, timer= and memory=; got {got}")


def timer_of(item: pytest.Item) -> Callable[[], float] | None:
    """Returns the clock that the user has chosen for a benchmark, or None for the wall clock, which is our own."""
    timer = _given_timer(item)
    if timer is None:
        return None
    # `--benchmark-timer` gives a dotted name, or pytest-benchmark's wrapper around the function of that name.
    if type(timer).__name__ in ("str", "NameWrapper"):
        timer = getattr(timer, "target", None) or pkgutil.resolve_name(str(timer))
    if timer is not None and not callable(timer):
        raise TypeError(f"timer is a function that returns seconds; got {timer!r}")
    if getattr(timer, "__name__", "") in _WALL_CLOCKS:
        return None
    return timer  # type: ignore[no-any-return, unused-ignore]


def _given_timer(item: pytest.Item) -> Any:
    """Returns the timer of our marker, or else that of pytest-benchmark's marker, or else `--benchmark-timer`."""
    timer = options_of(item).timer
    if timer:
        return timer
    for name in COMPAT_NAMES:
        for marker in item.iter_markers(name):
            timer = marker.kwargs.get("timer")
            if timer:
                return timer
    return item.config.getoption("benchmark_timer", None)
